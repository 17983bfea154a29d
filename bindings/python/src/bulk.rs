//! Values whose size depends on the input, on their way between Python and Rust.
//!
//! PyO3's own conversions abort or panic when an allocation fails. These raise `MemoryError`. The margin
//! that the core's heap keeps is no help in a free-threaded Python, whose objects have a heap of their own.

use dlferry::{
    Scalar,
    heap::{self, Grow},
};
use pyo3::{
    ffi,
    prelude::*,
    types::{IntoPyDict, PyBytes, PyDict, PyList, PyMapping, PyString, PyTuple},
};

use crate::error::OrRaise;

/// The items, or the first error among them.
pub fn collect<T>(items: impl IntoIterator<Item = PyResult<T>>) -> PyResult<Vec<T>> {
    let mut all = Vec::new();
    for item in items {
        all.grow(1).or_raise()?.push(item?);
    }
    Ok(all)
}

/// A copy of a `str`.
pub fn string(text: &Bound<'_, PyAny>) -> PyResult<String> {
    heap::string(text.extract()?).or_raise()
}

/// A mapping as the text of a JSON object.
pub fn json(mapping: &Bound<'_, PyMapping>) -> PyResult<String> {
    let (py, plain) = (mapping.py(), PyDict::new(mapping.py()));
    plain.update(mapping)?;
    let strict = [("allow_nan", false), ("ensure_ascii", false)].into_py_dict(py)?;
    string(
        &py.import("json")?
            .call_method("dumps", (plain,), Some(&strict))?,
    )
}

/// A new `str`.
pub fn str<'py>(py: Python<'py>, text: &str) -> PyResult<Bound<'py, PyString>> {
    PyString::from_bytes(py, text.as_bytes())
}

/// A new number, if Python has one for the value.
pub fn number(py: Python<'_>, scalar: Scalar) -> Option<PyResult<Bound<'_, PyAny>>> {
    // SAFETY: the GIL is held, and each call gives a new reference or an error.
    unsafe {
        let number = match scalar {
            Scalar::Bool(value) => ffi::PyBool_FromLong(value.into()),
            Scalar::Int(value) => ffi::PyLong_FromLongLong(value),
            Scalar::UInt(value) => ffi::PyLong_FromUnsignedLongLong(value),
            Scalar::Float(value) => ffi::PyFloat_FromDouble(value),
            Scalar::Complex(real, imag) => ffi::PyComplex_FromDoubles(real, imag),
            _ => return None,
        };
        Some(Bound::from_owned_ptr_or_err(py, number))
    }
}

/// A new `bytes`.
pub fn bytes<'py>(py: Python<'py>, bytes: &[u8]) -> PyResult<Bound<'py, PyBytes>> {
    // SAFETY: the bytes are only read, and the result is a new `bytes` or an error.
    unsafe {
        let copy = ffi::PyBytes_FromStringAndSize(bytes.as_ptr().cast(), bytes.len() as isize);
        Ok(Bound::from_owned_ptr_or_err(py, copy)?.cast_into_unchecked())
    }
}

/// A new list, or the first error among its items. Each item may make a few small objects.
pub fn list<'py>(
    py: Python<'py>,
    items: impl IntoIterator<Item = PyResult<impl IntoPyObject<'py>>>,
) -> PyResult<Bound<'py, PyList>> {
    let list = py.get_type::<PyList>().call0()?.cast_into::<PyList>()?;
    for item in items {
        list.append(item?)?;
        heap::need(heap::ITEM).or_raise()?;
    }
    Ok(list)
}

/// As [`list`], for a tuple.
pub fn tuple<'py>(
    py: Python<'py>,
    items: impl IntoIterator<Item = PyResult<impl IntoPyObject<'py>>>,
) -> PyResult<Bound<'py, PyTuple>> {
    list(py, items)?.as_sequence().to_tuple()
}
