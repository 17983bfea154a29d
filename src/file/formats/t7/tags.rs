//! The tags, class names and limit that the reader and the writer of .t7 share.

use crate::{
    DType,
    error::{Result, bail},
};

/// The most tables inside one another.
const MAX_DEPTH: usize = 10_000;

pub(super) const NIL: i64 = 0;
pub(super) const NUMBER: i64 = 1;
pub(super) const STRING: i64 = 2;
pub(super) const TABLE: i64 = 3;
pub(super) const TORCH: i64 = 4;
pub(super) const BOOLEAN: i64 = 5;
pub(super) const UNNUMBERED_FUNCTION: i64 = 6;
pub(super) const OLD_FUNCTION: i64 = 7;
pub(super) const FUNCTION: i64 = 8;

/// The middle of a class name such as `torch.FloatTensor`.
pub(super) const TYPES: &[(&str, DType)] = &[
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
pub(super) fn class_dtype(class: &[u8], kind: &str) -> Option<DType> {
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

pub(super) fn check_depth(depth: usize) -> Result<()> {
    if depth > MAX_DEPTH {
        bail!(
            Limit,
            "its nesting is deeper than {MAX_DEPTH} tables, the limit"
        );
    }
    Ok(())
}
