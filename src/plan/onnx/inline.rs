//! One model's graph, as a part of another's.

use std::collections::BTreeMap;

use super::{
    attributes::operator,
    model::Model,
    schema::{graph, model, node, opset, tensor, value},
    upgrade,
    walk::{self, Part},
    wire::{self, Message, Payload::Bytes, each, fields, integer, last, text},
};
use crate::{error::Result, heap};

/// The version of each domain's operators that a model uses. The standard domain is `""`.
pub fn opsets(model: &[u8]) -> Result<BTreeMap<String, i64>> {
    let entry = |entry: Result<&[u8]>| {
        let (entry, _) = (entry?, heap::need(heap::ITEM)?);
        let domain = Some(text(last(entry, opset::DOMAIN)?)?).filter(|&domain| domain != "ai.onnx");
        Ok((
            heap::string(domain.unwrap_or_default())?,
            integer(entry, opset::VERSION).unwrap_or(1).cast_signed(),
        ))
    };
    each(model, model::OPSET_IMPORT).map(entry).collect()
}

/// A graph's fields for a later set of the standard operators, or `None` if they serve as they are.
pub fn upgraded(body: &[u8], from: i64, to: i64) -> Result<Option<Message>> {
    walk::rewrite(body, Part::Graph, &mut |part, message| match part {
        Part::Node => upgrade::node(message, from, to),
        _ => Ok(None),
    })
}

/// The model's nodes and state, as fields of a graph, with `prefix` before every name. They take the values named
/// `inputs`, where those are not empty, and give `outputs` likewise.
pub fn body(source: &Model, prefix: &str, inputs: &[&str], outputs: &[&str]) -> Result<Message> {
    let (signature, mut body) = (source.signature(), Message::default());
    let inner = |name: &[u8]| heap::concat(&[prefix.as_bytes(), name]);
    let given = || {
        signature
            .all_inputs()
            .zip(inputs)
            .filter(|(_, name)| !name.is_empty())
    };
    for (port, name) in given() {
        body.bytes(
            graph::NODE,
            operator(
                "Identity",
                &[name.as_bytes()],
                &inner(port.name.as_bytes())?,
                &[],
            )?,
        )?;
    }
    let overridden = heap::try_collect(
        given()
            .skip(signature.inputs.len())
            .map(|(port, _)| inner(port.name.as_bytes())),
    )?;
    for piece in each(source.bytes().bytes(), model::GRAPH) {
        let renamed = walk::rewrite(piece?, Part::Graph, &mut |part, message| {
            let names: &[u64] = match part {
                Part::Node => &[node::INPUT, node::OUTPUT, node::NAME],
                Part::Tensor => &[tensor::NAME],
                Part::Value => &[value::NAME],
                _ => return Ok(None),
            };
            let renamed = wire::rewrite(message, |field| match field {
                (number, Bytes(name @ [_, ..])) if names.contains(&number) => {
                    Ok(Some(vec![Message(inner(name)?)]))
                }
                _ => Ok(None),
            })?;
            Ok(renamed.map(|one| vec![one]))
        })?;
        for field in fields(renamed.as_ref().map_or(&[], Message::as_ref)) {
            match field? {
                (graph::INITIALIZER, Bytes(state))
                    if overridden
                        .iter()
                        .any(|name| last(state, tensor::NAME).is_ok_and(|own| own == name)) => {}
                (
                    number @ (graph::NODE | graph::INITIALIZER | graph::SPARSE_INITIALIZER),
                    Bytes(bytes),
                ) => _ = body.bytes(number, bytes)?,
                _ => {}
            }
        }
    }
    for (port, name) in signature
        .outputs
        .iter()
        .zip(outputs)
        .filter(|(_, name)| !name.is_empty())
    {
        body.bytes(
            graph::NODE,
            operator(
                "Identity",
                &[&inner(port.name.as_bytes())?],
                name.as_bytes(),
                &[],
            )?,
        )?;
    }
    Ok(body)
}
