//! PyTorch's tensors: owning their memory, and refusing those that it would export wrongly.
//!
//! PyTorch's own export holds the tensor, and `x.data = y`, `x.set_()` and `Module.to` all give that
//! tensor another storage and free the old one. So an import holds the storage itself.

use std::{ffi::c_void, mem, ptr};

use dlferry::{DType, Desc, Flags, Origin, Tensor};
use dlpark::ffi::{DLDeviceType, DLTensor};
use pyo3::{exceptions::PyBufferError, ffi, intern, prelude::*, sync::PyOnceLock};

use super::{
    libtorch::{Library, State},
    vectorcall::PyObject_Vectorcall,
};
use crate::{
    error::OrRaise,
    gil::{self, Reference},
};

/// The function of DLPack's C exchange API that describes a tensor and takes no reference to it.
pub type Describe = unsafe extern "C" fn(*mut c_void, *mut DLTensor) -> i32;

/// The tensor's storage. Sparse tensors and some subclasses have none.
#[inline]
fn storage(object: &Bound<'_, PyAny>) -> Option<Reference> {
    // Looking it up on each tensor would cost as much as calling it.
    static METHOD: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    let (py, this) = (object.py(), object.as_ptr());
    let find = || {
        let class = py.import("torch")?.getattr("Tensor")?;
        class.getattr("untyped_storage").map(Bound::unbind)
    };
    let method = METHOD.get_or_try_init(py, find).ok()?.as_ptr();
    // SAFETY: there is one argument, which is alive. The result is a new reference or an error.
    unsafe {
        let result = PyObject_Vectorcall(method, &this, 1, ptr::null_mut());
        if result.is_null() {
            ffi::PyErr_Clear();
        }
        Bound::from_owned_ptr_or_opt(py, result).map(Reference::new)
    }
}

/// A view of a tensor on the CPU.
///
/// # Safety
/// `describe` belongs to the object's type, which is one of PyTorch's own.
#[inline]
pub unsafe fn import(object: &Bound<'_, PyAny>, describe: Describe) -> Option<Tensor> {
    let owner = storage(object)?;
    // SAFETY: zeros are a `DLTensor`. Its arrays are the object's own, and no Python code runs to
    // change them before they are copied. `owner` keeps the elements alive.
    unsafe {
        let mut theirs: DLTensor = mem::zeroed();
        if describe(object.as_ptr().cast(), &mut theirs) != 0 {
            ffi::PyErr_Clear();
            return None;
        }
        if theirs.device.device_type != DLDeviceType::CPU {
            return None;
        }
        let desc = Desc::from_dlpack(&theirs, Flags::NONE).ok()?;
        Tensor::adopt(&desc, None, Origin::Imported, owner).ok()
    }
}

/// What `object.__dlpack__` gave, which now holds the object's storage as well.
#[cold]
pub fn hold_storage(object: &Bound<'_, PyAny>, tensor: Tensor) -> PyResult<Tensor> {
    let Some(storage) = storage(object) else {
        return Ok(tensor);
    };
    let owner = (tensor.share().or_raise()?, storage);
    // SAFETY: the layout is that of a tensor that `owner` holds.
    unsafe { Tensor::adopt(&tensor.desc(), None, Origin::Imported, owner) }.or_raise()
}

/// Asks in Python, which a subclass can override.
#[inline(never)]
fn ask(object: &Bound<'_, PyAny>, is_complex: bool) -> PyResult<State> {
    let py = object.py();
    Ok(State {
        requires_grad: object.getattr(intern!(py, "requires_grad"))?.is_truthy()?,
        is_conj: is_complex && object.call_method0(intern!(py, "is_conj"))?.is_truthy()?,
        is_neg: object.call_method0(intern!(py, "is_neg"))?.is_truthy()?,
    })
}

/// Refuses a PyTorch tensor whose memory does not hold its values, or that autograd is tracking.
/// The exchange API checks none of this, and `__dlpack__` misses negation.
///
/// # Safety
/// If it `is_plain`, the object's type is one of PyTorch's own.
#[inline]
pub unsafe fn check(object: &Bound<'_, PyAny>, tensor: &Tensor, is_plain: bool) -> PyResult<()> {
    static LIBRARY: PyOnceLock<Option<Library>> = PyOnceLock::new();
    let is_complex = tensor.dtype().code() == DType::COMPLEX64.code();
    // SAFETY: a plain object is a `torch.Tensor`.
    let state = unsafe {
        let find = || gil::counted(object.py(), || Library::find(object));
        match is_plain.then(|| LIBRARY.get_or_init(object.py(), find)) {
            Some(Some(library)) => library.state(object, is_complex),
            _ => ask(object, is_complex)?,
        }
    };
    let problem = if state.requires_grad {
        "requires grad; pass tensor.detach()"
    } else if state.is_conj {
        "is conjugated lazily; pass tensor.resolve_conj()"
    } else if state.is_neg {
        "is negated lazily; pass tensor.resolve_neg()"
    } else if tensor.data().addr() < LOW_ADDRESS && storage_is_freed(object, tensor)? {
        "has no memory: its storage was freed"
    } else {
        return Ok(());
    };
    Err(PyBufferError::new_err(format!(
        "the PyTorch tensor {problem}"
    )))
}

/// Only an address below this could be an offset into a storage that starts at NULL.
const LOW_ADDRESS: usize = 1 << 38;

/// Sharded training shrinks storages to nothing, and a view of one is exported at its bare offset.
#[cold]
fn storage_is_freed(object: &Bound<'_, PyAny>, tensor: &Tensor) -> PyResult<bool> {
    if tensor.numel() == 0 || !tensor.device().is_cpu() {
        return Ok(false);
    }
    let offset: usize = object
        .call_method0(intern!(object.py(), "storage_offset"))?
        .extract()?;
    Ok(offset.checked_mul(tensor.dtype().size()) == Some(tensor.data().addr()))
}
