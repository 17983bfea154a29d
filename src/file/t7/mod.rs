//! Torch7's .t7: one Lua value, which may be a graph of tables, tensors and storages.
//!
//! [`parse`] reads the records into a list of objects. [`paths`] then shows that list as a bundle,
//! and [`graph`] as the graph that it is. Nothing recurses, so depth cannot overflow the stack.

mod cursor;
mod elements;
mod graph;
mod parse;
mod paths;
mod write;

pub use graph::{Graph, Node};
pub(super) use paths::read;
pub(super) use write::Script;

use crate::{
    DType,
    error::{Result, bail},
};

/// The most tables inside one another.
const MAX_DEPTH: usize = 10_000;

const NIL: i64 = 0;
const NUMBER: i64 = 1;
const STRING: i64 = 2;
const TABLE: i64 = 3;
const TORCH: i64 = 4;
const BOOLEAN: i64 = 5;
const UNNUMBERED_FUNCTION: i64 = 6;
const OLD_FUNCTION: i64 = 7;
const FUNCTION: i64 = 8;

/// The middle of a class name such as `torch.FloatTensor`.
const TYPES: &[(&str, DType)] = &[
    ("Byte", DType::UINT8),
    ("Char", DType::INT8),
    ("Short", DType::INT16),
    ("Int", DType::INT32),
    ("Long", DType::INT64),
    ("Half", DType::FLOAT16),
    ("Float", DType::FLOAT32),
    ("Double", DType::FLOAT64),
];

/// The element type of a class whose name ends with `kind`, which is `Tensor` or `Storage`.
fn class_dtype(class: &[u8], kind: &str) -> Option<DType> {
    let name = class
        .strip_prefix(b"torch.")?
        .strip_suffix(kind.as_bytes())?;
    let name = match name.strip_prefix(b"Cuda") {
        Some(b"") => b"Float",
        other => other.unwrap_or(name),
    };
    let found = TYPES.iter().find(|(known, _)| known.as_bytes() == name);
    found.map(|&(_, dtype)| dtype)
}

fn check_depth(depth: usize) -> Result<()> {
    if depth > MAX_DEPTH {
        bail!(
            Limit,
            "its nesting is deeper than {MAX_DEPTH} tables, the limit"
        );
    }
    Ok(())
}
