//! DLPack capsules of both kinds. A capsule owns its tensor until a consumer renames it.

use std::{
    ffi::{CStr, c_void},
    ptr,
};

use dlferry::{DLManagedTensor, DLManagedTensorVersioned, Tensor};
use dlpark::{DlpackFlags, ManagedTensorBase};
use pyo3::{
    exceptions::{PyTypeError, PyValueError},
    ffi,
    prelude::*,
    sync::critical_section::with_critical_section,
    types::PyCapsule,
};

use crate::{
    error::{buffer_error, type_name},
    gil,
};

static VERSIONED: &CStr = c"dltensor_versioned";
static LEGACY: &CStr = c"dltensor";
static USED_VERSIONED: &CStr = c"used_dltensor_versioned";
static USED_LEGACY: &CStr = c"used_dltensor";

/// Takes the tensor out of a capsule, which cannot be used again.
#[inline]
pub fn consume(capsule: &Bound<'_, PyAny>) -> PyResult<Tensor> {
    if !capsule.is_exact_instance_of::<PyCapsule>() {
        return Err(PyTypeError::new_err(format!(
            "__dlpack__ returned {}, not a capsule",
            type_name(capsule)
        )));
    }
    let raw = capsule.as_ptr();
    // SAFETY: it is a capsule, so no call fails when given its own name. The name says what it
    // holds, and the new name, which is static, moves that to us. Of several threads, one renames it.
    unsafe {
        let (name, managed, is_versioned) = with_critical_section(capsule, || {
            let name = ffi::PyCapsule_GetName(raw);
            let managed = ffi::PyCapsule_GetPointer(raw, name);
            let name = CStr::from_ptr(if name.is_null() { c"".as_ptr() } else { name });
            let is_versioned = name == VERSIONED;
            if is_versioned {
                ffi::PyCapsule_SetName(raw, USED_VERSIONED.as_ptr());
            } else if name == LEGACY {
                ffi::PyCapsule_SetName(raw, USED_LEGACY.as_ptr());
            }
            (name, managed, is_versioned)
        });
        if is_versioned {
            Tensor::import(managed.cast()).map_err(buffer_error)
        } else if name == LEGACY {
            Tensor::import_legacy(managed.cast()).map_err(buffer_error)
        } else if name == USED_VERSIONED || name == USED_LEGACY {
            Err(PyValueError::new_err(
                "the capsule was already consumed; a DLPack capsule can be used once",
            ))
        } else {
            Err(PyValueError::new_err(format!(
                "the capsule is named {name:?}; expected {VERSIONED:?} or {LEGACY:?}"
            )))
        }
    }
}

/// The `data` and `byte_offset` that a capsule gives for a tensor.
///
/// PyTorch 2.9 ignores the offset, so there is none unless `data` may be an opaque handle. DLPack asks
/// for NULL in an empty tensor, whose address nothing reads.
#[inline]
pub fn start_of(tensor: &Tensor) -> (*mut c_void, u64) {
    if tensor.numel() == 0 {
        (ptr::null_mut(), 0)
    } else if tensor.device().has_addresses() {
        (tensor.data().cast(), 0)
    } else {
        let desc = tensor.desc();
        (desc.data, desc.byte_offset)
    }
}

/// A tensor as a consumer gets it. `copied` tells the consumer that nobody else has this memory.
#[inline]
pub fn managed(tensor: Tensor, copied: bool) -> *mut DLManagedTensorVersioned {
    let start = start_of(&tensor);
    let managed = tensor.into_raw();
    // SAFETY: the handle is ours alone. Its elements stay where they are.
    unsafe {
        let exported = &mut (*managed).dl_tensor;
        (exported.data, exported.byte_offset) = start;
        (*managed).flags.set(DlpackFlags::IS_COPIED, copied);
    }
    managed
}

/// A capsule for DLPack 1.
#[inline]
pub fn versioned(py: Python<'_>, tensor: Tensor, copied: bool) -> PyResult<Bound<'_, PyAny>> {
    // SAFETY: the handle is ours alone, and is of the kind named.
    unsafe { new(py, managed(tensor, copied).cast(), VERSIONED) }
}

/// A capsule for consumers from before DLPack 1, which cannot be told that memory is read-only.
pub fn legacy(py: Python<'_>, tensor: Tensor) -> PyResult<Bound<'_, PyAny>> {
    let start = start_of(&tensor);
    let managed = tensor.into_legacy(false).map_err(buffer_error)?;
    // SAFETY: the handle is ours alone, and is of the kind named. Its elements stay where they are.
    unsafe {
        let exported = &mut (*managed).dl_tensor;
        (exported.data, exported.byte_offset) = start;
        new(py, managed.cast(), LEGACY)
    }
}

/// # Safety
/// The caller owns `managed`, whose kind `name` gives. It is consumed even on failure.
#[inline]
unsafe fn new<'py>(
    py: Python<'py>,
    managed: *mut c_void,
    name: &'static CStr,
) -> PyResult<Bound<'py, PyAny>> {
    // SAFETY: the name is static, and either the capsule or this function deletes the tensor.
    unsafe {
        let capsule = ffi::PyCapsule_New(managed, name.as_ptr(), Some(destructor));
        Bound::from_owned_ptr_or_err(py, capsule).inspect_err(|_| delete(managed, name))
    }
}

/// # Safety
/// The caller owns `managed`, which is still there if `name` is that of an unused capsule.
unsafe fn delete(managed: *mut c_void, name: &CStr) {
    // SAFETY: the name gives the struct, and the caller owns it.
    unsafe {
        if name == VERSIONED {
            DLManagedTensorVersioned::drop_raw(managed.cast());
        } else if name == LEGACY {
            DLManagedTensor::drop_raw(managed.cast());
        }
    }
}

unsafe extern "C" fn destructor(capsule: *mut ffi::PyObject) {
    // SAFETY: Python calls this once, with the GIL, on a capsule from `new`.
    unsafe {
        let name = ffi::PyCapsule_GetName(capsule);
        // The first letter settles the usual case, a name that starts with "used_".
        if !name.is_null() && *name.cast::<u8>() == b'd' {
            let managed = ffi::PyCapsule_GetPointer(capsule, name);
            gil::keeping_exception(|| delete(managed, CStr::from_ptr(name)));
        }
    }
}
