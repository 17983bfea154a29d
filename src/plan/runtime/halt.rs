//! Ending a run from another thread, and every run when the process exits.

use std::{
    panic::resume_unwind,
    sync::{
        Arc, Mutex,
        mpsc::{self, RecvTimeoutError},
    },
    thread,
    time::{Duration, Instant},
};

use ort_sys::{OrtApi, OrtRunOptions};

use super::{
    api::{Owned, QUIET, ort, ort_get},
    permit::{self, Permit},
};
use crate::{
    error::{Error, Result, error},
    sync::lock,
    sys::{fork::PerProcess, process},
    wait::{Deadline, TICK},
};

/// How long an exit waits for the operators that are running.
const EXIT_WAIT: Duration = Duration::from_secs(10);

/// That of a main thread, which ONNX Runtime is used to.
const RUN_STACK: usize = 8 << 20;

static RUNNING: PerProcess<Mutex<Vec<Halt>>> = PerProcess::new();

/// Has an exit end the runs before it destroys the statics that exist by now.
pub fn all_at_exit() {
    extern "C" fn on_exit() {
        halt_all(EXIT_WAIT);
    }
    if process::THREADS_OUTLIVE_STATICS {
        process::at_exit(on_exit);
    }
}

/// Ends every run and refuses any other, since the process is exiting. It waits for up to `limit`.
pub fn halt_all(limit: Duration) {
    if permit::is_exiting() {
        return;
    }
    let start = Instant::now();
    while !permit::close() && start.elapsed() < limit {
        lock(RUNNING.get()).iter().for_each(Halt::send);
        thread::sleep(Duration::from_millis(1));
    }
}

/// Ends one run, as soon as its current operator is done.
#[derive(Clone)]
pub struct Halt {
    api: &'static OrtApi,
    options: Arc<Owned<OrtRunOptions>>,
}

impl Halt {
    pub(super) fn new(api: &'static OrtApi) -> Result<Self> {
        let _permit = Permit::get()?;
        // SAFETY: the options are new.
        unsafe {
            let raw = ort_get!(api, NoMemory, CreateRunOptions())?;
            let options = Arc::new(Owned::new(raw, api.ReleaseRunOptions));
            ort!(api, Internal, RunOptionsSetRunLogSeverityLevel(raw, QUIET))?;
            Ok(Self { api, options })
        }
    }

    pub fn send(&self) {
        // SAFETY: the options are live, and this call only sets a flag that a run polls.
        let _ = unsafe { ort!(self.api, Internal, RunOptionsSetTerminate(self.options.raw)) };
    }

    /// Has another thread do a run, and ends it when its time is up or the caller gives up.
    pub fn watch<T: Send>(
        &self,
        deadline: &Deadline<'_>,
        run: impl Send + FnOnce() -> Result<T>,
    ) -> Result<T> {
        let (alive, ended) = mpsc::channel::<()>();
        thread::scope(|scope| {
            let builder = thread::Builder::new()
                .name("dlferry-run".into())
                .stack_size(RUN_STACK);
            let running = builder.spawn_scoped(scope, move || (run(), drop(alive)).0);
            let running = running.map_err(|cause| Error::io("cannot start a thread", &cause))?;
            let mut verdict = Ok(());
            while verdict.is_ok()
                && ended.recv_timeout(deadline.remaining().min(TICK))
                    == Err(RecvTimeoutError::Timeout)
            {
                verdict = match deadline.remaining().is_zero() {
                    true => Err(error!(
                        Timeout,
                        "the run was ended after {:.0?}",
                        deadline.waited()
                    )),
                    false => deadline.ask(true).map_err(|error| error.context("the run")),
                };
            }
            if verdict.is_err() {
                self.send();
            }
            let outcome = running.join().unwrap_or_else(|panic| resume_unwind(panic));
            verdict.and(outcome)
        })
    }

    /// Gives a run the options through which it can be ended.
    pub(super) fn during<T>(&self, run: impl FnOnce(*mut OrtRunOptions) -> T) -> T {
        let running = RUNNING.get_quickly();
        lock(running).push(self.clone());
        let outcome = run(self.options.raw);
        lock(running).retain(|other| !Arc::ptr_eq(&other.options, &self.options));
        outcome
    }
}
