//! A file that is filled in place.

use std::sync::{Mutex, MutexGuard, PoisonError};

use dlferry::file::{self, Draft};
use pyo3::{
    exceptions::{PyTypeError, PyValueError},
    prelude::*,
    types::PyMapping,
};

use super::{
    open::{AnyPath, file_error},
    save,
};
use crate::{args::AnyDType, bundle, declared::Declared, error::OrRaise, tensor};

/// A new file that has no name until it is committed.
///
/// As a context manager it gives its tensor or its Bundle, commits on exit, and aborts on an exception.
#[pyclass(module = "dlferry", frozen)]
pub struct FileDraft {
    open: Mutex<Option<Draft>>,
    is_tensor: bool,
}

fn closed() -> PyErr {
    PyValueError::new_err("the draft is closed")
}

impl FileDraft {
    /// It is never held while Python code runs.
    fn lock(&self) -> MutexGuard<'_, Option<Draft>> {
        self.open.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[pymethods]
impl FileDraft {
    /// The writable tensor inside the file. It starts as zeros.
    #[getter]
    fn tensor<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        if !self.is_tensor {
            return Err(PyTypeError::new_err("the draft is a bundle, not a tensor"));
        }
        let first = self.lock().as_ref().map(|draft| draft.first());
        tensor::wrap(py, first.ok_or_else(closed)?.or_raise()?).map(Bound::into_any)
    }

    /// The same for a bundle.
    #[getter]
    fn bundle<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        let members = self.lock().as_ref().map(Draft::bundle);
        bundle::wrap(py, members.ok_or_else(closed)?.or_raise()?)
    }

    /// Gives the file its name, in one step. Its views stay valid, and still write to it.
    fn commit(&self, py: Python<'_>) -> PyResult<()> {
        let draft = self.lock().take().ok_or_else(closed)?;
        py.detach(|| draft.commit()).map_err(file_error)
    }

    /// Gives it up, unless it is committed. What is at the path stays as it was.
    fn abort(&self) {
        *self.lock() = None;
    }

    fn __enter__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        if self.is_tensor {
            self.tensor(py)
        } else {
            self.bundle(py)
        }
    }

    #[pyo3(signature = (kind, _value, _traceback, /))]
    fn __exit__(
        &self,
        kind: &Bound<'_, PyAny>,
        _value: &Bound<'_, PyAny>,
        _traceback: &Bound<'_, PyAny>,
    ) -> PyResult<()> {
        let draft = self.lock().take().filter(|_| kind.is_none());
        kind.py()
            .detach(|| draft.map_or(Ok(()), Draft::commit))
            .map_err(file_error)
    }
}

/// Declares a .npy or safetensors file to fill in place. Use it in a `with` statement.
///
/// For several tensors, `shape` maps each name to a shape, or with no `dtype` to a shape and a dtype. The
/// other options are those of `save`.
#[pyfunction(signature = (
    path, shape, dtype = None, *, format = None, metadata = None, sync = true, overwrite = true
))]
fn create(
    path: AnyPath,
    shape: &Bound<'_, PyAny>,
    dtype: Option<AnyDType>,
    format: Option<&str>,
    metadata: Option<&Bound<'_, PyMapping>>,
    sync: bool,
    overwrite: bool,
) -> PyResult<FileDraft> {
    let (declared, mut options) = (
        Declared::new(shape, dtype)?,
        save::options(format, metadata, false)?,
    );
    (options.sync, options.overwrite) = (sync, overwrite);
    let members = declared.members()?;
    let draft = shape
        .py()
        .detach(|| file::create(&path.0, &members, &options))
        .map_err(file_error)?;
    Ok(FileDraft {
        open: Mutex::new(Some(draft)),
        is_tensor: declared.is_tensor,
    })
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<FileDraft>()?;
    module.add_function(wrap_pyfunction!(create, module)?)
}
