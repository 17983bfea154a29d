//! Matching a call's arguments to a plan's inputs.

use super::signature::{Port, Signature};
use crate::{
    Needs, Scalar, Tensor,
    error::{Result, bail, error},
    heap,
};

/// An argument: a value for one input, or the leaves of a tree under their dotted paths. This is for this
/// project's bindings, and may change.
#[doc(hidden)]
#[derive(Debug)]
pub enum Given<T> {
    One(T),
    Leaves(Vec<(String, T)>),
}

impl Signature {
    /// Arguments, each with a name or else in its turn, in the order of the inputs. They end with the last that is
    /// given. This is for this project's bindings, and may change.
    #[doc(hidden)]
    pub fn arrange<T>(&self, arguments: Vec<(Option<&str>, Given<T>)>) -> Result<Vec<Option<T>>> {
        let ports = heap::collect(self.all_inputs())?;
        let (mut slots, mut next) = (heap::collect(ports.iter().map(|_| None))?, 0);
        let unnamed = arguments.iter().filter(|(name, _)| name.is_none()).count();
        for (name, given) in arguments {
            let Some(name) = name
                .or_else(|| Some(&ports.get(next)?.name))
                .map(|own| (own, name.is_some()))
            else {
                let at_most = if self.optional_inputs.is_empty() {
                    ""
                } else {
                    "at most "
                };
                bail!(
                    Invalid,
                    "{unnamed} inputs were given, but the plan takes {at_most}{}: {self}",
                    ports.len()
                );
            };
            // Names mostly come in order, so each search starts where the last one ended.
            let mut last = next;
            let mut put = |names: &[&str], value| {
                let find = |name: &&str| {
                    (last..ports.len())
                        .chain(0..last)
                        .find(|&at| ports[at].name == *name)
                };
                last = names.iter().find_map(find).ok_or_else(|| {
                    error!(Invalid, "the plan has no input {:?}: {self}", names[0])
                })?;
                match slots[last].replace(value) {
                    Some(_) => bail!(
                        Invalid,
                        "the input {:?} was given twice: {self}",
                        ports[last].name
                    ),
                    None => Ok(()),
                }
            };
            match (given, name) {
                (Given::One(value), (name, _)) => put(&[name], value)?,
                (Given::Leaves(leaves), (name, is_named)) => {
                    let root = if is_named {
                        name
                    } else {
                        name.split('.').next().unwrap_or(name)
                    };
                    for (path, value) in leaves {
                        let names = [&heap::text(format_args!("{root}.{path}"))?, path.as_str()];
                        put(&names[..if is_named { 1 } else { 2 }], value).map_err(|error| {
                            error.context("each item of a list or a map is an input")
                        })?;
                    }
                }
            }
            while !name.1 && slots.get(next).is_some_and(Option::is_some) {
                next += 1;
            }
        }
        if let Some((_, port)) = slots
            .iter()
            .zip(&self.inputs)
            .find(|(slot, _)| slot.is_none())
        {
            bail!(Invalid, "the input {:?} is missing: {self}", port.name);
        }
        slots.truncate(
            slots
                .iter()
                .rposition(Option::is_some)
                .map_or(0, |last| last + 1),
        );
        Ok(slots)
    }

    /// A number as the input at `index`: it has that dtype, and an extent of 1 on each axis. This is for this
    /// project's bindings, and may change.
    #[doc(hidden)]
    pub fn number(&self, index: usize, number: Scalar) -> Result<Tensor> {
        let port = self
            .all_inputs()
            .nth(index)
            .ok_or_else(|| error!(Invalid, "the plan has no input {index}"))?;
        port.number(number)
    }
}

impl Port {
    fn number(&self, number: Scalar) -> Result<Tensor> {
        let shape = &heap::filled(1, self.shape.as_ref().map_or(0, Vec::len))?;
        let (wide, whole) = match number {
            Scalar::Bool(value) => (Tensor::from_vec(vec![value], shape)?, Some(value.into())),
            Scalar::Int(value) => (Tensor::from_vec(vec![value], shape)?, Some(value.into())),
            Scalar::UInt(value) => (Tensor::from_vec(vec![value], shape)?, Some(value.into())),
            Scalar::Float(value) => (
                Tensor::from_vec(vec![value], shape)?,
                (value.fract() == 0.0).then_some(value as i128),
            ),
            Scalar::Complex(real, imaginary) => {
                (Tensor::from_vec(vec![[real, imaginary]], shape)?, None)
            }
        };
        let made = wide.require(Needs::NONE, self.dtype)?;
        let kept: i128 = match made.item(&heap::filled(0, shape.len())?)? {
            Scalar::Bool(value) => value.into(),
            Scalar::Int(value) => value.into(),
            Scalar::UInt(value) => value.into(),
            _ => return Ok(made),
        };
        if whole != Some(kept) {
            bail!(
                Invalid,
                "the number {} does not fit the input {self}",
                wide.reshape(&[])?
            );
        }
        Ok(made)
    }
}
