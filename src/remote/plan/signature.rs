//! What a plan takes and gives.

use std::{collections::HashSet, fmt};

use super::{
    onnx::{self, graph, model, tensor, value},
    wire::{Field, Message, damaged, fields},
};
use crate::{
    DType,
    error::{Result, bail, error},
    tensor::layout::MAX_RANK,
};

/// The most inputs, and the most outputs, that a plan may have.
const MAX_PORTS: usize = 1024;

/// One axis of a plan's input or output.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Dim {
    /// Exactly this extent.
    Fixed(i64),
    /// Any extent, with a name such as `batch`.
    Named(String),
    /// Any extent.
    Any,
}

impl From<i64> for Dim {
    /// An extent; -1 is [`Dim::Any`].
    fn from(extent: i64) -> Self {
        match extent {
            -1 => Self::Any,
            _ => Self::Fixed(extent),
        }
    }
}

impl From<&str> for Dim {
    fn from(name: &str) -> Self {
        Self::Named(name.into())
    }
}

/// An input or an output of a plan.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Port {
    /// The value's name in the graph.
    pub name: String,
    /// The element type, if the plan declares it.
    pub dtype: Option<DType>,
    /// The axes, if the plan declares them.
    pub shape: Option<Vec<Dim>>,
}

/// A plan's name, inputs and outputs. It prints as `name(x: float32[batch, 3]) -> (y: float32[batch])`.
#[derive(Debug, Clone, PartialEq, Eq, Default)]
#[non_exhaustive]
pub struct Signature {
    /// The graph's name.
    pub name: String,
    /// The inputs, in the order of a call. State is not among them.
    pub inputs: Vec<Port>,
    /// The outputs, in the order of a call's results.
    pub outputs: Vec<Port>,
}

/// The contents of each occurrence of a field.
fn each(message: &[u8], number: u64) -> impl Iterator<Item = Result<&[u8]>> {
    fields(message)
        .filter(move |field| !matches!(field, Ok(field) if field.number != number))
        .map(|field| Ok(field?.bytes))
}

/// The fields of a message that comes in pieces, which Protobuf merges.
fn merged<'a>(
    pieces: impl Iterator<Item = Result<&'a [u8]>>,
) -> impl Iterator<Item = Result<Field<'a>>> {
    pieces.flat_map(|piece| match piece {
        Ok(piece) => fields(piece).chain(None),
        Err(error) => fields(&[]).chain(Some(Err(error))),
    })
}

fn name_of(info: &[u8]) -> Result<&str> {
    fields(info).try_fold("", |name, field| match field? {
        field if field.number == value::NAME => field.text(),
        _ => Ok(name),
    })
}

impl Port {
    fn decode(info: &[u8]) -> Result<Self> {
        let mut port = Self {
            name: name_of(info)?.into(),
            dtype: None,
            shape: None,
        };
        for kind in merged(each(info, value::TYPE)) {
            let kind = kind?;
            match kind.number {
                value::TENSOR_TYPE => port.decode_tensor_type(kind.bytes)?,
                value::DENOTATION => {}
                _ => bail!(
                    Unsupported,
                    "{:?} is a sequence, a map or the like; a plan takes and gives only tensors",
                    port.name
                ),
            }
        }
        Ok(port)
    }

    fn decode_tensor_type(&mut self, message: &[u8]) -> Result<()> {
        for field in fields(message) {
            let field = field?;
            if field.number == value::ELEMENT_TYPE && field.integer != 0 {
                let code = field.integer as i32;
                let text = if code == 8 { " (string)" } else { "" };
                self.dtype = Some(onnx::dtype_of(code).ok_or_else(|| {
                    error!(
                        Unsupported,
                        "{:?} has ONNX element type {code}{text}, which a plan cannot take or give",
                        self.name
                    )
                })?);
            } else if field.number == value::SHAPE {
                if each(field.bytes, value::DIM).nth(MAX_RANK).is_some() {
                    bail!(Limit, "{:?} has more than {MAX_RANK} axes", self.name);
                }
                let dims = each(field.bytes, value::DIM).map(|dim| decode_dim(dim?));
                self.shape = Some(dims.collect::<Result<_>>()?);
            }
        }
        Ok(())
    }

    pub(super) fn encode(&self) -> Message {
        let mut info = Message::default();
        info.bytes(value::NAME, &self.name);
        let Some(element_type) = self.dtype.and_then(onnx::onnx_element_type) else {
            return info;
        };
        let mut tensor_type = Message::default();
        tensor_type.integer(value::ELEMENT_TYPE, element_type.into());
        if let Some(dims) = &self.shape {
            let mut shape = Message::default();
            for dim in dims {
                let mut entry = Message::default();
                match dim {
                    Dim::Fixed(extent) => entry.integer(value::DIM_VALUE, *extent),
                    Dim::Named(name) => entry.bytes(value::DIM_PARAM, name),
                    Dim::Any => &mut entry,
                };
                shape.bytes(value::DIM, entry);
            }
            tensor_type.bytes(value::SHAPE, shape);
        }
        info.bytes(
            value::TYPE,
            Message::default().bytes(value::TENSOR_TYPE, tensor_type),
        );
        info
    }

    fn accepts(&self, dtype: DType, shape: &[i64]) -> bool {
        let fits =
            |(dim, extent): (&Dim, &i64)| !matches!(dim, Dim::Fixed(fixed) if fixed != extent);
        self.dtype.is_none_or(|wanted| wanted == dtype)
            && self
                .shape
                .as_ref()
                .is_none_or(|dims| dims.len() == shape.len() && dims.iter().zip(shape).all(fits))
    }
}

fn decode_dim(message: &[u8]) -> Result<Dim> {
    let mut dim = Dim::Any;
    for field in fields(message) {
        let field = field?;
        match field.number {
            // Some exporters write -1 for a dynamic axis.
            value::DIM_VALUE => dim = field.integer.cast_signed().max(-1).into(),
            value::DIM_PARAM if !field.bytes.is_empty() => dim = field.text()?.into(),
            _ => {}
        }
    }
    Ok(dim)
}

impl Signature {
    pub(super) fn of_model(model: &[u8]) -> Result<Self> {
        if each(model, model::GRAPH).next().is_none() {
            return Err(damaged("it has no graph"));
        }
        Self::of_graph(|| merged(each(model, model::GRAPH)))
    }

    /// Reads what [`Self::encode`] wrote.
    pub(in crate::remote) fn decode(graph: &[u8]) -> Result<Self> {
        Self::of_graph(|| fields(graph))
    }

    /// A port takes far more memory than its bytes do, so the limit applies as each is read.
    fn of_graph<'a, I: Iterator<Item = Result<Field<'a>>>>(graph: impl Fn() -> I) -> Result<Self> {
        let mut state = HashSet::new();
        for field in graph() {
            let field = field?;
            if field.number == graph::INITIALIZER {
                for name in each(field.bytes, tensor::NAME) {
                    state.insert(name?);
                }
            }
        }
        let mut signature = Self::default();
        for field in graph() {
            let field = field?;
            match field.number {
                graph::NAME => signature.name = field.text()?.into(),
                // Older models list their weights among the inputs.
                graph::INPUT if state.contains(name_of(field.bytes)?.as_bytes()) => {}
                graph::INPUT => signature.inputs.push(Port::decode(field.bytes)?),
                graph::OUTPUT => signature.outputs.push(Port::decode(field.bytes)?),
                _ => {}
            }
            if signature.inputs.len().max(signature.outputs.len()) > MAX_PORTS {
                bail!(
                    Limit,
                    "the plan has more than {MAX_PORTS} inputs or outputs"
                );
            }
        }
        if signature.outputs.is_empty() {
            return Err(damaged("its graph has no output"));
        }
        Ok(signature)
    }

    /// An ONNX graph with nothing but the name, the inputs and the outputs.
    pub(in crate::remote) fn encode(&self) -> Vec<u8> {
        let mut message = Message::default();
        message.bytes(graph::NAME, &self.name);
        for (number, ports) in [(graph::INPUT, &self.inputs), (graph::OUTPUT, &self.outputs)] {
            for port in ports {
                message.bytes(number, port.encode());
            }
        }
        message.0
    }

    pub(in crate::remote) fn check_count(&self, count: usize) -> Result<()> {
        let wanted = self.inputs.len();
        if count != wanted {
            bail!(
                Invalid,
                "the input count is {count}, but the plan takes {wanted}: {self}"
            );
        }
        Ok(())
    }

    /// Checks the input at `index`, which is below the count.
    pub(in crate::remote) fn check_input(
        &self,
        index: usize,
        dtype: DType,
        shape: &[i64],
    ) -> Result<()> {
        let port = &self.inputs[index];
        if !port.accepts(dtype, shape) {
            bail!(
                Invalid,
                "inputs[{index}] is {dtype}{shape:?}, but the plan takes {port}"
            );
        }
        Ok(())
    }
}

fn write_list<T: fmt::Display>(f: &mut fmt::Formatter<'_>, items: &[T]) -> fmt::Result {
    items
        .iter()
        .enumerate()
        .try_for_each(|(at, item)| write!(f, "{}{item}", if at == 0 { "" } else { ", " }))
}

impl fmt::Display for Dim {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Fixed(extent) => write!(f, "{extent}"),
            Self::Named(name) => write!(f, "{}", name.escape_debug()),
            Self::Any => f.write_str("?"),
        }
    }
}

impl fmt::Display for Port {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.name.escape_debug())?;
        if let Some(dtype) = self.dtype {
            write!(f, ": {dtype}")?;
        }
        if let Some(shape) = &self.shape {
            f.write_str("[")?;
            write_list(f, shape)?;
            f.write_str("]")?;
        }
        Ok(())
    }
}

impl fmt::Display for Signature {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}(", self.name.escape_debug())?;
        write_list(f, &self.inputs)?;
        f.write_str(") -> (")?;
        write_list(f, &self.outputs)?;
        f.write_str(")")
    }
}
