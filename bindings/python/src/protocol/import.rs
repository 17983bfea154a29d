//! Any Python object as a tensor: through the C exchange API, `__dlpack__`, a capsule or a buffer.

use dlferry::Tensor;
use pyo3::{
    exceptions::{PyAttributeError, PyBufferError},
    intern,
    prelude::*,
    types::PyCapsule,
};

use super::{
    buffer, capsule, guards,
    producer::{self, Family, Producer},
    torch,
};
use crate::{
    dtype,
    error::{OrRaise, type_name},
    gil,
};

pyo3::import_exception!(dlferry._errors, NotATensorError);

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
    if producer::lacks_keyword(py, &error) {
        let capsule = producer::call_legacy_dlpack(object, stream)?;
        return capsule::consume(&capsule);
    }
    if error.is_instance_of::<PyBufferError>(py) {
        return through_integers(object)?.ok_or(error);
    }
    Err(error)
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
    capsule::consume(&capsule)?
        .retype(dtype)
        .map(Some)
        .or_raise()
}

/// A view of an object's buffer, with the type and the layout that it declares.
pub fn typed_buffer(object: &Bound<'_, PyAny>) -> PyResult<Tensor> {
    guards::check(object, Producer::of(object)?.family)?;
    buffer::import(object)
}
