//! Any Python object as a tensor: through the C exchange API, `__dlpack__`, a capsule or a buffer.

use dlferry::{DType, Desc, Device, Flags, Tensor};
use pyo3::{
    exceptions::{PyAttributeError, PyBufferError, PyTypeError},
    intern,
    prelude::*,
    types::{PyCapsule, PyDict},
};

use crate::{
    buffer, capsule, dtype,
    error::{OrRaise, type_name},
    gil, guards,
    producer::{self, Family, Producer},
    tensor::PyTensor,
    torch,
};

pyo3::import_exception!(dlferry._errors, NotATensorError);

/// A view of `object`. On another device, it is ordered on the default stream.
#[inline]
pub fn tensor(object: &Bound<'_, PyAny>) -> PyResult<Tensor> {
    match object.cast_exact::<PyTensor>() {
        Ok(ours) => ours.get().tensor().share().or_raise(),
        Err(_) => foreign(object, None, None),
    }
}

/// A view of an object that is not ours. `stream` and `copy` are passed to its `__dlpack__`.
#[inline]
pub fn foreign(
    object: &Bound<'_, PyAny>,
    stream: Option<i64>,
    copy: Option<bool>,
) -> PyResult<Tensor> {
    if object.is_exact_instance_of::<PyCapsule>() {
        return capsule::consume(object);
    }
    let producer = Producer::of(object)?;
    // SAFETY: it is this object's producer.
    let tensor = match unsafe { producer.shortcut(object) } {
        Some(tensor) => tensor,
        None => through_protocol(object, producer.family, stream, copy)?,
    };
    if producer.family == Family::Torch {
        torch::check(object, &tensor)?;
    }
    Ok(tensor)
}

/// The object's tensor from `__dlpack__` or its buffer, with what those leave out for its family.
fn through_protocol(
    object: &Bound<'_, PyAny>,
    family: Family,
    stream: Option<i64>,
    copy: Option<bool>,
) -> PyResult<Tensor> {
    guards::check(object, family)?;
    let tensor = match producer::call_dlpack(object, stream, copy) {
        Ok(capsule) => capsule::consume(&capsule)?,
        Err(error) => gil::counted(object.py(), || another_way(object, stream, error))?,
    };
    match family {
        Family::Torch => torch::hold_storage(object, tensor),
        // Its tensors are immutable, which its legacy capsules cannot say.
        Family::TensorFlow => tensor.read_only().or_raise(),
        _ => Ok(tensor),
    }
}

/// What is left to try after `__dlpack__` raised `error`.
#[cold]
fn another_way(object: &Bound<'_, PyAny>, stream: Option<i64>, error: PyErr) -> PyResult<Tensor> {
    let py = object.py();
    if error.is_instance_of::<PyAttributeError>(py) && !object.hasattr(intern!(py, "__dlpack__"))? {
        if !buffer::is_offered(object) {
            return Err(NotATensorError::new_err(format!(
                "expected an object with __dlpack__, a DLPack capsule or a buffer, not {}",
                type_name(object)
            )));
        }
        return buffer::import(object).or_else(|error| through_integers(object)?.ok_or(error));
    }
    if lacks_keyword(py, &error) {
        let capsule = producer::call_legacy_dlpack(object, stream)?;
        return capsule::consume(&capsule);
    }
    if error.is_instance_of::<PyBufferError>(py) {
        return through_integers(object)?.ok_or(error);
    }
    Err(error)
}

/// The device that `from_dlpack`'s argument names, for a tensor that is on `own`.
pub fn target_device(device: Option<&Bound<'_, PyAny>>, own: Device) -> PyResult<Device> {
    let Some(device) = device else {
        return Ok(own);
    };
    match device.str()?.to_str()? {
        "cpu" => Ok(Device::CPU),
        name if name == own.to_string() => Ok(own),
        name => Err(PyBufferError::new_err(format!(
            "device is {name:?}, but the tensor is on {own}, and can be moved only to \"cpu\""
        ))),
    }
}

/// `source`, of which `view` is a view, moved to `device` or copied there by its own producer: only
/// that has the device's driver.
#[cold]
pub fn transferred(
    source: &Bound<'_, PyAny>,
    view: &Bound<'_, PyTensor>,
    device: Device,
    copy: Option<bool>,
) -> PyResult<Tensor> {
    let (py, original) = (source.py(), view.get().tensor());
    let refusal = || {
        PyBufferError::new_err(format!(
            "the tensor is on {}, and {} cannot {} it to {device}",
            original.device(),
            type_name(source),
            if copy == Some(true) { "copy" } else { "move" }
        ))
    };
    // A capsule has no producer left to ask.
    let producer = match source.is_exact_instance_of::<PyCapsule>() {
        true => view.as_any(),
        false => source,
    };
    let keywords = asking_for(py, device, copy)?;
    keywords.set_item("stream", view.get().stream().filter(|_| !device.is_cpu()))?;
    let tensor = match producer.call_method("__dlpack__", (), Some(&keywords)) {
        Ok(capsule) => capsule::consume(&capsule)?,
        Err(cause) if lacks_keyword(py, &cause) => {
            let error = refusal();
            error.set_cause(py, Some(cause));
            return Err(error);
        }
        Err(error) => return Err(error),
    };
    let is_view = tensor.numel() != 0 && tensor.data() == original.data();
    match tensor.device() == device && !(is_view && copy == Some(true)) {
        true => Ok(tensor),
        false => Err(refusal()),
    }
}

/// The keywords with which `__dlpack__` is asked for a tensor on `device`.
fn asking_for(py: Python<'_>, device: Device, copy: Option<bool>) -> PyResult<Bound<'_, PyDict>> {
    let keywords = PyDict::new(py);
    keywords.set_item("max_version", &producer::max_version(py)?.0)?;
    keywords.set_item("dl_device", (device.kind, device.id))?;
    keywords.set_item("copy", copy)?;
    Ok(keywords)
}

/// An unknown keyword is a plain TypeError. A subclass is the producer's own refusal.
fn lacks_keyword(py: Python<'_>, error: &PyErr) -> bool {
    error.get_type(py).is(py.get_type::<PyTypeError>())
}

/// A NumPy array or scalar of an ml_dtypes type, which NumPy exports only as integers.
fn through_integers(object: &Bound<'_, PyAny>) -> PyResult<Option<Tensor>> {
    let py = object.py();
    let Some(theirs) = object.getattr_opt(intern!(py, "dtype"))? else {
        return Ok(None);
    };
    let is_added_to_numpy = theirs
        .getattr_opt(intern!(py, "isbuiltin"))?
        .is_some_and(|kind| kind.extract::<u8>().is_ok_and(|kind| kind == 2));
    let dtype = match dtype::parse(&theirs) {
        Ok(dtype) if is_added_to_numpy && object.hasattr(intern!(py, "__array_interface__"))? => {
            dtype
        }
        _ => return Ok(None),
    };
    let array = object.call_method0(intern!(py, "__array__"))?;
    let integers = array.call_method1(intern!(py, "view"), (format!("u{}", dtype.size()),))?;
    let capsule = producer::call_dlpack(&integers, None, None)?;
    retype(&capsule::consume(&capsule)?, dtype).map(Some)
}

/// The same layout with another type of the same size. Sub-byte elements are padded on both sides,
/// which is how ml_dtypes keeps them.
pub fn retype(tensor: &Tensor, dtype: DType) -> PyResult<Tensor> {
    if is_packed(tensor) || dtype.size() != tensor.dtype().size() {
        return Err(PyTypeError::new_err(format!(
            "elements of {} cannot be viewed one for one as {dtype}",
            tensor.dtype()
        )));
    }
    let desc = Desc {
        dtype,
        flags: tensor.flags() | Flags::SUBBYTE_PADDED,
        ..tensor.desc()
    };
    let owner = tensor.share().or_raise()?;
    // SAFETY: each element covers the bytes that it did, and `owner` keeps them alive.
    unsafe { Tensor::adopt(&desc, None, tensor.origin(), owner) }.or_raise()
}

/// Whether elements share bytes.
pub fn is_packed(tensor: &Tensor) -> bool {
    let dtype = tensor.dtype();
    let bits = u32::from(dtype.bits()) * u32::from(dtype.lanes());
    !bits.is_multiple_of(8) && !tensor.flags().contains(Flags::SUBBYTE_PADDED)
}

/// The tensor of a producer that refused its own device with `error`, if the CPU was asked for.
#[cold]
pub fn only_on_cpu(
    source: &Bound<'_, PyAny>,
    device: Option<&Bound<'_, PyAny>>,
    copy: Option<bool>,
    error: PyErr,
) -> PyResult<Tensor> {
    let py = source.py();
    let wanted = device.is_some() && target_device(device, Device::CPU).is_ok();
    // For the other families, the refusal may be one of our own guards.
    if !wanted
        || !error.is_instance_of::<PyBufferError>(py)
        || Producer::of(source)?.family != Family::Other
    {
        return Err(error);
    }
    let keywords = asking_for(py, Device::CPU, copy)?;
    let capsule = source.call_method("__dlpack__", (), Some(&keywords));
    capsule::consume(&capsule.map_err(|_| error)?)
}
