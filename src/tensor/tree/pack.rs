//! From a tree to named tensors.

use std::{collections::HashMap, fmt};

use super::value::{Tree, VERSION};
use crate::{
    error::{Error, ErrorKind, Result, bail},
    heap::{self, Grow},
    tensor::{bundle::SKELETON, handle::Tensor},
};

/// Names that mean something else, to us or to safetensors.
const RESERVED: [&str; 2] = [SKELETON, "__metadata__"];

/// Prints as a JSON string.
pub(crate) struct Quoted<'a>(pub &'a str);

impl fmt::Display for Quoted<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("\"")?;
        // A part at a time, so that the escaped copy is small.
        let mut rest = self.0;
        while !rest.is_empty() {
            let (part, after) = rest.split_at(rest.floor_char_boundary(1024));
            let quoted = serde_json::to_string(part).map_err(|_| fmt::Error)?;
            f.write_str(&quoted[1..quoted.len() - 1])?;
            rest = after;
        }
        f.write_str("\"")
    }
}

#[derive(Default)]
struct Packer {
    skeleton: String,
    members: Vec<(String, Tensor)>,
    /// That of the node at hand, with a dot before each step.
    path: String,
    /// How many tensors have wanted each name.
    wanted: HashMap<String, usize>,
}

impl Packer {
    fn print(&mut self, text: impl fmt::Display) -> Result<()> {
        heap::print(&mut self.skeleton, text)
    }

    fn path(&self) -> &str {
        self.path.get(1..).unwrap_or_default()
    }

    fn blame(&self, error: Error) -> Error {
        match error.kind() {
            ErrorKind::NoMemory => error,
            _ => error.context(format_args!("at {:?}", self.path())),
        }
    }

    /// A name for the tensor at hand: its path, with a number if another has that already.
    fn name(&mut self) -> Result<String> {
        heap::need(6 * self.path.len())?;
        let mut name = self.path().replace('\0', "\u{2400}");
        loop {
            let count = self
                .wanted
                .grow(1)?
                .entry(heap::string(&name)?)
                .or_default();
            *count += 1;
            match *count + usize::from(RESERVED.contains(&&*name)) {
                1 => return Ok(name),
                count => heap::print(&mut name, format_args!("~{count}"))?,
            }
        }
    }

    fn scalar(&mut self, node: &Tree) -> Result<()> {
        const WHOLE: std::ops::RangeInclusive<i128> = i64::MIN as i128..=u64::MAX as i128;
        match node {
            Tree::Null => self.print("null"),
            Tree::Bool(value) => self.print(value),
            Tree::Int(value) if WHOLE.contains(value) => self.print(value),
            Tree::Int(value) => bail!(Limit, "{value} does not fit in 64 bits"),
            Tree::Float(value) if value.is_finite() => self.print(format_args!("{value:?}")),
            Tree::Float(value) => self.print(format_args!(r#"{{"float":"{value}"}}"#)),
            Tree::String(text) => self.print(Quoted(text)),
            _ => bail!(
                Unsupported,
                "a key must be a string, a number, a boolean or null"
            ),
        }
    }

    /// Packs the value under a key. After a failure the path is that of the node at fault.
    fn child(&mut self, key: &Tree, value: &Tree, depth: usize) -> Result<()> {
        let len = self.path.len();
        heap::print(&mut self.path, format_args!(".{}", key.step()))?;
        self.node(value, depth + 1)?;
        self.path.truncate(len);
        Ok(())
    }

    fn items(&mut self, items: &[Tree], depth: usize, [open, close]: [&str; 2]) -> Result<()> {
        self.print(open)?;
        for (at, item) in items.iter().enumerate() {
            self.print(if at == 0 { "" } else { "," })?;
            self.child(&Tree::Int(at as i128), item, depth)?;
        }
        self.print(close)
    }

    fn node(&mut self, node: &Tree, depth: usize) -> Result<()> {
        match node {
            Tree::List(_) | Tree::Tuple(_) | Tree::Dict(_) if depth == Tree::MAX_DEPTH => {
                bail!(Limit, "the tree is nested deeper than {depth}, the limit")
            }
            Tree::List(items) => self.items(items, depth, ["[", "]"]),
            Tree::Tuple(items) => self.items(items, depth, [r#"{"tuple":["#, "]}"]),
            Tree::Dict(pairs) => {
                self.print(r#"{"dict":["#)?;
                for (at, (key, value)) in pairs.iter().enumerate() {
                    self.print(if at == 0 { "" } else { "," })?;
                    self.scalar(key)?;
                    self.print(",")?;
                    self.child(key, value, depth)?;
                }
                self.print("]}")
            }
            Tree::Tensor(tensor) => {
                let name = self.name()?;
                self.print(format_args!(r#"{{"tensor":{}}}"#, Quoted(&name)))?;
                self.members.grow(1)?.push((name, tensor.share()?));
                Ok(())
            }
            scalar => self.scalar(scalar),
        }
    }
}

fn plain_member(pair: &(Tree, Tree)) -> Option<(&str, &Tensor)> {
    match pair {
        (Tree::String(name), Tree::Tensor(tensor)) if !name.contains('\0') => Some((name, tensor)),
        _ => None,
    }
}

/// A key, as a path spells it.
struct Step<'a>(&'a Tree);

impl fmt::Display for Step<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            Tree::Bool(key) => key.fmt(f),
            Tree::Int(key) => key.fmt(f),
            Tree::Float(key) => write!(f, "{key:?}"),
            Tree::String(key) => f.write_str(key),
            _ => f.write_str("null"),
        }
    }
}

impl Tree {
    /// This key, as a path spells it.
    pub(crate) fn step(&self) -> impl fmt::Display {
        Step(self)
    }

    /// The named tensors that stand for it, to be [saved](crate::file) as any others are: its own
    /// under dotted paths, which are not copied, and a skeleton for the rest.
    ///
    /// A dict of names and tensors needs no skeleton, and neither does one tensor, which is named `""`.
    pub fn members(&self) -> Result<Vec<(String, Tensor)>> {
        match self {
            Self::Tensor(tensor) => Ok(vec![(String::new(), tensor.share()?)]),
            Self::Dict(pairs) if pairs.iter().all(|pair| plain_member(pair).is_some()) => {
                let members = pairs.iter().filter_map(plain_member);
                heap::try_collect(members.map(|(name, t)| Ok((heap::string(name)?, t.share()?))))
            }
            _ => self.with_skeleton(),
        }
    }

    /// As [`Self::members`], for what must have at least one.
    pub(crate) fn some_members(&self) -> Result<Vec<(String, Tensor)>> {
        match self {
            Self::Dict(pairs) if pairs.is_empty() => self.with_skeleton(),
            _ => self.members(),
        }
    }

    fn with_skeleton(&self) -> Result<Vec<(String, Tensor)>> {
        let mut packer = Packer::default();
        packer.print(format_args!("[{VERSION},"))?;
        packer.node(self, 0).map_err(|error| packer.blame(error))?;
        packer.print("]")?;
        let shape = [packer.skeleton.len() as i64];
        let skeleton = Tensor::from_vec(packer.skeleton.into_bytes(), &shape)?;
        (packer.members.grow(1)?).push((SKELETON.into(), skeleton));
        Ok(packer.members)
    }
}
