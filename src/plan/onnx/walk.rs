//! Visiting every node, tensor and named value of a model, in subgraphs and functions too.

use super::{
    schema::{attribute, function, graph, model, node, sparse},
    wire::{self, Message, Payload::Bytes},
};
use crate::error::{Result, bail};

/// Protobuf's own limit.
const MAX_DEPTH: usize = 100;

/// The kinds of message that are visited.
#[derive(Clone, Copy, PartialEq)]
pub enum Part {
    Model,
    Training,
    Function,
    Graph,
    Node,
    Attribute,
    Sparse,
    Tensor,
    Value,
}

impl Part {
    fn child(self, number: u64) -> Option<Self> {
        use attribute::{GRAPH, GRAPHS, SPARSE_TENSOR, SPARSE_TENSORS, TENSOR, TENSORS};
        Some(match (self, number) {
            (Self::Model, model::GRAPH)
            | (Self::Training, 1 | 2)
            | (Self::Attribute, GRAPH | GRAPHS) => Self::Graph,
            (Self::Model, model::TRAINING_INFO) => Self::Training,
            (Self::Model, model::FUNCTIONS) => Self::Function,
            (Self::Graph, graph::NODE) | (Self::Function, function::NODE) => Self::Node,
            (Self::Graph, graph::INPUT | graph::OUTPUT | graph::VALUE_INFO) => Self::Value,
            (Self::Node, node::ATTRIBUTE) | (Self::Function, function::ATTRIBUTE_PROTO) => {
                Self::Attribute
            }
            (Self::Graph, graph::SPARSE_INITIALIZER)
            | (Self::Attribute, SPARSE_TENSOR | SPARSE_TENSORS) => Self::Sparse,
            (Self::Graph, graph::INITIALIZER)
            | (Self::Attribute, TENSOR | TENSORS)
            | (Self::Sparse, sparse::VALUES | sparse::INDICES) => Self::Tensor,
            _ => return None,
        })
    }
}

/// Gives the messages that take the place of one, or `None` to keep it.
pub type Visit<'a> = &'a mut dyn FnMut(Part, &[u8]) -> Result<Option<Vec<Message>>>;

/// The message with all that is inside it visited, the innermost first. It is `None` if nothing changed.
pub fn rewrite(message: &[u8], part: Part, visit: Visit<'_>) -> Result<Option<Message>> {
    rewrite_at(message, part, 0, visit)
}

fn rewrite_at(
    message: &[u8],
    part: Part,
    depth: usize,
    visit: Visit<'_>,
) -> Result<Option<Message>> {
    if depth > MAX_DEPTH {
        bail!(Limit, "the model nests more than {MAX_DEPTH} levels deep");
    }
    if matches!(part, Part::Tensor | Part::Value) {
        return Ok(None);
    }
    wire::rewrite(message, |(number, value)| {
        let (Some(child), Bytes(bytes)) = (part.child(number), value) else {
            return Ok(None);
        };
        let changed = rewrite_at(bytes, child, depth + 1, visit)?;
        let replaced = visit(child, changed.as_ref().map_or(bytes, Message::as_ref))?;
        Ok(replaced.or(changed.map(|one| vec![one])))
    })
}
