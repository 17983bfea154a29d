//! Sleeping on a word of shared memory, and waking the processes that do.

use std::{io, ptr, time::Duration};

/// Sleeps while the word at `address` is `expected`, for at most `limit`. Returns false if the
/// time ran out or a signal handler ran.
pub(crate) fn wait(address: *const u32, expected: u32, limit: Duration) -> bool {
    let limit = libc::timespec {
        tv_sec: limit.as_secs().cast_signed(),
        tv_nsec: limit.subsec_nanos().into(),
    };
    // SAFETY: the kernel only reads, and checks the address itself.
    let result = unsafe {
        libc::syscall(
            libc::SYS_futex,
            address,
            libc::FUTEX_WAIT,
            expected,
            ptr::from_ref(&limit),
        )
    };
    result == 0 || io::Error::last_os_error().raw_os_error() == Some(libc::EAGAIN)
}

/// Wakes up to `count` of the threads that sleep on `address`, in any process.
pub(crate) fn wake(address: *const u32, count: i32) {
    // SAFETY: the address only names the queue.
    unsafe { libc::syscall(libc::SYS_futex, address, libc::FUTEX_WAKE, count) };
}
