//! `dlferry.DType`, and reading the element types of other libraries.

use dlferry::DType;
use pyo3::{
    exceptions::PyTypeError,
    intern,
    prelude::*,
    types::{PyString, PyType},
};

use crate::error::{OrRaise, type_name};

/// An element type. It equals its name, and the same type in NumPy, PyTorch, JAX or TensorFlow.
#[pyclass(name = "DType", module = "dlferry", frozen)]
pub struct PyDType(pub DType);

/// Reads a name, a `(code, bits, lanes)` tuple, or any library's dtype. It imports nothing.
pub fn parse(object: &Bound<'_, PyAny>) -> PyResult<DType> {
    let py = object.py();
    if let Ok(name) = object.cast::<PyString>() {
        return name.to_str()?.parse().or_raise();
    }
    if let Ok(ours) = object.cast::<PyDType>() {
        return Ok(ours.get().0);
    }
    if let Ok((code, bits, lanes)) = object.extract() {
        return Ok(DType::new(code, bits, lanes));
    }
    let name = if let Ok(class) = object.cast::<PyType>() {
        match class.name()?.to_str()? {
            "int" => return Ok(DType::INT64),
            "float" => return Ok(DType::FLOAT64),
            "complex" => return Ok(DType::COMPLEX128),
            name => name.to_owned(),
        }
    } else if let Some(native) = object.getattr_opt(intern!(py, "isnative"))?
        && !native.is_truthy()?
    {
        return Err(PyTypeError::new_err(format!(
            "dtype {object} is big-endian; tensors are little-endian"
        )));
    } else if let Some(name) = object.getattr_opt(intern!(py, "name"))? {
        name.to_string()
    } else if object.get_type().name()? == "dtype" {
        object.to_string()
    } else {
        return Err(PyTypeError::new_err(format!(
            "expected a dtype or its name, not {}",
            type_name(object)
        )));
    };
    name.parse()
        .map_err(|_| PyTypeError::new_err(format!("DLPack has no element type for {name}")))
}

#[pymethods]
impl PyDType {
    #[new]
    #[pyo3(signature = (dtype, /))]
    fn new(dtype: &Bound<'_, PyAny>) -> PyResult<Self> {
        parse(dtype).map(Self)
    }

    /// The name, such as "float32".
    #[getter]
    fn name(&self) -> String {
        self.0.to_string()
    }

    /// DLPack's type code.
    #[getter]
    fn code(&self) -> u8 {
        self.0.code()
    }

    /// The bits of one lane.
    #[getter]
    fn bits(&self) -> u8 {
        self.0.bits()
    }

    /// The lanes of one element: 1, unless it is a vector type.
    #[getter]
    fn lanes(&self) -> u16 {
        self.0.lanes()
    }

    /// The bytes of one element, rounded up.
    #[getter]
    fn itemsize(&self) -> usize {
        self.0.size()
    }

    /// Lets NumPy take this wherever it takes a dtype.
    #[getter]
    fn __numpy_dtype__<'py>(this: &Bound<'py, Self>) -> PyResult<Bound<'py, PyAny>> {
        let frameworks = this.py().import("dlferry._frameworks")?;
        frameworks.call_method1("numpy_dtype", (this,))
    }

    fn __str__(&self) -> String {
        self.name()
    }

    fn __repr__(&self) -> String {
        match self.0.name() {
            Some(name) => format!("dlferry.DType('{name}')"),
            None => format!("dlferry.DType({:?})", self.__getnewargs__().0),
        }
    }

    fn __eq__(&self, other: &Bound<'_, PyAny>) -> bool {
        parse(other).is_ok_and(|other| other == self.0)
    }

    fn __hash__(&self, py: Python<'_>) -> PyResult<isize> {
        PyString::new(py, &self.name()).hash()
    }

    fn __getnewargs__(&self) -> ((u8, u8, u16),) {
        ((self.code(), self.bits(), self.lanes()),)
    }
}
