//! A whole Lua value, with its repeated references, cycles and shared storages.

use std::path::Path;

use super::{
    Script,
    parse::{Object, Parsed, Value, parse},
};
use crate::{
    Bundle, Tensor,
    error::{Result, bail},
    file::{
        Format, OpenOptions, SaveOptions,
        reader::{Body, Input},
        save::{Output, Progress, Target},
    },
};

/// One value in a [`Graph`].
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

/// The contents of a .t7 file as a list of nodes, of which the first is the root.
///
/// A table or tensor that is reached by several routes is one node. Saved functions are left out,
/// with the pairs that hold them.
#[derive(Debug, Clone)]
pub struct Graph {
    nodes: Vec<Node>,
}

impl Graph {
    /// A graph whose root is the first of `nodes`.
    pub fn new(nodes: Vec<Node>) -> Result<Self> {
        let count = nodes.len();
        if count == 0 {
            bail!(Invalid, "there are no nodes; the first is the root");
        }
        for (position, node) in nodes.iter().enumerate() {
            if let Node::Table { pairs, .. } = node
                && let Some(pair) = pairs.iter().find(|(key, value)| key.max(value) >= &count)
            {
                bail!(
                    Invalid,
                    "node {position} has the pair {pair:?}, but there are only {count} nodes"
                );
            }
        }
        Ok(Self { nodes })
    }

    /// Reads a file and all its tensors. Another format gives a table of its members, or the tensor
    /// itself if that is alone and has no name.
    pub fn open(path: impl AsRef<Path>, options: impl Into<OpenOptions>) -> Result<Self> {
        Self::read(Input::open(path.as_ref(), options.into())?)
    }

    /// As [`Graph::open`], from a contiguous uint8 tensor.
    pub fn open_bytes(bytes: &Tensor, options: impl Into<OpenOptions>) -> Result<Self> {
        Self::read(Input::from_bytes(bytes, options.into())?)
    }

    fn read(input: Input) -> Result<Self> {
        match (&input.body, input.format) {
            (Body::File(source), Format::T7) => parse(source)
                .and_then(|parsed| Self::from_parsed(&parsed, input.options))
                .map_err(|error| input.label.file(error)),
            _ => Self::from_bundle(&input.into_reader()?.into_bundle()),
        }
    }

    fn from_bundle(bundle: &Bundle) -> Result<Self> {
        if bundle.names().eq([""]) {
            return Self::new(vec![Node::Tensor(bundle.get("")?)]);
        }
        let pairs = (0..bundle.len())
            .map(|at| (2 * at + 1, 2 * at + 2))
            .collect();
        let mut nodes = vec![Node::Table { class: None, pairs }];
        for name in bundle.names() {
            nodes.extend([Node::String(name.into()), Node::Tensor(bundle.get(name)?)]);
        }
        Ok(Self { nodes })
    }

    fn from_parsed(parsed: &Parsed, options: OpenOptions) -> Result<Self> {
        // The value of each node, in the order in which they are first met.
        let mut values = vec![parsed.root];
        let mut positions = vec![None; parsed.objects.len()];
        if let Value::Object(root) = parsed.root {
            positions[root] = Some(0);
        }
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
                        class: class.as_ref().map(|class| parsed.class(class).into()),
                        pairs: (pairs.iter())
                            .filter(|&&(key, value)| is_kept(parsed, key, value))
                            .map(|&(key, value)| (position(key), position(value)))
                            .collect(),
                    },
                    object => match object.member().transpose()? {
                        None => Node::Nil,
                        Some(member) => match (object, member.place.load(&member.info, options)?) {
                            (Object::Storage(_), tensor) => Node::Storage(tensor),
                            (_, tensor) => Node::Tensor(tensor),
                        },
                    },
                },
            });
        }
        Ok(Self { nodes })
    }

    /// The nodes. The first is the root.
    pub fn nodes(&self) -> &[Node] {
        &self.nodes
    }

    /// The nodes, to change and make another graph of.
    pub fn into_nodes(self) -> Vec<Node> {
        self.nodes
    }

    fn script(&self, format: Option<Format>, options: &SaveOptions) -> Result<Script<'static>> {
        if let Some(other) = format.filter(|&format| format != Format::T7) {
            bail!(Unsupported, "only t7 can hold a graph, not {other}");
        }
        if !options.check(Format::T7)?.entries.is_empty() {
            bail!(
                Invalid,
                "a graph takes no metadata; put it in the root table"
            );
        }
        Script::of_nodes(&self.nodes)
    }

    /// Saves as binary .t7, atomically. The extension may be anything but another format's.
    pub fn save(&self, path: impl AsRef<Path>, options: &SaveOptions) -> Result<()> {
        let path = path.as_ref();
        let script = self.script(options.format.or(Format::from_extension(path)), options)?;
        Target::new(path, options)?.save(|output| write(script, output))
    }

    /// Saves as binary .t7, into a new uint8 tensor of one axis.
    pub fn save_bytes(&self, options: &SaveOptions) -> Result<Tensor> {
        let script = self.script(options.format, options)?;
        Output::to_bytes(|output| write(script, output))
    }
}

/// Whether a Lua table can hold a pair.
fn is_kept(parsed: &Parsed, key: Value, value: Value) -> bool {
    let nan = matches!(key, Value::Number(number) if number.is_nan());
    !(nan || parsed.is_absent(key) || parsed.is_absent(value))
}

fn write(script: Script<'_>, output: &Output) -> Result<()> {
    script.write(output, &mut Progress::new(0, &mut |_, _| Ok(())))
}
