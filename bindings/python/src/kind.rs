//! The argument `kind`, by which a caller says that it expects a tensor or a bundle.

use pyo3::{exceptions::PyTypeError, prelude::*};

use crate::{bundle, tensor::PyTensor};

/// The class `dlferry.Tensor` or `dlferry.Bundle`.
#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Tensor,
    Bundle,
}

impl FromPyObject<'_, '_> for Kind {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        if object.is(object.py().get_type::<PyTensor>()) {
            Ok(Self::Tensor)
        } else if object.is(bundle::class(object.py())?) {
            Ok(Self::Bundle)
        } else {
            Err(PyTypeError::new_err(format!(
                "expected dlferry.Tensor or dlferry.Bundle, not {}",
                object.repr()?
            )))
        }
    }
}
