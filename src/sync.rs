//! Locks inside one process.

use std::sync::{Mutex, MutexGuard, PoisonError};

/// A panic elsewhere has been reported already, and must not spread through a poisoned lock.
#[inline]
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
