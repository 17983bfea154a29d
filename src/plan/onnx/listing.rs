//! A model as text, for someone who is to decide whether it may run. It has every operator, with all that it takes.

use std::fmt::Display;

use super::{
    inline::opsets,
    model::Model,
    schema::{attribute, function, graph, model, node, sparse, tensor, value},
    tensors,
    wire::{Payload::*, each, fields, floats, integers, last},
};
use crate::{error::Result, heap};

/// A tensor with more elements is only described.
const MOST_SHOWN: i64 = 16;

struct Listing<'a> {
    model: &'a Model,
    text: String,
}

/// A name that cannot pass for anything else on its line.
fn shown(name: &[u8]) -> Result<String> {
    heap::need(3 * name.len())?;
    let name = String::from_utf8_lossy(name);
    match !name.is_empty()
        && name
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "_./:%@-".contains(c))
    {
        true => Ok(name.into_owned()),
        false => heap::text(format_args!("{name:?}")),
    }
}

fn joined(items: impl Iterator<Item = Result<impl Display>>) -> Result<String> {
    let mut text = String::new();
    for (at, item) in items.enumerate() {
        heap::print(
            &mut text,
            format_args!("{}{}", if at == 0 { "" } else { ", " }, item?),
        )?;
    }
    Ok(text)
}

fn names(message: &[u8], number: u64) -> Result<String> {
    joined(each(message, number).map(|name| shown(name?)))
}

pub fn of(source: &Model) -> Result<String> {
    let (mut listing, bytes) = (
        Listing {
            model: source,
            text: String::new(),
        },
        source.bytes().bytes(),
    );
    listing.line(0, source.signature())?;
    listing.line(0, format_args!("sha256 {}", source.sha256()))?;
    for (domain, version) in opsets(bytes)? {
        let domain = shown(if domain.is_empty() {
            b"ai.onnx"
        } else {
            domain.as_bytes()
        })?;
        listing.line(0, format_args!("operators {domain} {version}"))?;
    }
    for port in &source.signature().optional_inputs {
        listing.line(0, format_args!("optional input {port}"))?;
    }
    each(bytes, model::GRAPH).try_for_each(|piece| listing.graph(piece?, 0))?;
    for message in each(bytes, model::FUNCTIONS) {
        let message = message?;
        let [domain, name] =
            [function::DOMAIN, function::NAME].map(|number| shown(last(message, number)?));
        let (inputs, outputs) = (
            names(message, function::INPUT)?,
            names(message, function::OUTPUT)?,
        );
        listing.line(
            0,
            format_args!("function {}.{}({inputs}) -> ({outputs})", domain?, name?),
        )?;
        each(message, function::ATTRIBUTE_PROTO)
            .try_for_each(|default| listing.attribute(default?, 1))?;
        each(message, function::NODE).try_for_each(|node| listing.node(node?, 1))?;
    }
    Ok(listing.text)
}

impl Listing<'_> {
    fn line(&mut self, depth: usize, text: impl Display) -> Result<()> {
        heap::print(&mut self.text, format_args!("{:1$}{text}\n", "", 2 * depth))
    }

    fn tensor(&self, message: &[u8]) -> Result<String> {
        let Ok((dtype, shape)) = tensors::describe(message) else {
            return Ok("strings, or an unknown type".into());
        };
        let is_small = shape
            .iter()
            .fold(1, |count: i64, &extent| count.saturating_mul(extent))
            <= MOST_SHOWN;
        let values = is_small.then(|| tensors::decode(message, self.model.bytes())?.reshape(&[-1]));
        let values = values
            .and_then(Result::ok)
            .map(|values| format!(" {values}").replace('\n', ""));
        Ok(format!("{dtype}{shape:?}{}", values.unwrap_or_default()))
    }

    fn graph(&mut self, message: &[u8], depth: usize) -> Result<()> {
        for field in fields(message) {
            let (kind, state) = match field? {
                (graph::INITIALIZER, Bytes(state)) => ("state", state),
                (graph::SPARSE_INITIALIZER, Bytes(state)) => {
                    ("sparse state", last(state, sparse::VALUES)?)
                }
                _ => continue,
            };
            self.line(
                depth,
                format_args!(
                    "{kind} {}: {}",
                    shown(last(state, tensor::NAME)?)?,
                    self.tensor(state)?
                ),
            )?;
        }
        each(message, graph::NODE).try_for_each(|node| self.node(node?, depth))
    }

    fn node(&mut self, message: &[u8], depth: usize) -> Result<()> {
        let (inputs, outputs) = (names(message, node::INPUT)?, names(message, node::OUTPUT)?);
        let domain = match last(message, node::DOMAIN)? {
            [] => String::new(),
            domain => shown(domain)? + ".",
        };
        self.line(
            depth,
            format_args!(
                "{outputs} = {domain}{}({inputs})",
                shown(last(message, node::OP_TYPE)?)?
            ),
        )?;
        each(message, node::ATTRIBUTE).try_for_each(|entry| self.attribute(entry?, depth + 1))
    }

    fn attribute(&mut self, message: &[u8], depth: usize) -> Result<()> {
        use attribute::*;
        let both = |one, many| each(message, one).chain(each(message, many));
        let whole = integers(message, INT)
            .chain(integers(message, INTS))
            .map(|number| Ok(number?.cast_signed().to_string()));
        let real = floats(message, FLOAT)
            .chain(floats(message, FLOATS))
            .flatten()
            .flat_map(|piece| piece.as_chunks().0);
        let ports = |message, number| {
            joined(each(message, number).map(|info| shown(last(info?, value::NAME)?)))
        };
        let values = whole
            .chain(real.map(|&bytes| Ok(format!("{:?}", f32::from_le_bytes(bytes)))))
            .chain(both(STRING, STRINGS).map(|text| shown(text?)))
            .chain(both(TENSOR, TENSORS).map(|tensor| self.tensor(tensor?)))
            .chain(both(SPARSE_TENSOR, SPARSE_TENSORS).map(|_| Ok("a sparse tensor".into())))
            .chain(
                each(message, REFERENCE)
                    .map(|name| Ok(format!("the function's {}", shown(name?)?))),
            )
            .chain(both(GRAPH, GRAPHS).flatten().map(|inner| {
                Ok(format!(
                    "({}) -> ({})",
                    ports(inner, graph::INPUT)?,
                    ports(inner, graph::OUTPUT)?
                ))
            }));
        let values = joined(values)?;
        self.line(
            depth,
            format_args!("{}: {values}", shown(last(message, NAME)?)?),
        )?;
        both(GRAPH, GRAPHS).try_for_each(|inner| self.graph(inner?, depth + 1))
    }
}
