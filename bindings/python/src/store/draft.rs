//! An object that is filled in place.

use std::sync::Arc;

use dlferry::{Tensor, store::Store};
use pyo3::prelude::*;

use super::closable::Closable;
use crate::{
    error::OrRaise,
    tensor::{self, PyTensor},
    wait,
};

/// An unsealed object, which nobody else can see.
///
/// As a context manager it gives its tensor, seals on exit, and aborts on an exception.
#[pyclass(module = "dlferry.store", frozen)]
pub struct Draft(Closable<(Store, Tensor)>);

impl Draft {
    pub fn new(store: &Store, tensor: Tensor) -> Self {
        Self(Closable::new((store.clone(), tensor), Arc::default()))
    }
}

#[pymethods]
impl Draft {
    /// The writable tensor inside the store. Its contents start unspecified.
    #[getter]
    fn tensor<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTensor>> {
        tensor::wrap(py, self.0.get("draft")?.1.share().or_raise()?)
    }

    /// Makes it visible. Arrays that view it must no longer be written.
    fn seal(&self, py: Python<'_>) -> PyResult<()> {
        let draft = self.0.get("draft")?;
        wait::briefly(py, || draft.0.seal(&draft.1))?.or_raise()?;
        self.0.close();
        Ok(())
    }

    /// Gives it up, unless it is sealed. Its space comes free with the last view of it.
    fn abort(&self) {
        self.0.close();
    }

    fn __enter__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTensor>> {
        self.tensor(py)
    }

    #[pyo3(signature = (kind, _value, _traceback, /))]
    fn __exit__(
        &self,
        kind: &Bound<'_, PyAny>,
        _value: &Bound<'_, PyAny>,
        _traceback: &Bound<'_, PyAny>,
    ) -> PyResult<()> {
        let result = match kind.is_none() && !self.0.is_closed() {
            true => self.seal(kind.py()),
            false => Ok(()),
        };
        self.abort();
        result
    }
}
