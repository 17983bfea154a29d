//! What a call can be given.

use super::pointer::Pointer;
use crate::{
    Scalar, Tensor, Tree,
    error::{Result, bail},
    heap::{self, Grow},
    plan::{Given, Signature},
};

/// An argument of a call: a pointer, or a tensor, a number or a tree that goes with the call. It is for the next
/// input, unless it is [named](Self::named).
///
/// A number takes its input's dtype, which must hold it. A tree's tensors and numbers are for the inputs that are
/// named after their paths: `weights.fc.bias` for `fc.bias` in the argument `weights`. A tree that has no name takes
/// that of the next input up to its first dot, and its paths may also be whole names.
#[derive(Debug, Clone, Copy)]
pub struct Argument<'a> {
    name: Option<&'a str>,
    value: Value<'a>,
}

#[derive(Debug, Clone, Copy)]
enum Value<'a> {
    One(Operand<'a>),
    Tree(&'a Tree),
}

/// What fills one input.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub enum Operand<'a> {
    /// An object at the location.
    Pointer(&'a Pointer),
    /// A tensor here, which is copied there.
    Tensor(&'a Tensor),
    /// A number.
    Number(Scalar),
}

macro_rules! operand_from {
    ($($from:ty => $made:expr;)*) => {$(
        impl<'a> From<$from> for Operand<'a> {
            fn from(value: $from) -> Self {
                $made(value)
            }
        }
    )*};
}

operand_from! {
    &'a Pointer => Self::Pointer;
    &'a Tensor => Self::Tensor;
    i64 => |number| Self::Number(Scalar::Int(number));
    f64 => |number| Self::Number(Scalar::Float(number));
}

impl<'a, T: Into<Operand<'a>>> From<T> for Argument<'a> {
    fn from(value: T) -> Self {
        Self {
            name: None,
            value: Value::One(value.into()),
        }
    }
}

impl<'a> From<&'a Tree> for Argument<'a> {
    fn from(tree: &'a Tree) -> Self {
        Self {
            name: None,
            value: Value::Tree(tree),
        }
    }
}

impl<'a> Argument<'a> {
    /// The same, for the input of this name.
    #[must_use]
    pub fn named(self, name: &'a str) -> Self {
        Self {
            name: Some(name),
            ..self
        }
    }

    /// The operands, in the order of a plan's inputs.
    pub(super) fn arrange(all: &[Self], signature: &Signature) -> Result<Vec<Option<Operand<'a>>>> {
        let given = |argument: &Self| {
            let given = match argument.value {
                Value::One(operand) => Given::One(operand),
                Value::Tree(tree @ (Tree::List(_) | Tree::Tuple(_) | Tree::Dict(_))) => {
                    let mut leaves = Vec::new();
                    add_leaves(tree, "", 0, &mut leaves)?;
                    Given::Leaves(leaves)
                }
                Value::Tree(leaf) => Given::One(Operand::of_leaf(leaf, "a tree")?),
            };
            Ok::<_, crate::Error>((argument.name, given))
        };
        signature.arrange(heap::try_collect(all.iter().map(given))?)
    }
}

impl<'a> Operand<'a> {
    pub(crate) fn of_leaf(leaf: &'a Tree, path: &str) -> Result<Self> {
        Ok(Self::Number(match *leaf {
            Tree::Tensor(ref tensor) => return Ok(Self::Tensor(tensor)),
            Tree::Bool(value) => Scalar::Bool(value),
            Tree::Int(value) => {
                i64::try_from(value).map_or(Scalar::UInt(value as u64), Scalar::Int)
            }
            Tree::Float(value) => Scalar::Float(value),
            _ => bail!(
                Invalid,
                "{path:?} is neither a tensor nor a number, so no plan can take it"
            ),
        }))
    }
}

fn add_leaves<'a>(
    tree: &'a Tree,
    path: &str,
    depth: usize,
    leaves: &mut Vec<(String, Operand<'a>)>,
) -> Result<()> {
    if depth > Tree::MAX_DEPTH {
        bail!(Limit, "a tree has more than {} levels", Tree::MAX_DEPTH);
    }
    let dot = if depth == 0 { "" } else { "." };
    let mut add = |key: &dyn std::fmt::Display, child| {
        add_leaves(
            child,
            &heap::text(format_args!("{path}{dot}{key}"))?,
            depth + 1,
            leaves,
        )
    };
    match tree {
        Tree::List(items) | Tree::Tuple(items) => items
            .iter()
            .enumerate()
            .try_for_each(|(at, item)| add(&at, item)),
        Tree::Dict(pairs) => pairs
            .iter()
            .try_for_each(|(key, value)| add(&key.step(), value)),
        leaf => {
            leaves
                .grow(1)?
                .push((path.into(), Operand::of_leaf(leaf, path)?));
            Ok(())
        }
    }
}
