//! A .t7 file as the graph that it is: a list of nodes that refer to each other by position.

use super::parse::{Object, Parsed, Value, one_axis, parse};
use crate::{
    Tensor,
    error::Result,
    file::core::{FileTensor, OpenOptions, Source},
};

/// One value in a [`Graph`](crate::file::Graph).
#[derive(Debug, Clone)]
#[non_exhaustive]
pub enum Node {
    /// Lua's nil. A pair with it as key or value is left out.
    Nil,
    /// A boolean.
    Bool(bool),
    /// A number.
    Number(f64),
    /// A string, which may hold any bytes.
    String(Vec<u8>),
    /// A table, or an instance of a Torch7 class.
    Table {
        /// The class, such as `nn.Linear`. Torch7 must know it to load the instance.
        class: Option<String>,
        /// Each key and its value, as positions among the nodes.
        pairs: Vec<(usize, usize)>,
    },
    /// A tensor. Those that share a storage and a dtype share one in the file too.
    Tensor(Tensor),
    /// A bare Torch7 storage, such as a `torch.LongStorage` of sizes, as a tensor of one axis.
    Storage(Tensor),
}

/// The nodes of a file, of which the first is the root.
pub(crate) fn read_nodes(source: &Source, options: OpenOptions) -> Result<Vec<Node>> {
    let parsed = &parse(source)?;
    // The value of each node, in the order in which they are first met.
    let mut values = vec![parsed.root];
    let mut positions = vec![None; parsed.objects.len()];
    if let Value::Object(root) = parsed.root {
        positions[root] = Some(0);
    }
    let load = |tensor: FileTensor| tensor.block.tensor(tensor.offset, &tensor.info, options);
    let mut nodes = Vec::new();
    while let Some(&value) = values.get(nodes.len()) {
        let mut position = |value| {
            let next = values.len();
            let position = match value {
                Value::Object(object) => *positions[object].get_or_insert(next),
                _ => next,
            };
            values.extend((position == next).then_some(value));
            position
        };
        nodes.push(match value {
            Value::Nil => Node::Nil,
            Value::Bool(value) => Node::Bool(value),
            Value::Number(value) => Node::Number(value),
            Value::String(start, len) => Node::String(parsed.string(start, len).into()),
            Value::Object(object) => match &parsed.objects[object] {
                Object::Table { class, pairs } => Node::Table {
                    class: class
                        .clone()
                        .map(|class| String::from_utf8_lossy(&parsed.strings[class]).into()),
                    pairs: (pairs.iter())
                        .filter(|&&(key, value)| is_kept(parsed, key, value))
                        .map(|&(key, value)| (position(key), position(value)))
                        .collect(),
                },
                Object::Tensor(tensor) => Node::Tensor(load((**tensor).clone()?)?),
                Object::Storage(block) => Node::Storage(load(one_axis(block.clone()))?),
                Object::Function => Node::Nil,
            },
        });
    }
    Ok(nodes)
}

/// Whether a Lua table can hold a pair. A function stands for nothing, as nil does.
fn is_kept(parsed: &Parsed, key: Value, value: Value) -> bool {
    let absent = |value| match value {
        Value::Object(position) => matches!(parsed.objects[position], Object::Function),
        other => matches!(other, Value::Nil),
    };
    !(absent(key) || absent(value) || matches!(key, Value::Number(key) if key.is_nan()))
}
