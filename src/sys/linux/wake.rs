//! Sleeping on a word of shared memory, and waking the processes that do.

use std::{
    sync::atomic::{AtomicU32, AtomicU64},
    time::Duration,
};

use rustix::{
    io::Errno,
    thread::futex::{self, Flags, Timespec},
};

/// Sleeps while `word` is `expected`, for at most `limit`. Returns false if the time ran out or a
/// signal handler ran.
pub(crate) fn sleep(word: &AtomicU32, expected: u32, limit: Duration) -> bool {
    let limit = Timespec::try_from(limit).ok();
    let outcome = futex::wait(word, Flags::empty(), expected, limit.as_ref());
    matches!(outcome, Ok(()) | Err(Errno::AGAIN))
}

/// Wakes one of the threads that sleep on `word`, in any process.
pub(crate) fn one(word: &AtomicU32) {
    _ = futex::wake(word, Flags::empty(), 1);
}

/// Wakes all of them.
pub(crate) fn all(word: &AtomicU32) {
    _ = futex::wake(word, Flags::empty(), i32::MAX as u32);
}

/// The half of a wider word that can be slept on. Only the kernel may be given it.
pub(crate) fn low_half(word: &AtomicU64) -> &AtomicU32 {
    // SAFETY: it is the first on a little-endian machine, and Rust code never reads it at this size.
    unsafe { AtomicU32::from_ptr(word.as_ptr().cast()) }
}
