//! Pointers.

use std::{
    ffi::{CString, c_char},
    ptr,
};

use super::location::dlf_location;
use crate::{
    DType,
    capi::{
        args,
        desc::{dlf_dtype, dlf_tensor},
        lent::{Lent, name_to_c, or_null, to_c},
        plan::graph::{dlf_plan, dlf_signature},
        status::{dlf_status, guard},
        store::open::DLF_GET_TAKE,
        tensor::bundle::dlf_bundle,
    },
    error::Result,
    heap,
    remote::{Kind, Pointer, State},
};

/// Refers to one tensor or plan at a location. The strings and arrays that it gives are valid until
/// it is freed; for NULL they are NULL, and numbers are 0.
///
/// A `timeout_ms` ends the wait for a result's call, or a transfer that has stopped moving. It never
/// ends one that is moving, so 0 gets a ready object of any size. After DLF_E_TIMEOUT the object is
/// where it was. Once the location has had no worker, or its server has been out of reach, for the
/// whole of `network_ms`, the status is DLF_E_UNAVAILABLE instead. A call that failed gives
/// DLF_E_REMOTE, or DLF_E_UNAVAILABLE if its worker lacks ONNX Runtime, DLF_E_FULL, or DLF_E_DENIED if
/// a worker that holds data refused it.
pub struct dlf_pointer {
    pointer: Pointer,
    id: CString,
    owner: CString,
    location: CString,
    holder: Option<CString>,
    tags: Vec<CString>,
    signature: Option<dlf_signature>,
}

/// What a pointer refers to. A result is a tensor, once its call has run.
pub const DLF_KIND_TENSOR: i32 = 1;
pub const DLF_KIND_PLAN: i32 = 2;
pub const DLF_KIND_RESULT: i32 = 3;
const _: () = assert!(
    Kind::Tensor as i32 == DLF_KIND_TENSOR
        && Kind::Plan as i32 == DLF_KIND_PLAN
        && Kind::Result as i32 == DLF_KIND_RESULT
);

/// How far an object has come. A get gives the reason for DLF_POINTER_FAILED.
pub const DLF_POINTER_PENDING: i32 = 1;
pub const DLF_POINTER_READY: i32 = 2;
pub const DLF_POINTER_FAILED: i32 = 3;

/// What a location says about an object, without its data. Only the library makes one. Later
/// versions may add fields at its end.
#[repr(C)]
pub struct dlf_pointer_details {
    /// The client that sent it, called for it, or last changed whether it is collected.
    pub owner: *const c_char,
    /// Why it failed; NULL if it has not.
    pub error: *const c_char,
    /// The size of its elements or of its model; 0 unless it is ready.
    pub nbytes: u64,
    /// A DLF_POINTER_* value.
    pub state: i32,
    /// Whether it stays until it is deleted, rather than for as long as its owner does.
    pub published: bool,
}

/// Details, with their owner's name and their error.
type Details = Lent<dlf_pointer_details, (CString, Option<CString>)>;

fn state_code(state: &State) -> i32 {
    match state {
        State::Pending => DLF_POINTER_PENDING,
        State::Ready => DLF_POINTER_READY,
        State::Failed(_) => DLF_POINTER_FAILED,
    }
}

impl dlf_pointer {
    pub(in crate::capi) fn new(pointer: Pointer) -> Result<Self> {
        Ok(Self::like(&pointer)?(pointer))
    }

    /// Takes the memory to wrap a pointer that has the tags and the signature of `model`.
    fn like(model: &Pointer) -> Result<impl FnOnce(Pointer) -> Self + use<>> {
        let tags = heap::try_collect(model.tags().iter().map(|tag| to_c(tag)))?;
        let signature = model.signature().map(dlf_signature::new).transpose()?;
        Ok(|pointer: Pointer| Self {
            id: name_to_c(pointer.id()),
            owner: name_to_c(pointer.owner()),
            location: name_to_c(pointer.location().name()),
            holder: pointer.holder().map(name_to_c),
            tags,
            signature,
            pointer,
        })
    }
}

pub(super) unsafe fn pointer_of<'a>(
    pointer: *const dlf_pointer,
    name: &str,
) -> Result<&'a Pointer> {
    // SAFETY: the caller vouches for it.
    Ok(&unsafe { args::reference(pointer, name) }?.pointer)
}

/// A pointer to the object with this id, or DLF_E_NOT_FOUND. It owns nothing, unless
/// `garbage_collect` asks it to, as dlf_pointer_set_garbage_collect does.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dlf_pointer_create(
    at: *mut dlf_location,
    id: *const c_char,
    garbage_collect: bool,
    out: *mut *mut dlf_pointer,
) -> dlf_status {
    // SAFETY: the header's rules cover each pointer.
    unsafe {
        args::output_boxed(out, || {
            let at = &args::reference(at, "at")?.location;
            at.pointer(args::text(id, "id")?, garbage_collect)
                .and_then(dlf_pointer::new)
        })
    }
}

/// The object's id at its location.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dlf_pointer_id(pointer: *const dlf_pointer) -> *const c_char {
    // SAFETY: the header's rules cover the pointer.
    unsafe { pointer.as_ref() }.map_or(ptr::null(), |pointer| pointer.id.as_ptr())
}

/// The name of the client that holds this pointer.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dlf_pointer_owner(pointer: *const dlf_pointer) -> *const c_char {
    // SAFETY: the header's rules cover the pointer.
    unsafe { pointer.as_ref() }.map_or(ptr::null(), |pointer| pointer.owner.as_ptr())
}

/// The name of the location that has the object.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dlf_pointer_location(pointer: *const dlf_pointer) -> *const c_char {
    // SAFETY: the header's rules cover the pointer.
    unsafe { pointer.as_ref() }.map_or(ptr::null(), |pointer| pointer.location.as_ptr())
}

/// A DLF_KIND_* value.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dlf_pointer_kind(pointer: *const dlf_pointer) -> i32 {
    // SAFETY: the header's rules cover the pointer.
    unsafe { pointer.as_ref() }.map_or(0, |pointer| pointer.pointer.kind() as i32)
}

/// The number of tags.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dlf_pointer_tag_count(pointer: *const dlf_pointer) -> usize {
    // SAFETY: the header's rules cover the pointer.
    unsafe { pointer.as_ref() }.map_or(0, |pointer| pointer.tags.len())
}

/// A tag, in sorted order; NULL past the last one.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dlf_pointer_tag(
    pointer: *const dlf_pointer,
    index: usize,
) -> *const c_char {
    // SAFETY: the header's rules cover the pointer.
    unsafe { pointer.as_ref() }.map_or(ptr::null(), |pointer| or_null(pointer.tags.get(index)))
}

/// A tensor's dtype. It is 0 for a plan, and for a result until a wait or a get has succeeded.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dlf_pointer_dtype(pointer: *const dlf_pointer) -> dlf_dtype {
    // SAFETY: the header's rules cover the pointer.
    let dtype = unsafe { pointer.as_ref() }.and_then(|pointer| pointer.pointer.dtype());
    dtype.map_or(0, DType::to_raw)
}

/// A tensor's rank; -1 wherever dlf_pointer_dtype is 0.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dlf_pointer_ndim(pointer: *const dlf_pointer) -> i32 {
    // SAFETY: the header's rules cover the pointer.
    let shape = unsafe { pointer.as_ref() }.and_then(|pointer| pointer.pointer.shape());
    shape.map_or(-1, |shape| shape.len() as i32)
}

/// A tensor's extents; NULL wherever dlf_pointer_dtype is 0.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dlf_pointer_shape(pointer: *const dlf_pointer) -> *const i64 {
    // SAFETY: the header's rules cover the pointer.
    let shape = unsafe { pointer.as_ref() }.and_then(|pointer| pointer.pointer.shape());
    shape.map_or(ptr::null(), <[i64]>::as_ptr)
}

/// A plan's signature; NULL for a tensor, and for a plan that is damaged.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dlf_pointer_signature(
    pointer: *const dlf_pointer,
) -> *const dlf_signature {
    // SAFETY: the header's rules cover the pointer.
    let signature = unsafe { pointer.as_ref() }.and_then(|pointer| pointer.signature.as_ref());
    signature.map_or(ptr::null(), ptr::from_ref)
}

/// Whether freeing the pointer deletes the object.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dlf_pointer_garbage_collect(pointer: *const dlf_pointer) -> bool {
    // SAFETY: the header's rules cover the pointer.
    unsafe { pointer.as_ref() }.is_some_and(|pointer| pointer.pointer.garbage_collect())
}

/// Turning this on makes this client the object's owner: the object goes when the pointer is freed
/// or the client dies. Turning it off publishes the object.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dlf_pointer_set_garbage_collect(
    pointer: *mut dlf_pointer,
    garbage_collect: bool,
) -> dlf_status {
    // SAFETY: the header's rules cover the pointer.
    guard(|| unsafe { pointer_of(pointer, "pointer") }?.set_garbage_collect(garbage_collect))
}

/// Asks the location for the object's DLF_POINTER_* state now, without waiting for its call.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dlf_pointer_state(
    pointer: *const dlf_pointer,
    out: *mut i32,
) -> dlf_status {
    // SAFETY: the header's rules cover each pointer.
    unsafe {
        args::output_value(out, || {
            Ok(state_code(&pointer_of(pointer, "pointer")?.info()?.state))
        })
    }
}

/// As dlf_pointer_state, with all else that the location says about the object.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dlf_pointer_info(
    pointer: *const dlf_pointer,
    out: *mut *mut dlf_pointer_details,
) -> dlf_status {
    // SAFETY: the header's rules cover each pointer.
    unsafe {
        args::output(out, || {
            let info = pointer_of(pointer, "pointer")?.info()?;
            let owner = to_c(&info.owner)?;
            let error = match &info.state {
                State::Failed(error) => Some(to_c(error.message())?),
                _ => None,
            };
            let details = dlf_pointer_details {
                owner: owner.as_ptr(),
                error: or_null(error.as_ref()),
                nbytes: info.nbytes,
                state: state_code(&info.state),
                published: info.published,
            };
            Ok(Details::into_raw(details, (owner, error)))
        })
    }
}

/// Frees details, with their strings.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dlf_pointer_details_free(details: *mut dlf_pointer_details) {
    // SAFETY: only `dlf_pointer_info` makes details, as the start of a boxed `Details`.
    unsafe { args::close(details.cast::<Details>()) }
}

/// Waits until the object is ready, and gives its call's failure, without getting it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dlf_pointer_wait(
    pointer: *const dlf_pointer,
    timeout_ms: i64,
) -> dlf_status {
    // SAFETY: the header's rules cover the pointer.
    guard(|| unsafe {
        pointer_of(pointer, "pointer")?.wait(args::timeout(timeout_ms, "timeout_ms")?)
    })
}

/// A writable copy of the tensor, which stays at its location. DLF_GET_TAKE deletes it there: of
/// several takers one succeeds, and after a failure the tensor is still there.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dlf_pointer_get(
    pointer: *const dlf_pointer,
    flags: u32,
    timeout_ms: i64,
    out: *mut *mut dlf_tensor,
) -> dlf_status {
    // SAFETY: the header's rules cover each pointer.
    unsafe {
        args::output_tensor(out, || {
            args::known_flags(flags, DLF_GET_TAKE, "flags")?;
            let pointer = pointer_of(pointer, "pointer")?;
            let timeout = args::timeout(timeout_ms, "timeout_ms")?;
            match flags & DLF_GET_TAKE {
                0 => pointer.get(timeout),
                _ => pointer.take(timeout),
            }
        })
    }
}

/// As dlf_pointer_get, into any producer's tensor of its shape, with any strides and dtype. One that is compact and of
/// the same dtype is filled straight from the network, and so may be partly written after a failure.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dlf_pointer_get_into(
    pointer: *const dlf_pointer,
    dst: *const dlf_tensor,
    timeout_ms: i64,
) -> dlf_status {
    // SAFETY: the header's rules cover each pointer.
    guard(|| unsafe {
        pointer_of(pointer, "pointer")?.get_into(
            &*args::borrow(dst, "dst")?,
            args::timeout(timeout_ms, "timeout_ms")?,
        )
    })
}

/// The name of the worker that holds the tensor, or NULL if none does. To get, move, delete or own a held tensor is
/// DLF_E_DENIED.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dlf_pointer_holder(pointer: *const dlf_pointer) -> *const c_char {
    // SAFETY: the header's rules cover the pointer.
    or_null(unsafe { pointer.as_ref() }.and_then(|pointer| pointer.holder.as_ref()))
}

/// Whether it refers to a tree; false for NULL. Its kind is then that of a tensor, but it has no dtype or
/// shape, and dlf_pointer_get refuses it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dlf_pointer_is_bundle(pointer: *const dlf_pointer) -> bool {
    // SAFETY: the header's rules cover the pointer.
    unsafe { pointer_of(pointer, "pointer") }.is_ok_and(|pointer| pointer.is_bundle())
}

/// As dlf_pointer_get, for a tree that was sent.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dlf_pointer_get_bundle(
    pointer: *const dlf_pointer,
    flags: u32,
    timeout_ms: i64,
    out: *mut *mut dlf_bundle,
) -> dlf_status {
    // SAFETY: the header's rules cover each pointer.
    unsafe {
        args::output_boxed(out, || {
            args::known_flags(flags, DLF_GET_TAKE, "flags")?;
            let pointer = pointer_of(pointer, "pointer")?;
            let timeout = args::timeout(timeout_ms, "timeout_ms")?;
            match flags & DLF_GET_TAKE {
                0 => pointer.get_bundle(timeout).map(dlf_bundle),
                _ => pointer.take_bundle(timeout).map(dlf_bundle),
            }
        })
    }
}

/// A copy of the plan, with the pointer's tags. The plan stays at its location.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dlf_pointer_fetch(
    pointer: *const dlf_pointer,
    out: *mut *mut dlf_plan,
) -> dlf_status {
    // SAFETY: the header's rules cover each pointer.
    unsafe {
        args::output_boxed(out, || {
            pointer_of(pointer, "pointer")?
                .fetch()
                .and_then(dlf_plan::new)
        })
    }
}

/// Moves the object, through this process. `*out` points to it at the other location, with a new id
/// and the same tags and garbage-collect flag; the old pointer must still be freed. After a failure
/// the object is where it was.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dlf_pointer_move(
    pointer: *const dlf_pointer,
    to: *mut dlf_location,
    timeout_ms: i64,
    out: *mut *mut dlf_pointer,
) -> dlf_status {
    // SAFETY: the header's rules cover each pointer.
    unsafe {
        args::output_boxed(out, || {
            let (pointer, to) = (pointer_of(pointer, "pointer")?, args::reference(to, "to")?);
            // A failure after the move would drop the only pointer to the object.
            let wrap = dlf_pointer::like(pointer)?;
            pointer
                .move_to(&to.location, args::timeout(timeout_ms, "timeout_ms")?)
                .map(wrap)
        })
    }
}

/// Deletes the object, whoever owns it. Calls that are already queued on it still run.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dlf_pointer_delete(pointer: *const dlf_pointer) -> dlf_status {
    // SAFETY: the header's rules cover the pointer.
    guard(|| unsafe { pointer_of(pointer, "pointer") }?.delete())
}

/// Frees a pointer, and has its object deleted if it collects. It never waits for the network.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dlf_pointer_free(pointer: *mut dlf_pointer) {
    // SAFETY: the header's rules cover the pointer.
    unsafe { args::close(pointer) }
}
