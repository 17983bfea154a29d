//! What a format's parser finds: members, and where their elements are.

use std::{fmt, path::Path, sync::Arc};

use super::block::Block;
use crate::{
    Error, MemberInfo,
    error::{Result, bail},
    tensor::layout,
};

/// The most members of a file or a checkpoint.
const MAX_MEMBERS: usize = 1_000_000;

/// The most bytes in a safetensors header, as in its own library, and in a checkpoint's index.
pub(crate) const MAX_JSON: usize = 100_000_000;

pub(crate) fn check_count(count: usize) -> Result<()> {
    if count > MAX_MEMBERS {
        bail!(Limit, "it has more than {MAX_MEMBERS} members, the limit");
    }
    Ok(())
}

/// Refuses a size past its limit. `fact` states the size, as in "the index has 12 bytes".
pub(crate) fn check_limit(size: usize, limit: usize, fact: fmt::Arguments<'_>) -> Result<()> {
    if size > limit {
        bail!(Limit, "{fact}; the limit is {limit}");
    }
    Ok(())
}

/// A tensor in a file, whose elements lie inside its block.
#[derive(Clone)]
pub(crate) struct FileTensor {
    pub block: Arc<Block>,
    /// The position of its first element among the block's.
    pub offset: i64,
    pub info: MemberInfo,
}

impl FileTensor {
    /// All of a block, in row-major order. The shape must have as many elements as the block.
    pub fn new(block: impl Into<Arc<Block>>, shape: Vec<i64>) -> Self {
        let block: Arc<Block> = block.into();
        let info = MemberInfo {
            dtype: block.dtype,
            strides: layout::row_major(&shape).to_vec(),
            shape,
        };
        Self {
            block,
            offset: 0,
            info,
        }
    }
}

/// A file's members and metadata.
pub(crate) struct Contents {
    /// With distinct names. An error stops that member alone.
    pub members: Vec<(String, Result<FileTensor>)>,
    /// A JSON object.
    pub metadata: String,
}

/// Says in an error which file it is about.
#[derive(Clone)]
pub(crate) struct Label(Arc<str>);

impl Label {
    pub fn path(path: &Path) -> Self {
        Self(format!("{path:?}").into())
    }

    pub fn bytes() -> Self {
        Self("bytes".into())
    }

    pub fn file(&self, error: Error) -> Error {
        error.context(&self.0)
    }

    pub fn member(&self, name: &str, error: Error) -> Error {
        match name {
            "" => self.file(error),
            _ => error.context(format_args!("{}, member {name:?}", self.0)),
        }
    }
}
