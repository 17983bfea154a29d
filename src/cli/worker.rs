//! `dlferry worker`: runs a location's calls until it is told to stop.

use std::{
    fmt::Display,
    path::PathBuf,
    sync::{Arc, Mutex},
    time::{Duration, SystemTime},
};

use clap::Args;

use super::{
    failure::{Failure, Result},
    parse::Limit,
    remote::Address,
    terminal, text,
};
use crate::{
    remote::{self, LocationOptions, Worker, WorkerOptions},
    sync::lock,
    sys::stop::StopRequests,
};

/// Run the calls that are sent to a remote location
///
/// Any number of workers can serve one location. Each logs to the standard error, and outlasts
/// outages of its server. On SIGTERM or Ctrl-C it finishes the current call and exits; a second
/// signal ends it at once, and that call goes to another worker.
#[derive(Args)]
#[command(after_help = "\
Examples:
  dlferry worker --url redis://localhost:6379 --location alice
  DLFERRY_URL=rediss://user:password@host dlferry worker --location alice --time-limit 30s")]
pub struct Serve {
    #[command(flatten)]
    address: Address,

    /// Fail a call that takes longer: seconds, a time such as 500ms or 10m, or none
    #[arg(long, value_name = "TIME", default_value = "10m")]
    time_limit: Limit,

    /// The threads that one call may use [default: one for each core]
    #[arg(long, value_name = "N")]
    threads: Option<u32>,

    /// How many of the most recently used plans stay loaded
    #[arg(long, value_name = "N", default_value_t = 16)]
    cached_plans: usize,

    /// ONNX Runtime's shared library [default: $ORT_DYLIB_PATH, or the usual places]
    #[arg(long, value_name = "PATH")]
    runtime: Option<PathBuf>,

    /// Do not log the calls that succeed
    #[arg(short, long)]
    quiet: bool,
}

fn log(event: impl Display) {
    let now = humantime::format_rfc3339_millis(SystemTime::now());
    terminal::log(&format!("{now} {event}"));
}

impl Serve {
    pub fn run(self) -> Result {
        // After the first request to stop, another ends the wait for the current call.
        let later = Arc::new(Mutex::new(None));
        let seen = later.clone();
        let asked_again = move || lock(&seen).as_mut().is_some_and(StopRequests::has_come);
        let options = LocationOptions::new().interrupt(asked_again);
        let location = self.address.open(options)?;
        // Without a runtime, this worker would take calls from those that have one, and fail them.
        let version = remote::load_runtime(self.runtime.as_deref())?;
        let mut requests = StopRequests::listen()
            .map_err(|cause| Failure::new(format!("cannot listen for signals: {cause}")))?;
        let quiet = self.quiet;
        let options = WorkerOptions::new()
            .time_limit(self.time_limit.0)
            .threads(self.threads.unwrap_or(0))
            .cached_plans(self.cached_plans)
            .log(move |event| match event {
                remote::Event::Started { .. } | remote::Event::Finished { error: None, .. }
                    if quiet => {}
                _ => log(event),
            });
        let worker = Worker::start(&location, &options)?;
        log(format_args!(
            "{} is serving {:?} at {} with ONNX Runtime {version}",
            worker.name(),
            location.name(),
            location.url().unwrap_or_default(),
        ));
        requests.wait();
        *lock(&later) = Some(requests);
        worker.stop(Some(Duration::ZERO));
        log("stopping after the current call, if there is one");
        if !worker.stop(None) {
            worker.release();
            let cause = "stopped by a second signal; an unfinished call goes to another worker";
            return Err(Failure::new(cause));
        }
        let calls = text::counted(worker.calls(), "call");
        log(format_args!("stopped after {calls}"));
        Ok(())
    }
}
