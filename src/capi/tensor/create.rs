//! Creating, exchanging and freeing tensors.

use std::{any::Any, ffi::c_void};

use dlpark::{
    DlpackFlags, ManagedTensorBase,
    ffi::{DLManagedTensor, DLTensor},
};

use crate::{
    DType, Desc, Flags, Result, Tensor,
    capi::{
        args,
        desc::{dlf_desc, dlf_dtype, dlf_tensor},
        status::{catch, dlf_status},
    },
    tensor::queue::ReleaseQueue,
};

/// The elements must not be written. DLPack's IS_COPIED (2) means "solely owned", so import and
/// wrap clear it.
pub const DLF_FLAG_READ_ONLY: u64 = 1;
/// Each element that is smaller than a byte has a byte to itself. Without it they are packed.
pub const DLF_FLAG_SUBBYTE_PADDED: u64 = 4;
/// An `nbytes` for memory whose size is not known: the storage is then the span of the elements.
pub const DLF_SIZE_UNKNOWN: u64 = 0xFFFF_FFFF_FFFF_FFFF;

/// Releases wrapped memory. It may be called on any thread, and must not throw or jump.
pub type dlf_release_fn = Option<unsafe extern "C" fn(context: *mut c_void)>;

/// Collects releases for a runtime that cannot be called back. Use one for each runtime.
pub struct dlf_release_queue(ReleaseQueue);

/// Calls a release when it is dropped.
pub(in crate::capi) struct Callback(dlf_release_fn, *mut c_void);

impl Callback {
    /// # Safety
    /// `release(context)` may be called once, on any thread.
    pub(in crate::capi) unsafe fn new(release: dlf_release_fn, context: *mut c_void) -> Self {
        Self(release, context)
    }
}

// SAFETY: the header says that a release may run on any thread.
unsafe impl Send for Callback {}

impl Drop for Callback {
    fn drop(&mut self) {
        if let Some(release) = self.0 {
            // SAFETY: the caller of `new` vouched for this pair, and a value is dropped once.
            unsafe { release(self.1) };
        }
    }
}

unsafe fn wrap(
    desc: *const dlf_desc,
    nbytes: u64,
    flags: u64,
    owner: impl Any + Send,
) -> Result<Tensor> {
    let known = DLF_FLAG_READ_ONLY | DLF_FLAG_SUBBYTE_PADDED | DlpackFlags::IS_COPIED.bits();
    args::known_flags(flags, known, "flags")?;
    // SAFETY: a `dlf_desc` is laid out as a `DLTensor`, and the C caller vouches for its memory.
    unsafe {
        let tensor = args::reference(desc.cast::<DLTensor>(), "desc")?;
        let desc = Desc::from_dlpack(tensor, Flags::from_bits_truncate(flags))?;
        Tensor::wrap(&desc, (nbytes != DLF_SIZE_UNKNOWN).then_some(nbytes), owner)
    }
}

/// Allocates a row-major tensor whose contents are unspecified, aligned to 64 bytes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dlf_empty(
    dtype: dlf_dtype,
    ndim: i32,
    shape: *const i64,
    out: *mut *mut dlf_tensor,
) -> dlf_status {
    // SAFETY: the header's rules cover each pointer.
    unsafe {
        args::output_tensor(out, || {
            let shape = args::per_axis(shape, ndim, "shape")?;
            Tensor::uninit(DType::from_raw(dtype), shape, Flags::NONE)
        })
    }
}

/// Allocates a row-major tensor whose bytes are zero, aligned to 64 bytes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dlf_zeros(
    dtype: dlf_dtype,
    ndim: i32,
    shape: *const i64,
    out: *mut *mut dlf_tensor,
) -> dlf_status {
    // SAFETY: the header's rules cover each pointer.
    unsafe {
        args::output_tensor(out, || {
            let shape = args::per_axis(shape, ndim, "shape")?;
            Tensor::zeros(DType::from_raw(dtype), shape)
        })
    }
}

/// Views the caller's memory, on any device. Every element must lie in [data, data + nbytes).
/// `release(context)` runs exactly once: after the last user, or before a failure returns. With a
/// NULL release, the caller keeps the memory alive.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dlf_wrap(
    desc: *const dlf_desc,
    nbytes: u64,
    flags: u64,
    release: dlf_release_fn,
    context: *mut c_void,
    out: *mut *mut dlf_tensor,
) -> dlf_status {
    // SAFETY: the header says when and where a release runs.
    let owner = unsafe { Callback::new(release, context) };
    // SAFETY: the header's rules cover each pointer.
    unsafe { args::output_tensor(out, || wrap(desc, nbytes, flags, owner)) }
}

/// Validates any producer's tensor, and consumes it. One of ours comes back as it is.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dlf_import(
    consumes: *mut dlf_tensor,
    out: *mut *mut dlf_tensor,
) -> dlf_status {
    // SAFETY: the header's rules cover each pointer. The import comes first, so that the tensor is
    // consumed even when `out` is NULL.
    unsafe {
        let imported = catch(|| Tensor::import(consumes));
        args::output_tensor(out, || imported)
    }
}

/// As `dlf_import`, for the struct from before DLPack 1.0. The result is writable.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dlf_import_legacy(
    consumes: *mut DLManagedTensor,
    out: *mut *mut dlf_tensor,
) -> dlf_status {
    // SAFETY: as in `dlf_import`.
    unsafe {
        let imported = catch(|| Tensor::import_legacy(consumes));
        args::output_tensor(out, || imported)
    }
}

/// A new handle in the struct from before DLPack 1.0. That struct has no flags, so padded elements
/// are refused, and so is a read-only tensor unless `drop_read_only` is set.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dlf_export_legacy(
    t: *const dlf_tensor,
    drop_read_only: bool,
    out: *mut *mut DLManagedTensor,
) -> dlf_status {
    // SAFETY: the header's rules cover each pointer.
    unsafe {
        args::output(out, || {
            args::ours(t, "t")?.share()?.into_legacy(drop_read_only)
        })
    }
}

/// A second handle to the same elements.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dlf_share(t: *const dlf_tensor, out: *mut *mut dlf_tensor) -> dlf_status {
    // SAFETY: the header's rules cover each pointer.
    unsafe { args::output_tensor(out, || args::ours(t, "t")?.share()) }
}

/// Frees any producer's handle, by calling its deleter.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dlf_free(t: *mut dlf_tensor) {
    if !t.is_null() {
        // SAFETY: the caller gives the handle up, and every DLPack version keeps the deleter's place.
        unsafe { dlf_tensor::drop_raw(t) };
    }
}

/// Frees `*t` and sets it to NULL, so that a second call does nothing. It suits a garbage
/// collector's finalizer, and `__attribute__((cleanup))`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dlf_clear(t: *mut *mut dlf_tensor) {
    if !t.is_null() {
        // SAFETY: it is not NULL, and the caller gives up the handle that it holds.
        unsafe { dlf_free(t.replace(std::ptr::null_mut())) };
    }
}

/// Frees any producer's handle in the struct from before DLPack 1.0, by calling its deleter.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dlf_free_legacy(t: *mut DLManagedTensor) {
    if !t.is_null() {
        // SAFETY: the caller gives the handle up.
        unsafe { DLManagedTensor::drop_raw(t) };
    }
}

/// Makes an empty release queue.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dlf_release_queue_create(out: *mut *mut dlf_release_queue) -> dlf_status {
    // SAFETY: the header's rules cover the pointer.
    unsafe { args::output_boxed(out, || Ok(dlf_release_queue(ReleaseQueue::default()))) }
}

/// As `dlf_wrap`, but the release pushes `token` on the queue, also when this call fails.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dlf_wrap_queued(
    desc: *const dlf_desc,
    nbytes: u64,
    flags: u64,
    queue: *mut dlf_release_queue,
    token: u64,
    out: *mut *mut dlf_tensor,
) -> dlf_status {
    // SAFETY: the header's rules cover each pointer. The owner comes first, so that the token is
    // queued even when `out` is NULL.
    unsafe {
        let owner = catch(|| args::reference(queue, "queue")?.0.owner(token));
        args::output_tensor(out, || wrap(desc, nbytes, flags, owner?))
    }
}

/// Takes the oldest token whose memory is no longer used. False if there is none.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dlf_release_queue_pop(
    queue: *mut dlf_release_queue,
    token: *mut u64,
) -> bool {
    // SAFETY: the header's rules cover each pointer.
    let (Some(queue), Some(token)) = (unsafe { (queue.as_ref(), token.as_mut()) }) else {
        return false;
    };
    queue.0.pop().map(|popped| *token = popped).is_some()
}

/// Closes a queue. Its tensors can still be freed, and their releases then do nothing.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dlf_release_queue_close(queue: *mut dlf_release_queue) {
    // SAFETY: the header's rules cover the pointer.
    unsafe { args::close(queue) }
}
