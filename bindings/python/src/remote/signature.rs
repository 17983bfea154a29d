//! What a plan takes and gives.

use std::fmt::Display;

use dlferry::{
    heap,
    remote::{Dim, Port, Signature},
};
use pyo3::{
    IntoPyObjectExt,
    prelude::*,
    types::{PyString, PyTuple},
};

use super::convert::printed;
use crate::{bulk, dtype::PyDType, error::OrRaise};

/// An input or an output of a plan.
#[pyclass(name = "Port", module = "dlferry.remote", frozen, eq)]
#[derive(PartialEq)]
pub struct PyPort(Port);

#[pymethods]
impl PyPort {
    #[getter]
    fn name<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyString>> {
        bulk::str(py, &self.0.name)
    }

    /// The element type, if the plan declares it.
    #[getter]
    fn dtype(&self) -> Option<PyDType> {
        self.0.dtype.map(PyDType)
    }

    /// The axes, if the plan declares them. A dynamic one is its name, or None.
    #[getter]
    fn shape<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyTuple>>> {
        self.0.shape.as_ref().map(|dims| axes(py, dims)).transpose()
    }

    fn __str__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyString>> {
        printed(py, &self.0)
    }

    fn __repr__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyString>> {
        printed(py, format_args!("<Port {}>", self.0))
    }
}

/// A plan's name, inputs and outputs. It prints as `name(x: float32[batch, 3]) -> (y: ...)`.
#[pyclass(name = "Signature", module = "dlferry.remote", frozen, eq)]
#[derive(PartialEq)]
pub struct PySignature(Signature);

impl PySignature {
    pub fn new(signature: &Signature) -> PyResult<Self> {
        cloned(signature).map(Self)
    }
}

/// A copy of a port or a signature, whose names may have any length.
fn cloned<T: Clone + Display>(value: &T) -> PyResult<T> {
    // A port with no name prints as two bytes, and is the worst case.
    let printed = heap::text(value).or_raise()?.len();
    heap::need(printed * size_of::<Port>()).or_raise()?;
    Ok(value.clone())
}

#[pymethods]
impl PySignature {
    #[getter]
    fn name<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyString>> {
        bulk::str(py, &self.0.name)
    }

    #[getter]
    fn inputs<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        bulk::tuple(
            py,
            self.0.inputs.iter().map(|port| cloned(port).map(PyPort)),
        )
    }

    /// The state that a call may override, after the other inputs or by name.
    #[getter]
    fn optional_inputs<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        let ports = self.0.optional_inputs.iter();
        bulk::tuple(py, ports.map(|port| cloned(port).map(PyPort)))
    }

    #[getter]
    fn outputs<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        bulk::tuple(
            py,
            self.0.outputs.iter().map(|port| cloned(port).map(PyPort)),
        )
    }

    fn __str__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyString>> {
        printed(py, &self.0)
    }

    fn __repr__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyString>> {
        printed(py, format_args!("<Signature {}>", self.0))
    }
}

/// A dynamic axis is its name, or None.
pub fn axes<'py>(py: Python<'py>, dims: &[Dim]) -> PyResult<Bound<'py, PyTuple>> {
    let dims = dims.iter().map(|dim| match dim {
        Dim::Fixed(extent) => extent.into_py_any(py),
        Dim::Named(name) => bulk::str(py, name)?.into_py_any(py),
        _ => Ok(py.None()),
    });
    PyTuple::new(py, dims.collect::<PyResult<Vec<_>>>()?)
}
