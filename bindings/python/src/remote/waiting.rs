//! Waiting without the GIL, and answering Ctrl-C meanwhile.

use std::{
    cell::Cell,
    mem, process,
    sync::mpsc::{self, RecvTimeoutError, Sender},
    thread,
    time::{Duration, Instant},
};

use dlferry::{ErrorKind, remote::Location};
use pyo3::{exceptions::PyRuntimeError, prelude::*};

use crate::{args::Timeout, error::OrRaise};

/// The longest that a signal's handler is kept waiting.
const SLICE: Duration = Duration::from_millis(100);

/// Makes a long wait of short ones. An `attempt` that times out must have changed nothing.
pub fn sliced<T>(
    py: Python<'_>,
    timeout: Timeout,
    attempt: impl Fn(Option<Duration>) -> PyResult<dlferry::Result<T>>,
) -> PyResult<dlferry::Result<T>> {
    let start = Instant::now();
    loop {
        let left = (timeout.0).map_or(Duration::MAX, |all| all.saturating_sub(start.elapsed()));
        match attempt(Some(left.min(SLICE)))? {
            Err(error)
                if error.kind() == ErrorKind::Timeout
                    && timeout.0.is_none_or(|all| start.elapsed() < all) =>
            {
                py.check_signals()?
            }
            outcome => return Ok(outcome),
        }
    }
}

/// Does something at a location, without the GIL.
pub fn exchange<T: Send + 'static>(
    py: Python<'_>,
    location: &Location,
    work: impl FnOnce() -> dlferry::Result<T> + Send + 'static,
) -> PyResult<T> {
    match location.url() {
        Some(_) => abandonable(py, work)?.or_raise(),
        None => py.detach(work).or_raise(),
    }
}

type Job = Box<dyn FnOnce() + Send>;

/// The thread that talks to servers for the main thread.
struct Courier {
    jobs: Sender<Job>,
    process: u32,
}

thread_local! {
    static COURIER: Cell<Option<Courier>> = const { Cell::new(None) };
}

impl Courier {
    /// None for a thread that runs no signal handlers, and so can do its own waiting.
    fn hire(py: Python<'_>) -> PyResult<Option<Self>> {
        match COURIER.take() {
            Some(courier) if courier.process == process::id() => return Ok(Some(courier)),
            inherited => mem::forget(inherited),
        }
        let threading = py.import("threading")?;
        let main = threading.call_method0("main_thread")?.getattr("ident")?;
        if !main.eq(threading.call_method0("get_ident")?)? {
            return Ok(None);
        }
        let (jobs, queue) = mpsc::channel::<Job>();
        let builder = thread::Builder::new().name("dlferry-courier".into());
        builder.spawn(move || queue.into_iter().for_each(|job| job()))?;
        let process = process::id();
        Ok(Some(Self { jobs, process }))
    }
}

/// Runs `work`, which a silent server can hold up for the whole network timeout. If a signal's
/// handler raises, the work goes on in the background and its result is dropped.
pub fn abandonable<T: Send + 'static>(
    py: Python<'_>,
    work: impl FnOnce() -> T + Send + 'static,
) -> PyResult<T> {
    let Some(courier) = Courier::hire(py)? else {
        return Ok(py.detach(work));
    };
    let (reply, mut answer) = mpsc::sync_channel(1);
    let mut job: Option<Job> = Some(Box::new(move || _ = reply.send(work())));
    loop {
        let (job, jobs, answer) = (job.take(), &courier.jobs, &mut answer);
        let outcome = py.detach(move || {
            // A job that cannot be sent is dropped, which the answer's channel reports.
            let _ = job.map(|job| jobs.send(job));
            answer.recv_timeout(SLICE)
        });
        match outcome {
            Ok(result) => {
                COURIER.set(Some(courier));
                return Ok(result);
            }
            Err(RecvTimeoutError::Timeout) => py.check_signals()?,
            Err(RecvTimeoutError::Disconnected) => {
                return Err(PyRuntimeError::new_err(
                    "an exchange with the server panicked, which is a bug in dlferry",
                ));
            }
        }
    }
}
