//! Giving up a wait from another thread or a signal handler.

use std::{
    cell::Cell,
    ptr,
    sync::atomic::{AtomicBool, Ordering},
};

use super::{args, status::dlf_status};

/// A flag that ends waits on stores and locations. A thread binds it, makes its calls, and binds the
/// previous one again. Once the flag is triggered, a call that waits for an object, an event, room,
/// the lock or a server returns DLF_E_CANCELLED within about 50 ms. In a store it has then changed
/// nothing; a send, a call or a delete may have reached its server all the same. A call that need
/// not wait still succeeds. It cannot be reset, and any number of threads may bind it.
pub struct dlf_cancel(AtomicBool);

thread_local! {
    static BOUND: Cell<*const dlf_cancel> = const { Cell::new(ptr::null()) };
}

/// Whether this thread's flag is set.
pub(super) fn is_triggered() -> bool {
    // SAFETY: the header requires a flag to live while it is bound.
    unsafe { BOUND.get().as_ref() }.is_some_and(|cancel| cancel.0.load(Ordering::Acquire))
}

/// A flag that is not triggered.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dlf_cancel_create(out: *mut *mut dlf_cancel) -> dlf_status {
    // SAFETY: the header's rules cover the pointer.
    unsafe { args::output_boxed(out, || Ok(dlf_cancel(AtomicBool::new(false)))) }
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
        cancel.0.store(true, Ordering::Release);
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
