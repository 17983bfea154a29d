//! Indexing with a list, an array or a mask, which copies. The result is NumPy's, for a key that has one
//! of those among any basic entries.

use dlferry::{DType, ErrorKind, Index, Needs, Tensor, heap::Grow};
use pyo3::{
    exceptions::{PyIndexError, PyTypeError},
    prelude::*,
    types::{PyBool, PyList, PyRange, PyTuple},
};

use super::{index, scaled, values};
use crate::{bulk, error::OrRaise, gil};

const ALL: Index = Index::Slice {
    start: None,
    stop: None,
    step: 1,
};

fn is_list(entry: &Bound<'_, PyAny>) -> PyResult<bool> {
    Ok(entry.is_instance_of::<PyList>()
        || entry.is_instance_of::<PyTuple>()
        || entry.is_instance_of::<PyRange>()
        || (entry.getattr_opt("ndim")?).map_or(Ok(false), |ndim| ndim.is_truthy())?)
}

/// The integers or the booleans that an entry holds.
fn elements(entry: &Bound<'_, PyAny>) -> PyResult<Tensor> {
    let is_bool = |item: Bound<'_, PyAny>| item.is_instance_of::<PyBool>();
    match entry.cast::<PyList>() {
        Ok(list) if !list.is_empty() && list.iter().all(is_bool) => {
            let mask = bulk::collect(list.iter().map(|item| item.is_truthy()))?;
            Tensor::from_vec(mask, &[list.len() as i64]).or_raise()
        }
        _ => values::listed::<i64>(entry),
    }
}

/// The row-major positions at which a mask is true.
fn positions(mask: &Tensor) -> dlferry::Result<Tensor> {
    let mut found = Vec::new();
    for (position, chosen) in (0i64..).zip(mask.to_vec::<bool>()?) {
        if chosen {
            found.grow(1)?.push(position);
        }
    }
    let shape = [found.len() as i64];
    Tensor::from_vec(found, &shape)
}

/// A view in which the `count` axes from `start` on have moved to `to`.
fn moved(tensor: &Tensor, start: usize, count: usize, to: usize) -> PyResult<Tensor> {
    let mut axes: Vec<_> = (0..tensor.ndim() as i32).collect();
    match to < start {
        true => axes[to..start + count].rotate_right(count),
        false => axes[start..to + count].rotate_left(count),
    }
    tensor.permute(&axes).or_raise()
}

/// `tensor` with its first axes, which have the mask's shape, as one.
fn flattened(py: Python<'_>, tensor: &Tensor, mask: &Tensor) -> PyResult<Tensor> {
    let (masked, rest) = tensor.shape().split_at(mask.ndim());
    if masked != mask.shape() {
        return Err(PyIndexError::new_err(format!(
            "the mask has shape {:?}, and the axes that it indexes have {masked:?}",
            mask.shape()
        )));
    }
    let shape = [&[mask.numel()], rest].concat();
    match tensor.reshape(&shape) {
        Err(error) if error.kind() == ErrorKind::NeedsCopy => {
            gil::require(py, tensor, Needs::COPY, None).and_then(|all| all.reshape(&shape))
        }
        view => view,
    }
    .or_raise()
}

/// The copy `tensor[key]`, if the key has a list, an array or a mask.
#[cold]
pub fn copy(tensor: &Tensor, key: &Bound<'_, PyAny>) -> PyResult<Option<Tensor>> {
    let py = key.py();
    let keys = match key.cast::<PyTuple>() {
        Ok(keys) => bulk::collect(keys.iter().map(Ok))?,
        Err(_) => vec![key.clone()],
    };
    let lists = bulk::collect(keys.iter().map(is_list))?;
    let Some(at) = lists.iter().position(|&list| list) else {
        return Ok(None);
    };
    if lists[at + 1..].contains(&true) {
        return Err(PyTypeError::new_err(
            "an index can have only one list, array or mask; for more, index tensor.to_numpy()",
        ));
    }
    let chosen = elements(&keys[at])?;
    let is_mask = chosen.dtype() == DType::BOOL;
    let width = if is_mask { chosen.ndim() } else { 1 };
    let before = bulk::collect(keys[..at].iter().map(index::entry))?;
    let after = bulk::collect(keys[at + 1..].iter().map(index::entry))?;
    let view = index::apply(tensor, &[&before, &vec![ALL; width], &after[..]].concat())?;

    let is_integer = |entry: &Index| matches!(entry, Index::At(_));
    let axes = |entries: &[Index]| entries.iter().filter(|entry| !is_integer(entry)).count();
    let axis = match before.iter().any(|entry| matches!(entry, Index::Ellipsis)) {
        true => view.ndim() - width - axes(&after),
        false => axes(&before),
    };
    let rows = moved(&view, axis, width, 0)?;
    let (rows, indices) = match is_mask {
        true => (
            flattened(py, &rows, &chosen)?,
            gil::detach_if_long(py, chosen.nbytes(), || positions(&chosen)).or_raise()?,
        ),
        false => (rows, chosen),
    };
    let result = scaled::rows(py, &rows, &indices)?;
    // NumPy leaves the new axes in front if an integer is in the key, and is not beside the list.
    let is_apart = (before.iter().rev().skip_while(|entry| is_integer(entry)))
        .chain(after.iter().skip_while(|entry| is_integer(entry)))
        .any(is_integer);
    moved(&result, 0, indices.ndim(), if is_apart { 0 } else { axis }).map(Some)
}
