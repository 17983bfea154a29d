//! Calls that may wait: they release the GIL only if they do, and then answer Ctrl-C.
//!
//! Most calls take less time than getting the GIL back from another thread can. So a call first
//! runs with the GIL and is cancelled where it would sleep, which leaves the store as it was. It
//! then runs again without the GIL.

use std::{
    cell::{Cell, RefCell},
    sync::{
        Arc, Mutex, PoisonError,
        atomic::{AtomicBool, Ordering},
    },
};

use dlferry::ErrorKind;
use pyo3::{exceptions::PyValueError, prelude::*};

#[derive(Clone, Copy)]
enum Phase {
    HoldingGil,
    JustDetached,
    Waiting,
}

thread_local! {
    static PHASE: Cell<Phase> = const { Cell::new(Phase::HoldingGil) };
    /// What a signal handler raised during this thread's wait.
    static RAISED: RefCell<Option<PyErr>> = const { RefCell::new(None) };
}

/// The `interrupt` for something that `closed` says is closed.
pub fn interrupt(closed: &Arc<AtomicBool>) -> impl Fn() -> bool + Send + Sync + 'static {
    let closed = closed.clone();
    move || match PHASE.get() {
        Phase::HoldingGil => true,
        Phase::JustDetached => {
            PHASE.set(Phase::Waiting);
            false
        }
        Phase::Waiting => {
            // A handler may itself use a store.
            PHASE.set(Phase::HoldingGil);
            let raised = Python::try_attach(|py| py.check_signals()).and_then(Result::err);
            PHASE.set(Phase::Waiting);
            let interrupted = raised.is_some();
            RAISED.set(raised);
            interrupted || closed.load(Ordering::Relaxed)
        }
    }
}

/// Runs `call` without the GIL. The outer error is a signal handler's, or a close.
pub fn detached<T: Send>(
    py: Python<'_>,
    call: impl Send + FnOnce() -> dlferry::Result<T>,
) -> PyResult<dlferry::Result<T>> {
    PHASE.set(Phase::JustDetached);
    let result = py.detach(call);
    PHASE.set(Phase::HoldingGil);
    match result {
        Err(error) if error.kind() == ErrorKind::Cancelled => Err((RAISED.take())
            .unwrap_or_else(|| PyValueError::new_err("it was closed during the wait"))),
        result => Ok(result),
    }
}

/// Runs a short `call`, and keeps the GIL unless it has to wait.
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

/// A value until it is closed. A call in progress has its own reference, and its wait is ended.
pub struct Closable<T> {
    value: Mutex<Option<Arc<T>>>,
    closed: Arc<AtomicBool>,
}

impl<T> Closable<T> {
    /// `closed` is the flag that the value's [`interrupt`] was given.
    pub fn new(value: T, closed: Arc<AtomicBool>) -> Self {
        let value = Mutex::new(Some(Arc::new(value)));
        Self { value, closed }
    }

    #[inline]
    pub fn get(&self, what: &str) -> PyResult<Arc<T>> {
        let value = self.value.lock().unwrap_or_else(PoisonError::into_inner);
        (value.clone()).ok_or_else(|| PyValueError::new_err(format!("the {what} is closed")))
    }

    pub fn is_closed(&self) -> bool {
        self.closed.load(Ordering::Relaxed)
    }

    pub fn close(&self) {
        self.closed.store(true, Ordering::Relaxed);
        *self.value.lock().unwrap_or_else(PoisonError::into_inner) = None;
    }
}
