//! PyTorch's tensors: owning their memory, and refusing those that it would export wrongly.
//!
//! PyTorch's own export holds the tensor, and `x.data = y`, `x.set_()` and `Module.to` all give that
//! tensor another storage and free the old one. So an import holds the storage itself.

use std::{ffi::c_void, mem, ptr};

use dlferry::{Desc, Flags, Origin, Tensor};
use dlpark::ffi::{DLDeviceType, DLTensor};
use pyo3::{
    exceptions::{PyBufferError, PyTypeError},
    ffi, intern,
    prelude::*,
    sync::PyOnceLock,
};

use super::vectorcall::PyObject_Vectorcall;
use crate::{error::OrRaise, gil::Reference};

/// The function of DLPack's C exchange API that describes a tensor and takes no reference to it.
pub type Describe = unsafe extern "C" fn(*mut c_void, *mut DLTensor) -> i32;

/// Attributes of `torch.Tensor`. Looking them up on each tensor would cost as much as calling them.
struct Torch {
    requires_grad: Py<PyAny>,
    /// The `__get__` of that property.
    get: ffi::descrgetfunc,
    is_conj: Py<PyAny>,
    is_neg: Py<PyAny>,
    untyped_storage: Py<PyAny>,
}

impl Torch {
    #[inline]
    fn get(py: Python<'_>) -> PyResult<&'static Self> {
        static TORCH: PyOnceLock<Torch> = PyOnceLock::new();
        TORCH.get_or_try_init(py, || Self::find(py))
    }

    #[cold]
    fn find(py: Python<'_>) -> PyResult<Self> {
        let class = py.import("torch")?.getattr("Tensor")?;
        let requires_grad = class.getattr("requires_grad")?;
        // SAFETY: the slot is NULL or a function of this type.
        let get: Option<ffi::descrgetfunc> = unsafe {
            mem::transmute(ffi::PyType_GetSlot(
                requires_grad.get_type_ptr(),
                ffi::Py_tp_descr_get,
            ))
        };
        Ok(Self {
            requires_grad: requires_grad.unbind(),
            get: get.ok_or_else(|| PyTypeError::new_err("requires_grad is not a property"))?,
            is_conj: class.getattr("is_conj")?.unbind(),
            is_neg: class.getattr("is_neg")?.unbind(),
            untyped_storage: class.getattr("untyped_storage")?.unbind(),
        })
    }
}

/// The tensor's storage. Sparse tensors and some subclasses have none.
#[inline]
fn storage(object: &Bound<'_, PyAny>) -> Option<Reference> {
    let (py, this) = (object.py(), object.as_ptr());
    let method = Torch::get(py).ok()?.untyped_storage.as_ptr();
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

/// Refuses a PyTorch tensor whose memory does not hold its values, or that autograd is tracking.
/// The exchange API checks none of this, and `__dlpack__` misses negation.
#[inline]
pub fn check(object: &Bound<'_, PyAny>, tensor: &Tensor) -> PyResult<()> {
    let (py, this) = (object.py(), object.as_ptr());
    let torch = Torch::get(py)?;
    let truth = |result| {
        // SAFETY: each call below gives a new reference or an error.
        let result = unsafe { Bound::from_owned_ptr_or_err(py, result) }?;
        // SAFETY: `False` always exists.
        PyResult::Ok(result.as_ptr() != unsafe { ffi::Py_False() } && result.is_truthy()?)
    };
    // SAFETY: the objects are alive, and a descriptor checks the type of what it is given.
    let requires_grad =
        || unsafe { (torch.get)(torch.requires_grad.as_ptr(), this, ptr::null_mut()) };
    // SAFETY: there is one argument, which is alive.
    let call = |method: &Py<PyAny>| unsafe {
        PyObject_Vectorcall(method.as_ptr(), &this, 1, ptr::null_mut())
    };

    let (is_integer, is_complex) = match tensor.dtype().code() {
        0 | 1 | 6 => (true, false),
        code => (false, code == 5),
    };
    let problem = if !is_integer && truth(requires_grad())? {
        "requires grad; pass tensor.detach()"
    } else if is_complex && truth(call(&torch.is_conj))? {
        "is conjugated lazily; pass tensor.resolve_conj()"
    } else if truth(call(&torch.is_neg))? {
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
