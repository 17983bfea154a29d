//! Refusing the tensors that their own framework would export wrongly, or abort on.

use std::{mem, ptr};

use dlferry::Tensor;
use pyo3::{
    exceptions::{PyBufferError, PyTypeError},
    ffi, intern,
    prelude::*,
    sync::PyOnceLock,
};

use crate::{dtype, gil, vectorcall::PyObject_Vectorcall};

/// Attributes of `torch.Tensor`. Looking them up on each tensor would cost as much as calling them.
struct Torch {
    requires_grad: Py<PyAny>,
    /// The `__get__` of that property.
    get: ffi::descrgetfunc,
    is_conj: Py<PyAny>,
    is_neg: Py<PyAny>,
}

impl Torch {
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
        })
    }
}

/// Refuses a PyTorch tensor whose memory does not hold its values, or that autograd is tracking.
/// The exchange API checks none of this, and `__dlpack__` misses negation.
#[inline]
pub fn check_torch(object: &Bound<'_, PyAny>, tensor: &Tensor) -> PyResult<()> {
    static TORCH: PyOnceLock<Torch> = PyOnceLock::new();
    let (py, this) = (object.py(), object.as_ptr());
    let torch = TORCH.get_or_try_init(py, || Torch::find(py))?;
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

/// Refuses the types that TensorFlow cannot export: on strings and variants, it aborts.
#[cold]
pub fn check_tensorflow(object: &Bound<'_, PyAny>) -> PyResult<()> {
    let py = object.py();
    let theirs = object.getattr(intern!(py, "dtype"))?;
    match gil::counted(py, || dtype::parse(&theirs).ok()) {
        // DLPack's codes up to 6 are the integers, float16 to complex, and bool.
        Some(dtype) if dtype.code() <= 6 && dtype.bits() >= 8 => Ok(()),
        known => Err(PyBufferError::new_err(format!(
            "TensorFlow cannot share tensors of {}{}",
            theirs.getattr(intern!(py, "name"))?,
            known.map_or("", |_| "; pass tensor.numpy(), which copies")
        ))),
    }
}
