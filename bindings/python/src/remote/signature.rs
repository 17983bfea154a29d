//! What a plan takes and gives, and matching a Python call's arguments to it.

use dlferry::remote::{Dim, Port, Signature};
use pyo3::{
    IntoPyObjectExt,
    exceptions::PyTypeError,
    prelude::*,
    types::{PyDict, PyTuple},
};

use crate::dtype::PyDType;

/// An input or an output of a plan.
#[pyclass(name = "Port", module = "dlferry.remote", frozen, eq)]
#[derive(PartialEq)]
pub struct PyPort(Port);

#[pymethods]
impl PyPort {
    #[getter]
    fn name(&self) -> &str {
        &self.0.name
    }

    /// The element type, if the plan declares it.
    #[getter]
    fn dtype(&self) -> Option<PyDType> {
        self.0.dtype.map(PyDType)
    }

    /// The axes, if the plan declares them. A dynamic one is its name, or None.
    #[getter]
    fn shape<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyTuple>>> {
        let Some(dims) = &self.0.shape else {
            return Ok(None);
        };
        let dims = dims.iter().map(|dim| match dim {
            Dim::Fixed(extent) => extent.into_py_any(py),
            Dim::Named(name) => name.into_py_any(py),
            _ => Ok(py.None()),
        });
        PyTuple::new(py, dims.collect::<PyResult<Vec<_>>>()?).map(Some)
    }

    fn __str__(&self) -> String {
        self.0.to_string()
    }

    fn __repr__(&self) -> String {
        format!("<Port {}>", self.0)
    }
}

/// A plan's name, inputs and outputs. It prints as `name(x: float32[batch, 3]) -> (y: ...)`.
#[pyclass(name = "Signature", module = "dlferry.remote", frozen, eq)]
#[derive(PartialEq)]
pub struct PySignature(pub Signature);

#[pymethods]
impl PySignature {
    #[getter]
    fn name(&self) -> &str {
        &self.0.name
    }

    #[getter]
    fn inputs<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(py, self.0.inputs.iter().cloned().map(PyPort))
    }

    #[getter]
    fn outputs<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(py, self.0.outputs.iter().cloned().map(PyPort))
    }

    fn __str__(&self) -> String {
        self.0.to_string()
    }

    fn __repr__(&self) -> String {
        format!("<Signature {}>", self.0)
    }
}

/// A call's arguments, given by position or by name, in the order of the plan's inputs.
pub fn arrange<'py>(
    signature: &Signature,
    positional: &Bound<'py, PyTuple>,
    named: Option<&Bound<'py, PyDict>>,
) -> PyResult<Vec<Bound<'py, PyAny>>> {
    let refuse = |cause: String| PyTypeError::new_err(format!("{cause}: {signature}"));
    let (given, wanted) = (positional.len(), signature.inputs.len());
    if given > wanted {
        return Err(refuse(format!(
            "{given} inputs were given, but the plan takes {wanted}"
        )));
    }
    let mut slots: Vec<_> = positional.iter().map(Some).collect();
    slots.resize(wanted, None);
    for (name, value) in named.into_iter().flatten() {
        let name: String = name.extract()?;
        let index = signature.inputs.iter().position(|port| port.name == name);
        let index = index.ok_or_else(|| refuse(format!("the plan has no input {name:?}")))?;
        if slots[index].replace(value).is_some() {
            return Err(refuse(format!("the input {name:?} was given twice")));
        }
    }
    let filled = slots
        .into_iter()
        .zip(&signature.inputs)
        .map(|(slot, port)| {
            slot.ok_or_else(|| refuse(format!("the input {:?} is missing", port.name)))
        });
    filled.collect()
}
