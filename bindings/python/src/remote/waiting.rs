//! Waiting without the GIL, and answering Ctrl-C meanwhile.

use std::cell::{Cell, RefCell};

use pyo3::prelude::*;

use crate::error::OrRaise;

thread_local! {
    /// Whether this thread is inside [`exchange`], which alone can pass an exception on.
    static WAITING: Cell<bool> = const { Cell::new(false) };
    /// What a signal's handler raised during this thread's wait.
    static RAISED: RefCell<Option<PyErr>> = const { RefCell::new(None) };
}

/// A location's `interrupt`: it runs the handlers of signals, and says whether one raised.
pub fn interrupt() -> bool {
    if !WAITING.get() {
        return false;
    }
    // A handler may itself use a location.
    WAITING.set(false);
    let raised = (RAISED.take()).or_else(|| Python::try_attach(|py| py.check_signals())?.err());
    WAITING.set(true);
    let interrupted = raised.is_some();
    RAISED.set(raised);
    interrupted
}

/// Does something at a location, without the GIL.
pub fn exchange<T: Send>(
    py: Python<'_>,
    work: impl Send + FnOnce() -> dlferry::Result<T>,
) -> PyResult<T> {
    let before = WAITING.replace(true);
    let result = py.detach(work);
    WAITING.set(before);
    RAISED.take().map_or_else(|| result.or_raise(), Err)
}
