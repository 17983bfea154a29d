//! A whole Lua value, with its repeated references, cycles and shared storages.

use std::path::Path;

use super::{
    core::{Extra, OpenOptions},
    encode::{Encoder, Output, Progress},
    formats::{
        Format,
        t7::{self, Node},
    },
    reader::Opened,
    save::{SaveOptions, Target},
};
use crate::{
    Bundle, Skipped, Tensor,
    error::{Result, bail},
    heap::{self, Grow},
};

/// The contents of a .t7 file as a list of nodes, of which the first is the root.
///
/// A table or tensor that is reached by several routes is one node. Saved functions are left out,
/// with the pairs that hold them, and are listed as [skipped](Self::skipped).
#[derive(Debug, Clone)]
pub struct Graph {
    nodes: Vec<Node>,
    skipped: Vec<Skipped>,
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
        let skipped = Vec::new();
        Ok(Self { nodes, skipped })
    }

    /// Reads a file and all its tensors. Another format gives a table of its members, or the tensor
    /// itself if that is alone and has no name. A tree's skeleton is among them.
    pub fn open(path: impl AsRef<Path>, options: impl Into<OpenOptions>) -> Result<Self> {
        Self::read(Opened::open(path.as_ref(), options.into(), None)?)
    }

    /// As [`Graph::open`], from a contiguous uint8 tensor.
    pub fn open_bytes(bytes: &Tensor, options: impl Into<OpenOptions>) -> Result<Self> {
        Self::read(Opened::from_bytes(bytes, options.into())?)
    }

    fn read(file: Opened) -> Result<Self> {
        if file.format()? != Format::T7 {
            let bundle = file.into_reader()?.into_bundle();
            let Self { nodes, .. } = Self::from_bundle(&bundle)?;
            let skipped = bundle.into_skipped();
            return Ok(Self { nodes, skipped });
        }
        let read = t7::read_nodes(&file.source, file.options);
        let (nodes, rest) = read.map_err(|error| file.label.file(error))?;
        let skipped = |rest: Extra| Skipped::new(rest.name, rest.cause, rest.bytes.map(|t| t.info));
        let skipped = heap::try_collect(rest.into_iter().map(skipped))?;
        Ok(Self { nodes, skipped })
    }

    fn from_bundle(bundle: &Bundle) -> Result<Self> {
        let names = || bundle.all_names();
        if names().eq([""]) {
            return Self::new(vec![Node::Tensor(bundle.get("")?)]);
        }
        let pairs = heap::collect((0..names().count()).map(|at| (2 * at + 1, 2 * at + 2)))?;
        let mut nodes = vec![Node::Table { class: None, pairs }];
        for name in names() {
            let key = Node::String(heap::copy(name.as_bytes())?);
            nodes
                .grow(2)?
                .extend([key, Node::Tensor(bundle.get(name)?)]);
        }
        Self::new(nodes)
    }

    /// The nodes. The first is the root.
    pub fn nodes(&self) -> &[Node] {
        &self.nodes
    }

    /// What the file holds besides these nodes, such as a function or a second value.
    /// A [`Bundle`] has the bytes.
    pub fn skipped(&self) -> &[Skipped] {
        &self.skipped
    }

    /// The nodes, to change and make another graph of.
    pub fn into_nodes(self) -> Vec<Node> {
        self.nodes
    }

    /// Checks the graph, and gives what writes it.
    fn encoder(&self, format: Option<Format>, options: &SaveOptions) -> Result<Encoder<'_>> {
        if let Some(other) = format.filter(|&format| format != Format::T7) {
            bail!(Unsupported, "only t7 can hold a graph, not {other}");
        }
        if options.dtype.is_some() {
            bail!(
                Unsupported,
                "a graph cannot be cast as it is saved; cast its tensors first"
            );
        }
        if !options.check(Format::T7)?.is_empty() {
            bail!(
                Invalid,
                "a graph takes no metadata; put it in the root table"
            );
        }
        t7::encode_nodes(&self.nodes)
    }

    /// Saves as binary .t7, atomically. The extension may be anything but another format's.
    pub fn save(&self, path: impl AsRef<Path>, options: &SaveOptions) -> Result<()> {
        let path = path.as_ref();
        let named = Format::from_extension(path).filter(|format| format.encode().is_ok());
        let encoder = self.encoder(options.format.or(named), options)?;
        Target::new(path, options)?.save(encoder, &mut Progress::default())
    }

    /// Saves as binary .t7, into a new uint8 tensor of one axis.
    pub fn save_bytes(&self, options: &SaveOptions) -> Result<Tensor> {
        let encoder = self.encoder(options.format, options)?;
        Output::to_bytes(|output| encoder(output, &mut Progress::default()))
    }
}
