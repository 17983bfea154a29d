//! Giving up a wait from another thread or a signal handler.

use std::{
    cell::Cell,
    ffi::{c_int, c_void},
    ptr,
    sync::atomic::{AtomicBool, Ordering},
};

use super::{args, status::dlf_status};

/// A flag that ends waits on stores and locations, and the long reading of a file. A thread binds it, makes its calls, and binds the
/// previous one again. Once the flag is triggered, a call that waits for an object, an event, room,
/// the lock, a server or a worker returns DLF_E_CANCELLED within 100 ms, as does a transfer. In a
/// store it has then changed nothing; a send, a call or a delete may have reached its server all the
/// same. A take or a move leaves its object where it was. The last step of
/// dlf_pointer_set_garbage_collect runs to its end, and a call that need not wait still succeeds. It
/// cannot be reset, and any number of threads may bind it.
pub struct dlf_cancel {
    triggered: AtomicBool,
    poll: dlf_poll_fn,
    context: *mut c_void,
}

/// Is asked about every 50 ms, on a thread that waits, with no lock of ours held. It returns 1 to end
/// that wait, and anything else to go on. It must not throw or jump out.
pub type dlf_poll_fn = Option<unsafe extern "C" fn(context: *mut c_void) -> c_int>;

thread_local! {
    static BOUND: Cell<*const dlf_cancel> = const { Cell::new(ptr::null()) };
}

#[cfg(feature = "remote")]
pub(super) fn is_bound() -> bool {
    !BOUND.get().is_null()
}

/// Whether this thread's flag ends its wait.
pub(super) fn is_triggered() -> bool {
    // SAFETY: the header requires a flag, and its context, to live while it is bound.
    unsafe {
        BOUND.get().as_ref().is_some_and(|cancel| {
            cancel.triggered.load(Ordering::Acquire)
                || cancel.poll.is_some_and(|poll| poll(cancel.context) == 1)
        })
    }
}

/// A flag that is not triggered.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dlf_cancel_create(out: *mut *mut dlf_cancel) -> dlf_status {
    // SAFETY: the header's rules cover the pointer.
    unsafe { dlf_cancel_create_polled(None, ptr::null_mut(), out) }
}

/// A flag that also ends a wait when `poll` says so, for a host that has tokens or signal handlers
/// of its own. That does not trigger it, so later waits ask again. `poll` may be NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dlf_cancel_create_polled(
    poll: dlf_poll_fn,
    context: *mut c_void,
    out: *mut *mut dlf_cancel,
) -> dlf_status {
    let triggered = AtomicBool::new(false);
    // SAFETY: the header's rules cover the pointer.
    unsafe {
        args::output_boxed(out, || {
            Ok(dlf_cancel {
                triggered,
                poll,
                context,
            })
        })
    }
}

/// Makes `cancel`, or NULL for none, the calling thread's flag. Returns the one that it had.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dlf_cancel_bind(cancel: *mut dlf_cancel) -> *mut dlf_cancel {
    BOUND.replace(cancel).cast_mut()
}

/// Triggers a flag, from any thread or from a signal handler. NULL is ignored.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dlf_cancel_trigger(cancel: *mut dlf_cancel) {
    // SAFETY: the header's rules cover the pointer.
    if let Some(cancel) = unsafe { cancel.as_ref() } {
        cancel.triggered.store(true, Ordering::Release);
    }
}

/// Frees a flag, and unbinds it from the calling thread. No other thread may have it bound.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dlf_cancel_free(cancel: *mut dlf_cancel) {
    if ptr::eq(BOUND.get(), cancel) {
        BOUND.set(ptr::null());
    }
    // SAFETY: the header's rules cover the pointer.
    unsafe { args::close(cancel) }
}
