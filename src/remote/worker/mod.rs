//! Workers: threads that run a location's calls.

mod event;
mod serve;

use std::{fmt, mem, process, sync::Arc, thread::JoinHandle, time::Duration};

pub use event::Event;
use serve::Shift;

use super::{Location, location::Client};
use crate::error::{Result, bail};

type Log = Arc<dyn Fn(&Event<'_>) + Send + Sync>;

/// How to run a [`Worker`].
#[derive(Clone)]
#[must_use]
pub struct WorkerOptions {
    time_limit: Option<Duration>,
    cached_plans: usize,
    threads: u32,
    log: Option<Log>,
}

impl Default for WorkerOptions {
    fn default() -> Self {
        Self {
            time_limit: Some(Duration::from_secs(600)),
            cached_plans: 16,
            threads: 0,
            log: None,
        }
    }
}

impl WorkerOptions {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// A call that takes longer fails, and its run ends after the current operator. The default is
    /// ten minutes.
    pub fn time_limit(mut self, limit: Option<Duration>) -> Self {
        self.time_limit = limit;
        self
    }

    /// How many of the most recently used plans stay loaded. The default is 16.
    pub fn cached_plans(mut self, count: usize) -> Self {
        self.cached_plans = count;
        self
    }

    /// The threads that one call may use. The default, 0, is one for each core.
    pub fn threads(mut self, count: u32) -> Self {
        self.threads = count;
        self
    }

    /// Is told what the worker does, on the worker's own threads. The default is silence.
    pub fn log(mut self, log: impl Fn(&Event<'_>) + Send + Sync + 'static) -> Self {
        self.log = Some(Arc::new(log));
        self
    }
}

impl fmt::Debug for WorkerOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("WorkerOptions")
            .field("time_limit", &self.time_limit)
            .field("cached_plans", &self.cached_plans)
            .field("threads", &self.threads)
            .finish_non_exhaustive()
    }
}

/// Runs a location's calls, one at a time, on a thread of this process. Any number may serve one
/// location. It outlasts outages of its server. Dropping it lets it finish its current call, and
/// waits for that.
#[must_use = "a worker stops when it is dropped"]
pub struct Worker {
    shift: Arc<Shift>,
    thread: Option<JoinHandle<()>>,
    process: u32,
}

impl Worker {
    /// Starts serving a location. The worker does not depend on `location` staying open. If it
    /// dies, its call goes to another after the location's lease, or 10 s if that is shorter.
    pub fn start(location: &Location, options: &WorkerOptions) -> Result<Self> {
        location.0.check_open()?;
        if options
            .time_limit
            .is_some_and(|limit| limit < Duration::from_millis(1))
        {
            bail!(
                Invalid,
                "the time limit is under 1 ms; leave it out to have none"
            );
        }
        Self::launch(Shift::begin(&location.0, options.clone(), false)?)
    }

    pub(super) fn stand_in(client: &Client) -> Result<Self> {
        Self::launch(Shift::begin(
            client,
            WorkerOptions::new().time_limit(None),
            true,
        )?)
    }

    fn launch(shift: Shift) -> Result<Self> {
        let shift = Arc::new(shift);
        let thread = Some(shift.clone().launch()?);
        Ok(Self {
            shift,
            thread,
            process: process::id(),
        })
    }

    /// The name that the worker has in logs and in the errors of its calls.
    pub fn name(&self) -> &str {
        self.shift.name()
    }

    /// How many calls it has run, failed ones included.
    pub fn calls(&self) -> u64 {
        self.shift.calls()
    }

    /// Asks the worker to stop after its current call, and waits up to `timeout` for that. It says
    /// whether the worker has stopped, and may be repeated.
    pub fn stop(&self, timeout: Option<Duration>) -> bool {
        self.process != process::id() || self.shift.stop(timeout.unwrap_or(Duration::MAX))
    }

    /// Asks the worker to stop after its current call, and does not wait, as a finalizer must not.
    pub fn release(self) {
        self.abandon(Duration::ZERO);
    }

    pub(super) fn abandon(mut self, limit: Duration) {
        if !self.stop(Some(limit)) {
            self.thread = None;
        }
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        let Some(thread) = self.thread.take() else {
            return;
        };
        if self.process != process::id() {
            // The thread is the parent's.
            return mem::forget(thread);
        }
        self.stop(None);
        let _ = thread.join();
    }
}

impl fmt::Debug for Worker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Worker")
            .field("name", &self.name())
            .field("calls", &self.calls())
            .finish()
    }
}
