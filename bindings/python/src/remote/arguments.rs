//! A Python call's arguments, as the inputs of a plan.

use dlferry::{
    ErrorKind, Scalar, Tensor, Tree,
    heap::{self, Grow},
    remote::{Given, Signature},
};
use pyo3::{
    exceptions::{PyRecursionError, PyTypeError},
    prelude::*,
    types::{PyBool, PyDict, PyFloat, PyInt, PyList, PyMapping, PyTuple},
};

use crate::{
    bulk,
    error::{OrRaise, blamed, exception},
    tensor,
};

type Object<'py> = Bound<'py, PyAny>;

/// The keys and values of a dict, a list or a tuple. Anything else is a leaf.
fn children<'py>(object: &Object<'py>) -> PyResult<Option<Vec<(String, Object<'py>)>>> {
    if object.is_instance_of::<PyList>() || object.is_instance_of::<PyTuple>() {
        let items = object.try_iter()?.enumerate();
        return bulk::collect(items.map(|(at, item)| Ok((at.to_string(), item?)))).map(Some);
    }
    let Ok(mapping) = object.cast::<PyMapping>() else {
        return Ok(None);
    };
    let pair = |pair: Object<'py>| {
        let (key, value): (Object<'py>, _) = pair.extract()?;
        Ok((bulk::string(key.str()?.as_any())?, value))
    };
    bulk::collect(mapping.items()?.iter().map(pair)).map(Some)
}

fn given(object: Object<'_>, depth: usize) -> PyResult<Given<Object<'_>>> {
    let (Some(children), mut leaves) = (children(&object)?, Vec::new()) else {
        return Ok(Given::One(object));
    };
    if depth == Tree::MAX_DEPTH {
        return Err(PyRecursionError::new_err(format!(
            "an argument has more than {depth} levels"
        )));
    }
    for (key, child) in children {
        match given(child, depth + 1)? {
            Given::One(leaf) => leaves.grow(1).or_raise()?.push((key, leaf)),
            Given::Leaves(inner) => {
                for (path, leaf) in inner {
                    leaves
                        .grow(1)
                        .or_raise()?
                        .push((heap::text(format_args!("{key}.{path}")).or_raise()?, leaf));
                }
            }
        }
    }
    Ok(Given::Leaves(leaves))
}

/// Arguments, given by position or by name, in the order of the plan's inputs. They end with the last that is
/// given, and an optional one that is left out before it is `None`.
pub fn arrange<'py>(
    signature: &Signature,
    positional: &Bound<'py, PyTuple>,
    named: Option<&Bound<'py, PyDict>>,
) -> PyResult<Vec<Option<Object<'py>>>> {
    let named = bulk::collect(
        named
            .into_iter()
            .flatten()
            .map(|(name, value)| Ok((bulk::string(&name)?, value))),
    )?;
    let all = (positional.iter().map(|value| (None, value))).chain(
        named
            .iter()
            .map(|(name, value)| (Some(name.as_str()), value.clone())),
    );
    let all = bulk::collect(all.map(|(name, value)| Ok((name, given(value, 0)?))))?;
    signature.arrange(all).map_err(|error| match error.kind() {
        ErrorKind::Invalid => match bulk::str(positional.py(), error.message()) {
            Ok(message) => PyTypeError::new_err(message.unbind()),
            Err(error) => error,
        },
        _ => exception(error),
    })
}

/// A number or a tensor, for the input at `index`.
pub fn tensor_of(signature: &Signature, index: usize, object: &Object<'_>) -> PyResult<Tensor> {
    let number = if object.is_instance_of::<PyBool>() {
        Scalar::Bool(object.extract()?)
    } else if object.is_instance_of::<PyInt>() {
        object
            .extract()
            .map(Scalar::Int)
            .or_else(|_| object.extract().map(Scalar::UInt))?
    } else if object.is_exact_instance_of::<PyFloat>() {
        Scalar::Float(object.extract()?)
    } else {
        return tensor::elements_of(object)
            .map_err(|error| blamed(object.py(), error, format_args!("inputs[{index}]")));
    };
    signature.number(index, number).or_raise()
}
