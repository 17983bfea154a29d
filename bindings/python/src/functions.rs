//! The module `dlferry._native.tensor`: the functions that make and copy tensors.

use std::ptr;

use dlferry::{DLManagedTensorVersioned, DType, Needs, Tensor};
use pyo3::{exceptions::PyValueError, prelude::*};

use crate::{
    args::{AnyDType, AnyTensor, Dims},
    buffer,
    dtype::PyDType,
    error::{OrRaise, buffer_error},
    export, fast, gil, guards, import, pickle,
    producer::Producer,
    tensor::{self, PyTensor},
    values,
};

type Made<'py> = PyResult<Bound<'py, PyTensor>>;

/// A view of an object with `__dlpack__`, a DLPack capsule or a buffer.
///
/// `copy=True` gives a copy, and `copy=False` forbids the producer to make one. `device="cpu"` asks
/// the producer to bring another device's tensor there. `stream` is the stream on which a GPU's
/// tensor will be used; None is the default one.
#[pyfunction(signature = (source, /, *, device = None, copy = None, stream = None))]
fn from_dlpack<'py>(
    source: &Bound<'py, PyAny>,
    device: Option<&Bound<'py, PyAny>>,
    copy: Option<bool>,
    stream: Option<i64>,
) -> Made<'py> {
    let py = source.py();
    let (mut tensor, stream) = match source.cast_exact::<PyTensor>() {
        Ok(ours) => {
            let ours = ours.get();
            if stream.is_some() {
                export::check_stream(ours, stream)?;
            }
            (ours.tensor().share().or_raise()?, ours.stream())
        }
        Err(_) => {
            let forbidden = copy.filter(|&copy| !copy);
            let tensor = import::foreign(source, stream, forbidden)
                .or_else(|error| import::only_on_cpu(source, device, forbidden, error))?;
            (tensor, stream)
        }
    };
    let target = import::target_device(device, tensor.device())?;
    if target != tensor.device() || (copy == Some(true) && !target.is_cpu()) {
        let view = tensor::wrap_on_stream(py, tensor, stream)?;
        tensor = import::transferred(source, &view, target, copy)?;
    } else if copy == Some(true) {
        tensor = tensor::require(py, &tensor, Needs::COPY, None).map_err(buffer_error)?;
    }
    tensor::wrap_on_stream(py, tensor, stream)
}

/// A view of an object with the buffer protocol, which cannot be resized while the view lives.
///
/// With `dtype`, the buffer is read as raw row-major bytes. One extent of `shape` may be -1.
#[pyfunction(signature = (source, /, dtype = None, shape = None))]
fn from_buffer<'py>(
    source: &Bound<'py, PyAny>,
    dtype: Option<AnyDType>,
    shape: Option<Dims>,
) -> Made<'py> {
    let mut tensor = match dtype {
        Some(dtype) => buffer::import_bytes(source)?.bitcast(dtype.0).or_raise()?,
        None => {
            guards::check(source, Producer::of(source)?.family)?;
            buffer::import(source)?
        }
    };
    if let Some(shape) = shape {
        tensor = tensor.reshape(&shape.0).or_raise()?;
    }
    tensor::wrap(source.py(), tensor)
}

/// Takes over the `DLManagedTensorVersioned` at `address`, even if it is then refused.
///
/// As with ctypes, an address that holds something else can crash the process.
#[pyfunction(signature = (address, /, *, stream = None))]
fn from_address(py: Python<'_>, address: i128, stream: Option<i64>) -> Made<'_> {
    let managed = ptr::with_exposed_provenance_mut::<DLManagedTensorVersioned>(address as usize);
    if !(4096..1 << 64).contains(&address) || !managed.is_aligned() {
        return Err(PyValueError::new_err(format!(
            "address is {address}, which cannot hold a DLManagedTensorVersioned"
        )));
    }
    // SAFETY: the caller vouches for the address, as the documentation says.
    let tensor = unsafe { Tensor::import(managed) }.map_err(buffer_error)?;
    tensor::wrap_on_stream(py, tensor, stream)
}

/// The address of a new `DLManagedTensorVersioned`, whose deleter the receiver calls once.
#[pyfunction(signature = (source, /))]
fn to_address(source: AnyTensor) -> usize {
    source.0.into_raw().expose_provenance()
}

/// A row-major tensor, aligned to 64 bytes, whose contents are unspecified.
#[pyfunction(
    signature = (shape, dtype = AnyDType(DType::FLOAT32)),
    text_signature = "(shape, dtype='float32')"
)]
fn empty(py: Python<'_>, shape: Dims, dtype: AnyDType) -> Made<'_> {
    tensor::wrap(py, Tensor::empty(dtype.0, &shape.0).or_raise()?)
}

/// A row-major tensor, aligned to 64 bytes, whose bytes are zero.
#[pyfunction(
    signature = (shape, dtype = AnyDType(DType::FLOAT32)),
    text_signature = "(shape, dtype='float32')"
)]
fn zeros(py: Python<'_>, shape: Dims, dtype: AnyDType) -> Made<'_> {
    tensor::wrap(py, Tensor::zeros(dtype.0, &shape.0).or_raise()?)
}

/// Copies a tensor or a number into `dst`.
pub fn assign(dst: &Tensor, src: &Bound<'_, PyAny>) -> PyResult<()> {
    let (py, src) = (src.py(), values::source(src, dst.dtype())?);
    let nbytes = dst.nbytes().max(src.nbytes());
    gil::detach_if_long(py, nbytes, || dlferry::copy(dst, &src)).or_raise()
}

/// Copies `src` into `dst`, broadcasting it to that shape and casting it to that dtype.
///
/// If the two overlap, the result is as if `src` were read first.
#[pyfunction]
fn copy(dst: &Bound<'_, PyAny>, src: &Bound<'_, PyAny>) -> PyResult<()> {
    match dst.cast_exact::<PyTensor>() {
        Ok(ours) => assign(ours.get().tensor(), src),
        // A write into a copy of `dst` would be lost.
        Err(_) => assign(&import::foreign(dst, None, Some(false))?, src),
    }
}

/// Sets how many threads a large copy may use. 0 is one for each core.
#[pyfunction]
fn set_threads(count: i64) -> PyResult<()> {
    let count = count.try_into().map_err(|_| {
        PyValueError::new_err(format!(
            "count is {count}; expected 0 or a number of threads"
        ))
    })?;
    dlferry::set_threads(count);
    Ok(())
}

/// The same layout with another type of the same size; sub-byte elements are padded.
#[pyfunction(signature = (source, dtype, /))]
fn retype(py: Python<'_>, source: AnyTensor, dtype: AnyDType) -> Made<'_> {
    tensor::wrap(py, import::retype(&source.0, dtype.0)?)
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<PyDType>()?;
    module.add_class::<PyTensor>()?;
    module.add_function(wrap_pyfunction!(from_dlpack, module)?)?;
    module.add_function(wrap_pyfunction!(from_buffer, module)?)?;
    module.add_function(wrap_pyfunction!(from_address, module)?)?;
    module.add_function(wrap_pyfunction!(to_address, module)?)?;
    module.add_function(wrap_pyfunction!(empty, module)?)?;
    module.add_function(wrap_pyfunction!(zeros, module)?)?;
    module.add_function(wrap_pyfunction!(copy, module)?)?;
    module.add_function(wrap_pyfunction!(set_threads, module)?)?;
    module.add_function(wrap_pyfunction!(retype, module)?)?;
    let unpickle = wrap_pyfunction!(pickle::unpickle, module)?;
    // Pickles name it, so it needs a place that no release will change.
    unpickle.setattr("__module__", "dlferry")?;
    module.add_function(unpickle)?;
    fast::install(module)
}
