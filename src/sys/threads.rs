//! What a pool of threads inside another program needs from the system.

use std::{ffi::CStr, mem::MaybeUninit, ptr};

/// Lends the value of an environment variable, which is empty if it is unset, without allocating.
pub(crate) fn with_variable<T>(name: &CStr, read: impl FnOnce(&[u8]) -> T) -> T {
    // SAFETY: the name ends with a NUL, as does the value, which lasts until the environment is
    // changed. Whoever changes it must see to it that no other thread is reading.
    unsafe {
        let value = libc::getenv(name.as_ptr());
        read(if value.is_null() {
            b""
        } else {
            CStr::from_ptr(value).to_bytes()
        })
    }
}

/// Has `handler` run in the child of every later `fork`. Returns whether it will.
pub(crate) fn after_fork_in_child(handler: extern "C" fn()) -> bool {
    // SAFETY: the handler is a safe function, and the library is never unloaded.
    unsafe { libc::pthread_atfork(None, None, Some(handler)) == 0 }
}

/// Runs `start` with signals blocked, so that a thread which it starts never takes one that is
/// meant for the host's own threads. Faults are left alone: blocked, they would bypass its handlers.
pub(crate) fn without_signals<T>(start: impl FnOnce() -> T) -> T {
    let (mut blocked, mut before) = (MaybeUninit::uninit(), MaybeUninit::uninit());
    // SAFETY: each set is written before it is read.
    unsafe {
        libc::sigfillset(blocked.as_mut_ptr());
        for fault in [libc::SIGSEGV, libc::SIGBUS, libc::SIGILL, libc::SIGFPE] {
            libc::sigdelset(blocked.as_mut_ptr(), fault);
        }
        libc::pthread_sigmask(libc::SIG_BLOCK, blocked.as_ptr(), before.as_mut_ptr());
    }
    let result = start();
    // SAFETY: the call above filled `before`.
    unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, before.as_ptr(), ptr::null_mut()) };
    result
}
