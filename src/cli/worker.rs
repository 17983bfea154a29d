//! `dlferry worker`: runs a location's calls until it is told to stop.

use std::{
    fmt::Display,
    path::PathBuf,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    thread,
    time::{Duration, SystemTime},
};

use clap::Args;

use super::{
    failure::{Failure, Result},
    held::{Held, Holding},
    parse::Limit,
    remote::Address,
    terminal::{self, Terminal},
    text,
};
use crate::{
    plan::runtime,
    remote::{self, Event, LocationOptions, Worker, WorkerOptions},
    sys::stop,
    wait::{LEAST_GRACE, TICK},
};

/// Run the calls that are sent to a remote location
///
/// Any number of workers can serve one location. Each logs to the standard error, and outlasts
/// outages of its server. On SIGTERM or Ctrl-C it finishes the current call and exits; a second
/// signal ends it at once, and that call goes to another worker. If a run goes on after its call
/// has failed, the worker restarts itself, or with --max-calls, exits.
#[derive(Args)]
#[command(after_help = "\
Examples:
  dlferry worker --url redis://localhost:6379 --location alice
  DLFERRY_URL=rediss://user:password@host dlferry worker --location alice --time-limit 30s
  dlferry worker --url redis://localhost:6379 --location alice --hold rows.npz --allow step.onnx")]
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

    #[command(flatten)]
    holding: Holding,
}

fn log(event: impl Display) {
    let now = humantime::format_rfc3339_millis(SystemTime::now());
    terminal::log(&format!("{now} {event}"));
}

fn listen() -> Result {
    stop::listen().map_err(|cause| Failure::new(format!("cannot listen for signals: {cause}")))
}

fn is_asked_to_stop() -> bool {
    stop::requests() > 0
}

impl Serve {
    pub fn run(self, out: &mut Terminal) -> Result {
        stop::prepare_restart().map_err(|cause| Failure::new(format!("cannot start: {cause}")))?;
        let was_stuck = Arc::new(AtomicBool::new(false));
        let (noted, quiet) = (was_stuck.clone(), self.quiet);
        let options = WorkerOptions::new()
            .time_limit(self.time_limit.0)
            .threads(self.threads.unwrap_or(0))
            .cached_plans(self.cached_plans)
            .log(move |event| match event {
                Event::Started { .. } | Event::Finished { error: None, .. } if quiet => {}
                Event::Stuck { .. } => {
                    log(event);
                    noted.store(true, Ordering::Release);
                }
                _ => log(event),
            });
        let Some(worker) = self.start(&options, &self.holding.open()?)? else {
            log("stopped");
            return Ok(());
        };
        let outcome = serve(&worker, &was_stuck, self.holding.max_calls.is_none());
        if outcome.is_ok() && !was_stuck.load(Ordering::Acquire) {
            return Ok(());
        }
        // A run may be going on, which an ordinary exit would wait for or pull the runtime from under.
        outcome.unwrap_or_else(|failure| out.report(failure));
        stop::exit_at_once(out.status() as u8)
    }

    /// Gives nothing if it is asked to stop first. After a restart it keeps trying, since a worker
    /// that has started once outlasts its server's outages.
    fn start(&self, options: &WorkerOptions, held: &[Held]) -> Result<Option<Worker>> {
        let has_restarted = stop::has_restarted();
        let attempt = || -> Result<Worker> {
            let location =
                (self.address).open(LocationOptions::new().interrupt(is_asked_to_stop))?;
            // Without a runtime, this worker would take calls from those that have one, and fail them.
            let version = remote::load_runtime(self.runtime.as_deref())?;
            if !has_restarted {
                listen()?;
            }
            let worker = Worker::start(&location, options)?;
            log(format_args!(
                "{} is serving {:?} at {} with ONNX Runtime {version}",
                worker.name(),
                location.name(),
                location.url().unwrap_or_default(),
            ));
            self.holding.start(held, &worker, log)?;
            Ok(worker)
        };
        if has_restarted {
            listen()?;
        }
        let mut troubled = false;
        while !is_asked_to_stop() {
            match attempt() {
                Err(_) if is_asked_to_stop() => {}
                Err(Failure::Error { cause, .. }) if has_restarted => {
                    if !std::mem::replace(&mut troubled, true) {
                        log(format_args!("still trying: {cause}"));
                    }
                    thread::sleep(LEAST_GRACE);
                }
                outcome => return outcome.map(Some),
            }
        }
        Ok(None)
    }
}

/// Lets the worker run until it is asked to stop, or restarts the program if it gets stuck first.
fn serve(worker: &Worker, was_stuck: &AtomicBool, may_restart: bool) -> Result {
    while !is_asked_to_stop() {
        // It may have resumed and taken another call, which it then finishes.
        if was_stuck.load(Ordering::Acquire) && worker.stop(None) {
            if !may_restart {
                return Err(Failure::new(
                    "a run does not end, and a restart would forget the calls that were counted",
                ));
            }
            log("restarting, to end that run");
            stop::restart().map_err(|cause| Failure::new(format!("cannot restart: {cause}")))?;
        }
        thread::sleep(TICK);
    }
    worker.stop(Some(Duration::ZERO));
    log("stopping after the current call, if there is one");
    while !worker.stop(Some(TICK)) {
        if stop::requests() > 1 {
            // If the run ends at once, the worker hands its call on before its lease is up.
            runtime::halt_all(TICK);
            worker.stop(Some(TICK));
            let cause = "stopped by a second signal; an unfinished call goes to another worker";
            return Err(Failure::new(cause));
        }
    }
    let calls = text::counted(worker.calls(), "call");
    log(format_args!("stopped after {calls}"));
    Ok(())
}
