//! Named tensors. `dlferry.Bundle` is the Python mapping around [`Members`].

use std::sync::{Arc, Mutex, PoisonError};

use dlferry::Bundle;
use pyo3::{
    exceptions::{PyKeyError, PyValueError},
    prelude::*,
    types::PyTuple,
};

use crate::{
    dtype::PyDType,
    error::OrRaise,
    gil,
    tensor::{self, PyTensor},
};

/// A bundle until it is closed. A fetch in progress has its own reference.
#[pyclass(module = "dlferry._native.bundle", frozen)]
pub struct Members(Mutex<Option<Arc<Bundle>>>);

/// A bundle as a `dlferry.Bundle`.
pub fn wrap(py: Python<'_>, bundle: Bundle) -> PyResult<Bound<'_, PyAny>> {
    let members = Members(Mutex::new(Some(Arc::new(bundle))));
    py.import("dlferry._bundle")?
        .call_method1("Bundle", (members,))
}

impl Members {
    /// The bundle, unless it was closed.
    pub fn bundle(&self) -> PyResult<Arc<Bundle>> {
        let bundle = self
            .0
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .clone();
        bundle.ok_or_else(|| PyValueError::new_err("the bundle is closed"))
    }

    fn holding(&self, name: &str) -> PyResult<Arc<Bundle>> {
        let bundle = self.bundle()?;
        match bundle.contains(name) {
            true => Ok(bundle),
            false => Err(PyKeyError::new_err(name.to_owned())),
        }
    }
}

#[pymethods]
impl Members {
    fn count(&self) -> PyResult<usize> {
        Ok(self.bundle()?.len())
    }

    fn names(&self) -> PyResult<Vec<String>> {
        Ok(self.bundle()?.names().map(str::to_owned).collect())
    }

    fn contains(&self, name: &Bound<'_, PyAny>) -> PyResult<bool> {
        let bundle = self.bundle()?;
        Ok(name.extract().is_ok_and(|name| bundle.contains(name)))
    }

    /// A member that is compressed or byte-swapped is copied here, so other threads may run.
    fn get<'py>(&self, py: Python<'py>, name: &str) -> PyResult<Bound<'py, PyTensor>> {
        let bundle = self.holding(name)?;
        let info = bundle.describe(name).or_raise()?;
        let nbytes = (info.shape.iter()).fold(info.dtype.size() as u64, |size, &extent| {
            size.saturating_mul(extent as u64)
        });
        let tensor = gil::detach_if_long(py, nbytes, || bundle.get(name));
        tensor::wrap(py, tensor.or_raise()?)
    }

    fn describe<'py>(&self, py: Python<'py>, name: &str) -> PyResult<Bound<'py, PyTuple>> {
        let bundle = self.holding(name)?;
        let info = bundle.describe(name).or_raise()?;
        let shape = PyTuple::new(py, &info.shape)?;
        let strides = PyTuple::new(py, &info.strides)?;
        (PyDType(info.dtype), shape, strides).into_pyobject(py)
    }

    fn metadata(&self) -> PyResult<String> {
        Ok(self.bundle()?.metadata().to_owned())
    }

    fn close(&self) {
        let bundle = self.0.lock().unwrap_or_else(PoisonError::into_inner).take();
        // Its owner may run Python code, so the lock is let go first.
        drop(bundle);
    }
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Members>()
}
