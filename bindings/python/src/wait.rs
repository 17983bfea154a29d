//! Calls that may wait: they do so without the GIL, and answer Ctrl-C meanwhile.
//!
//! The waiting itself is the core's, which asks an `interrupt` from here whether to go on.

use std::{
    cell::{Cell, RefCell},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use dlferry::ErrorKind;
use pyo3::{exceptions::PyValueError, prelude::*};

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    /// Not inside [`without_gil`], which alone can pass an exception on.
    Outside,
    JustDetached,
    Waiting,
}

thread_local! {
    static PHASE: Cell<Phase> = const { Cell::new(Phase::Outside) };
    /// What a signal's handler raised during this thread's wait.
    static RAISED: RefCell<Option<PyErr>> = const { RefCell::new(None) };
}

/// A location's `interrupt`: it runs the handlers of signals, and says whether one raised.
pub fn signalled() -> bool {
    // A handler may itself use a store or a location.
    if PHASE.replace(Phase::Outside) == Phase::Outside {
        return false;
    }
    let raised = (RAISED.take()).or_else(|| Python::try_attach(|py| py.check_signals())?.err());
    PHASE.set(Phase::Waiting);
    let interrupted = raised.is_some();
    RAISED.set(raised);
    interrupted
}

/// The `interrupt` of a store that `closed` says is closed. See [`briefly`].
pub fn interrupt(closed: &Arc<AtomicBool>) -> impl Fn() -> bool + Send + Sync + 'static {
    let closed = closed.clone();
    move || match PHASE.get() {
        Phase::Outside => true,
        // A store asks before its first sleep, which is too soon to want the GIL back.
        Phase::JustDetached => {
            PHASE.set(Phase::Waiting);
            false
        }
        Phase::Waiting => signalled() || closed.load(Ordering::Relaxed),
    }
}

/// The error is what a signal's handler raised.
pub fn without_gil<T: Send>(py: Python<'_>, call: impl Send + FnOnce() -> T) -> PyResult<T> {
    let before = PHASE.replace(Phase::JustDetached);
    let result = py.detach(call);
    PHASE.set(before);
    RAISED.take().map_or(Ok(result), Err)
}

/// Does something at a location.
#[cfg(feature = "remote")]
pub fn exchange<T: Send>(
    py: Python<'_>,
    call: impl Send + FnOnce() -> dlferry::Result<T>,
) -> PyResult<T> {
    crate::error::OrRaise::or_raise(without_gil(py, call)?)
}

/// Does something in a store. The outer error is a signal handler's, or a close.
pub fn detached<T: Send>(
    py: Python<'_>,
    call: impl Send + FnOnce() -> dlferry::Result<T>,
) -> PyResult<dlferry::Result<T>> {
    match without_gil(py, call)? {
        Err(error) if error.kind() == ErrorKind::Cancelled => {
            Err(PyValueError::new_err("it was closed during the wait"))
        }
        result => Ok(result),
    }
}

/// As [`detached`], for a call that takes less time than getting the GIL back can. It first runs with
/// the GIL, and is cancelled where it would sleep, which leaves the store as it was.
#[inline]
pub fn briefly<T: Send>(
    py: Python<'_>,
    call: impl Sync + Fn() -> dlferry::Result<T>,
) -> PyResult<dlferry::Result<T>> {
    match call() {
        Err(error) if error.kind() == ErrorKind::Cancelled => detached(py, &call),
        result => Ok(result),
    }
}
