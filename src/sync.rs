//! Locks inside one process.

use std::{
    sync::{Condvar, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

/// A panic elsewhere has been reported already, and must not spread through a poisoned lock.
#[inline]
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Sleeps for as long as `condition` holds, but no longer than `limit`.
pub(crate) fn wait_while<'a, T>(
    changed: &Condvar,
    state: &'a Mutex<T>,
    limit: Duration,
    condition: impl FnMut(&mut T) -> bool,
) -> MutexGuard<'a, T> {
    let outcome = changed.wait_timeout_while(lock(state), limit, condition);
    outcome.unwrap_or_else(PoisonError::into_inner).0
}
