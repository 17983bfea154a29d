//! Operators and their attributes, as messages.

use super::{
    schema::{attribute, node},
    tensors,
    wire::{self, Message, Payload::Bytes, each, last},
};
use crate::{Tensor, error::Result, heap, plan::name};

/// The value of an operator's attribute.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub enum Attribute<'a> {
    /// An integer, which is also how ONNX gives a boolean or an element type.
    Int(i64),
    /// A float.
    Float(f32),
    /// A string.
    Text(&'a str),
    /// A tensor, which is copied.
    Tensor(&'a Tensor),
    /// A list of integers.
    Ints(&'a [i64]),
    /// A list of floats.
    Floats(&'a [f32]),
    /// A list of strings.
    Texts(&'a [&'a str]),
}

pub fn encode(name: &str, value: Attribute<'_>) -> Result<Message> {
    use attribute::{FLOAT, FLOATS, INT, INTS, STRING, STRINGS, TENSOR};
    name::check(name, "an attribute's name")?;
    let mut message = Message::of(attribute::NAME, name)?;
    let to = &mut message;
    let (to, kind) = match value {
        Attribute::Float(x) => (to.float(FLOAT, x), 1),
        Attribute::Int(x) => (to.integer(INT, x), 2),
        Attribute::Text(x) => (to.bytes(STRING, x), 3),
        Attribute::Tensor(x) => (to.bytes(TENSOR, tensors::encode(name, x)?), 4),
        Attribute::Floats(list) => (list.iter().try_fold(to, |to, &x| to.float(FLOATS, x)), 6),
        Attribute::Ints(list) => (list.iter().try_fold(to, |to, &x| to.integer(INTS, x)), 7),
        Attribute::Texts(list) => (list.iter().try_fold(to, |to, x| to.bytes(STRINGS, x)), 8),
    };
    // The kinds are those of `AttributeProto.AttributeType`.
    to?.integer(attribute::TYPE, kind)?;
    Ok(message)
}

/// A node of the standard domain.
pub fn operator(
    kind: &str,
    inputs: &[&[u8]],
    output: &[u8],
    attributes: &[(&str, Attribute<'_>)],
) -> Result<Message> {
    let mut message = Message::of(node::OP_TYPE, kind)?;
    inputs.iter().try_fold(&mut message, |message, input| {
        message.bytes(node::INPUT, input)
    })?;
    for &(name, value) in attributes {
        message.bytes(node::ATTRIBUTE, encode(name, value)?)?;
    }
    message.bytes(node::OUTPUT, output)?;
    Ok(message)
}

/// A node's kind, if it is of the standard domain.
pub fn standard_kind(message: &[u8]) -> Result<Option<&[u8]>> {
    let is_standard = matches!(last(message, node::DOMAIN)?, b"" | b"ai.onnx");
    is_standard
        .then(|| last(message, node::OP_TYPE))
        .transpose()
}

/// A node's attribute.
pub fn named<'a>(message: &'a [u8], name: &str) -> Option<&'a [u8]> {
    each(message, node::ATTRIBUTE)
        .flatten()
        .filter(|entry| has_name(entry, name))
        .last()
}

/// A node, less an attribute.
pub fn without(message: &[u8], name: &str) -> Result<Message> {
    let rest = wire::rewrite(message, |field| {
        Ok(
            matches!(field, (node::ATTRIBUTE, Bytes(entry)) if has_name(entry, name))
                .then(Vec::new),
        )
    })?;
    rest.map_or_else(|| heap::copy(message).map(Message), Ok)
}

fn has_name(entry: &[u8], name: &str) -> bool {
    last(entry, attribute::NAME).is_ok_and(|found| found == name.as_bytes())
}
