//! Rewriting a node for a later set of the standard operators. Most changes between sets only allow more. These
//! are the others, from set 7 to set 26.

use std::ops::RangeInclusive;

use super::{
    attributes::{self, Attribute, operator},
    schema::{attribute, node},
    wire::{self, Message, each, floats, integer, integers},
};
use crate::{
    Tensor,
    error::{Result, bail},
    heap,
};

const KNOWN: RangeInclusive<i64> = 7..=26;

enum Change {
    /// These attributes became the inputs after the first. An integer became a vector of one.
    ToInputs(&'static [&'static str]),
    /// It is for inference alone: an attribute went, and it has one output. A plan that uses another does not load.
    Inference(&'static str),
    /// It works on one axis, where it worked on all from that one on.
    OneAxis,
    /// Without sizes, it must say how many outputs it has.
    Counted,
    Other,
}

/// The operators that changed, and in which set.
const CHANGES: &[(&str, i64, Change)] = &[
    ("Slice", 10, Change::ToInputs(&["starts", "ends", "axes"])),
    ("TopK", 10, Change::ToInputs(&["k"])),
    ("Clip", 11, Change::ToInputs(&["min", "max"])),
    ("Pad", 11, Change::ToInputs(&["pads", "value"])),
    ("Dropout", 12, Change::Inference("ratio")),
    (
        "ReduceSum Squeeze Unsqueeze",
        13,
        Change::ToInputs(&["axes"]),
    ),
    ("Split", 13, Change::ToInputs(&["split"])),
    ("Hardmax LogSoftmax Softmax", 13, Change::OneAxis),
    ("Split", 18, Change::Counted),
    (
        "ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd ReduceSumSquare",
        18,
        Change::ToInputs(&["axes"]),
    ),
    ("BatchNormalization", 9, Change::Inference("spatial")),
    ("BatchNormalization", 14, Change::Inference("spatial")),
    ("Upsample", 9, Change::Other),
    ("Scan", 9, Change::Other),
    ("Upsample", 10, Change::Other),
    ("Resize Scatter", 11, Change::Other),
    ("RoiAlign", 16, Change::Other),
    ("DFT GridSample", 20, Change::Other),
    ("GroupNormalization", 21, Change::Other),
];

/// The nodes that do in set `to` what one does in set `from`, or `None` if it does so itself.
pub fn node(message: &[u8], from: i64, to: i64) -> Result<Option<Vec<Message>>> {
    let Some(kind) = attributes::standard_kind(message)?.filter(|_| from < to) else {
        return Ok(None);
    };
    let kind = wire::text(kind)?;
    let refuse = || -> Result<()> {
        bail!(
            Unsupported,
            "its {kind:?} of operator set {from} cannot be rewritten for set {to}; export it for that set"
        )
    };
    if !KNOWN.contains(&from) || !KNOWN.contains(&to) {
        bail!(
            Unsupported,
            "it has operator set {from}, which cannot be rewritten for set {to}"
        );
    }
    let applies = |(kinds, since, _): &&(&str, i64, Change)| {
        (from + 1..=to).contains(since) && kinds.split(' ').any(|one| one == kind)
    };
    let output = each(message, node::OUTPUT)
        .flatten()
        .find(|name| !name.is_empty())
        .unwrap_or_default();
    let helper = |role: &str| heap::concat(&[output, b"/%", role.as_bytes()]);
    let (mut nodes, mut changed) = (Vec::new(), None::<Message>);
    for (.., change) in CHANGES.iter().filter(applies) {
        let mut this = changed
            .take()
            .map_or_else(|| heap::copy(message).map(Message), Ok)?;
        match change {
            Change::ToInputs(names) => {
                let given = names
                    .iter()
                    .rposition(|name| attributes::named(message, name).is_some());
                for name in &names[..given.map_or(0, |last| last + 1)] {
                    let mut input = Vec::new();
                    if let Some(entry) = attributes::named(message, name) {
                        let value = constant(entry)?;
                        input = helper(name)?;
                        nodes.push(operator(
                            "Constant",
                            &[],
                            &input,
                            &[("value", Attribute::Tensor(&value))],
                        )?);
                        if value.ndim() == 0 && to >= 15 {
                            let like = heap::concat(&[&input, b"/%like"])?;
                            nodes.push(operator(
                                "CastLike",
                                &[&input, wire::last(message, node::INPUT)?],
                                &like,
                                &[],
                            )?);
                            input = like;
                        }
                    }
                    this = attributes::without(&this.0, name)?;
                    this.bytes(node::INPUT, input)?;
                }
            }
            Change::Inference(name) => {
                let is_off =
                    |entry| *name == "spatial" && integer(entry, attribute::INT).unwrap_or(0) == 0;
                let trains = kind != "Dropout" && each(message, node::OUTPUT).count() > 1;
                if trains || attributes::named(message, name).is_some_and(is_off) {
                    refuse()?;
                }
                this = wire::without(&attributes::without(&this.0, name)?.0, [node::OUTPUT; 2])?;
                this.bytes(node::OUTPUT, output)?;
            }
            Change::Counted
                if each(&this.0, node::INPUT)
                    .flatten()
                    .filter(|name| !name.is_empty())
                    .count()
                    > 1 => {}
            Change::Counted => {
                let count = Attribute::Int(each(message, node::OUTPUT).count() as i64);
                this.bytes(node::ATTRIBUTE, attributes::encode("num_outputs", count)?)?;
            }
            Change::OneAxis => {
                let axis = attributes::named(message, "axis")
                    .map_or(1, |entry| integer(entry, attribute::INT).unwrap_or(0));
                let (input, flat, made, shape) = (
                    wire::last(message, node::INPUT)?,
                    helper("flat")?,
                    helper("made")?,
                    helper("shape")?,
                );
                nodes.push(operator(
                    "Flatten",
                    &[input],
                    &flat,
                    &[("axis", Attribute::Int(axis.cast_signed()))],
                )?);
                nodes.push(operator(kind, &[&flat], &made, &[])?);
                nodes.push(operator("Shape", &[input], &shape, &[])?);
                let exact = [("allowzero", Attribute::Int(1))];
                this = operator(
                    "Reshape",
                    &[&made, &shape],
                    output,
                    &exact[..usize::from(to >= 14)],
                )?;
            }
            Change::Other => refuse()?,
        }
        changed = Some(this);
    }
    Ok(changed.map(|last| nodes.into_iter().chain([last]).collect()))
}

/// An attribute's float, or its integers.
fn constant(entry: &[u8]) -> Result<Tensor> {
    if let Some(Ok(&[a, b, c, d])) = floats(entry, attribute::FLOAT).last() {
        return Tensor::from_vec(vec![f32::from_le_bytes([a, b, c, d])], &[]);
    }
    let numbers = integers(entry, attribute::INT).chain(integers(entry, attribute::INTS));
    let numbers = heap::try_collect(numbers.map(|number| number.map(u64::cast_signed)))?;
    let shape = [numbers.len() as i64];
    Tensor::from_vec(numbers, &shape)
}
