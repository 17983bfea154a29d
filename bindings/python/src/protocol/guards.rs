//! Refusing the tensors that their own framework would export wrongly, or abort on.

use pyo3::{exceptions::PyBufferError, intern, prelude::*};

use super::producer::Family;
use crate::{dtype, gil};

/// Refuses an object that must not be asked for its capsule or its typed buffer.
#[inline]
pub fn check(object: &Bound<'_, PyAny>, family: Family) -> PyResult<()> {
    match family {
        Family::TensorFlow => check_tensorflow(object),
        Family::Masked => check_masked(object),
        Family::Time => Err(PyBufferError::new_err(
            "DLPack has no element type for a datetime or a timedelta; pass value.astype('int64')",
        )),
        _ => Ok(()),
    }
}

/// Refuses an array with masked elements, whose memory holds values that are not the array's.
#[cold]
fn check_masked(object: &Bound<'_, PyAny>) -> PyResult<()> {
    let numpy = object.py().import("numpy")?;
    // Unlike `any`, this also takes the mask of a structured array.
    let masked = numpy.call_method1("count_nonzero", (object.getattr("mask")?,))?;
    if masked.is_truthy()? {
        return Err(PyBufferError::new_err(format!(
            "the NumPy array has masked elements ({masked}), and a tensor has no mask; \
             pass array.filled(value), or array.data to ignore the mask"
        )));
    }
    Ok(())
}

/// Refuses the types that TensorFlow cannot export: on strings and variants, it aborts.
#[cold]
fn check_tensorflow(object: &Bound<'_, PyAny>) -> PyResult<()> {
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
