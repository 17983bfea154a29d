//! What `close` ends, even while other threads are using it.

use std::sync::{
    Arc, Mutex, PoisonError,
    atomic::{AtomicBool, Ordering},
};

use pyo3::{exceptions::PyValueError, prelude::*};

/// A value until it is closed. A call in progress has its own reference, and its wait is ended.
pub struct Closable<T> {
    value: Mutex<Option<Arc<T>>>,
    closed: Arc<AtomicBool>,
}

impl<T> Closable<T> {
    /// `closed` is the flag that the value's `interrupt` was given.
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
        let value = (self.value.lock().unwrap_or_else(PoisonError::into_inner)).take();
        // Dropping it can run Python code, so the lock is let go first.
        drop(value);
    }
}
