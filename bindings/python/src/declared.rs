//! The tensors of something that is filled in place, as `create` takes them.

use dlferry::DType;
use pyo3::{
    exceptions::PyTypeError,
    prelude::*,
    types::{PyMapping, PyTuple},
};

use crate::{
    args::{AnyDType, Dims},
    bulk,
};

pub struct Declared {
    members: Vec<(String, DType, Vec<i64>)>,
    /// Whether it is one tensor, which is named "", and not a bundle.
    pub is_tensor: bool,
}

impl Declared {
    /// `shape` is a shape, or maps each name to one, or with no `dtype` to a shape and a dtype.
    pub fn new(shape: &Bound<'_, PyAny>, dtype: Option<AnyDType>) -> PyResult<Self> {
        if shape.is_instance_of::<PyTuple>() || shape.cast::<PyMapping>().is_err() {
            let missing = || PyTypeError::new_err("a tensor needs a dtype");
            let (shape, dtype) = (shape.extract::<Dims>()?.0, dtype.ok_or_else(missing)?.0);
            return Ok(Self {
                members: vec![(String::new(), dtype, shape.to_vec())],
                is_tensor: true,
            });
        }
        let members = shape.cast::<PyMapping>()?.items()?.into_iter().map(|item| {
            let (name, value): (Bound<'_, PyAny>, Bound<'_, PyAny>) = item.extract()?;
            let typed = match dtype {
                Some(dtype) => value.extract().map(|shape: Dims| (shape, dtype)),
                None => value.extract(),
            };
            let advice = format!("in the member {name:?}, which needs a shape and a dtype");
            let (shape, dtype) =
                typed.inspect_err(|error| drop(error.add_note(name.py(), advice)))?;
            Ok((bulk::string(&name)?, dtype.0, shape.0.to_vec()))
        });
        Ok(Self {
            members: bulk::collect(members)?,
            is_tensor: false,
        })
    }

    pub fn members(&self) -> PyResult<Vec<(&str, DType, &[i64])>> {
        bulk::collect(
            (self.members.iter()).map(|(name, dtype, shape)| Ok((&**name, *dtype, &**shape))),
        )
    }
}
