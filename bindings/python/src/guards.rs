//! Refusing the tensors that their own framework would export wrongly, or abort on.

use pyo3::{exceptions::PyBufferError, intern, prelude::*};

use crate::{dtype, gil};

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
