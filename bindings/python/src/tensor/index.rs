//! NumPy's basic indexing: integers, slices, `None` and `...`.

use dlferry::{ErrorKind, Index, Tensor};
use pyo3::{
    exceptions::{PyIndexError, PyTypeError},
    ffi,
    prelude::*,
    types::{PyBool, PyEllipsis, PyInt, PySlice, PyTuple},
};

use super::{class::PyTensor, values};
use crate::{
    args::is_integer,
    bulk,
    error::{exception, type_name},
};

pub fn entry(object: &Bound<'_, PyAny>) -> PyResult<Index> {
    let py = object.py();
    if object.is_exact_instance_of::<PySlice>() {
        let (mut start, mut stop, mut step) = (0, 0, 0);
        // SAFETY: it is a slice. Python clamps each number, and fills in those left out.
        if unsafe { ffi::PySlice_Unpack(object.as_ptr(), &mut start, &mut stop, &mut step) } < 0 {
            return Err(PyErr::fetch(py));
        }
        Ok(Index::Slice {
            start: Some(start as i64),
            stop: Some(stop as i64),
            step: step as i64,
        })
    } else if object.is_none() {
        Ok(Index::NewAxis)
    } else if object.is(PyEllipsis::get(py)) {
        Ok(Index::Ellipsis)
    } else if is_integer(object) && !is_mask_or_list(object)? {
        // SAFETY: the object is alive, and so is the class of the exception for a huge number.
        match unsafe { ffi::PyNumber_AsSsize_t(object.as_ptr(), ffi::PyExc_IndexError) } {
            -1 if PyErr::occurred(py) => Err(PyErr::fetch(py)),
            position => Ok(Index::At(position as i64)),
        }
    } else if let Ok(ours) = object.cast_exact::<PyTensor>()
        && ours.get().tensor.ndim() == 0
    {
        // With `__index__`, `bytearray(tensor)` would take it for a length.
        entry(&values::item(py, &ours.get().tensor)?)
    } else {
        Err(PyTypeError::new_err(format!(
            "an index is an integer, a slice, None or ..., not {}; a list or a mask can only be read, as a copy",
            type_name(object)
        )))
    }
}

/// Booleans and PyTorch's tensors of one element pass for integers, but index in another way.
fn is_mask_or_list(object: &Bound<'_, PyAny>) -> PyResult<bool> {
    if object.is_instance_of::<PyInt>() {
        return Ok(object.is_exact_instance_of::<PyBool>());
    }
    let ndim = object.getattr_opt("ndim")?;
    let dtype = object.getattr_opt("dtype")?;
    Ok(ndim.map_or(Ok(false), |ndim| ndim.is_truthy())?
        || dtype.is_some_and(|dtype| dtype.to_string().ends_with("bool")))
}

/// What is written between brackets.
pub fn entries(key: &Bound<'_, PyAny>) -> PyResult<Vec<Index>> {
    match key.cast::<PyTuple>() {
        Ok(keys) => bulk::collect(keys.iter_borrowed().map(|key| entry(&key))),
        Err(_) => Ok(vec![entry(key)?]),
    }
}

/// The view `tensor[key]`.
pub fn view(tensor: &Tensor, key: &Bound<'_, PyAny>) -> PyResult<Tensor> {
    match key.cast::<PyTuple>() {
        Ok(_) => apply(tensor, &entries(key)?),
        Err(_) => apply(tensor, &[entry(key)?]),
    }
}

/// The view that the entries choose.
pub fn apply(tensor: &Tensor, entries: &[Index]) -> PyResult<Tensor> {
    tensor.index(entries).map_err(|error| match error.kind() {
        ErrorKind::Invalid | ErrorKind::Limit => PyIndexError::new_err(error.to_string()),
        _ => exception(error),
    })
}
