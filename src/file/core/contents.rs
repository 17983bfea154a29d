//! What a format's parser finds: members, and where their elements are.

use std::{fmt, ops::Range, path::Path, sync::Arc};

use super::{block::Block, source::Source};
use crate::{
    DType, Error, MemberInfo,
    error::{Result, bail},
    heap,
    tensor::{Aliases, layout},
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

/// Text that C can borrow whole, and ask for.
pub(crate) fn visible_nul(text: String) -> Result<String> {
    match text.contains('\0') {
        // The sign has three bytes, and goes into a string that doubles.
        true => heap::need(6 * text.len()).map(|()| text.replace('\0', "\u{2400}")),
        false => Ok(text),
    }
}

/// What the reader of a file says that its elements are, where those have the same size.
#[derive(Clone, Copy)]
pub(crate) struct Retype {
    /// It applies to the elements that the file gives no type.
    pub dtype: DType,
    /// Whether it applies to a .npy file's integers too, in which people keep what NumPy lacks.
    pub integers: bool,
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

    /// Gives it the strides of Fortran's order.
    pub fn make_fortran(&mut self) {
        let reversed: Vec<i64> = self.info.shape.iter().rev().copied().collect();
        self.info.strides = layout::row_major_reversed(&reversed).collect();
    }

    /// This tensor, in the dtype that `retype` gives it. One that is left with none is refused.
    /// `alone` says that it is all of a .npy file.
    pub fn typed(mut self, retype: Option<Retype>, alone: bool) -> Result<Self> {
        let (old, untyped) = (self.info.dtype, self.block.untyped.is_some());
        let integer = matches!(old.code(), DType::CODE_INT | DType::CODE_UINT);
        if let Some(Retype { dtype, integers }) = retype
            && (untyped || integers && integer && alone)
            && dtype.element_bits(false) == old.element_bits(false)
            && let Some(block) = Arc::get_mut(&mut self.block)
        {
            (block.dtype, block.untyped, self.info.dtype) = (dtype, None, dtype);
        }
        self.block.untyped.clone().map_or(Ok(self), Err)
    }

    /// A range of a source, as uint8.
    pub fn bytes(source: &Source, range: Range<usize>) -> Self {
        let shape = vec![range.len() as i64];
        Self::new(Block::plain(source, range, DType::UINT8), shape)
    }

    /// The bytes of its whole block, which must lie in the source as they are.
    pub fn stored_bytes(&self) -> Self {
        let range = self.block.range.clone().unwrap_or_default();
        Self::bytes(&self.block.source, range)
    }
}

/// What a file holds and is not a member. It becomes a [`Skipped`](crate::Skipped).
pub(crate) struct Extra {
    /// It need not be distinct.
    pub name: String,
    /// Why it is not a member, as in "it is not a .npy file". Whatever the bytes leave out belongs
    /// here, since two entries with one name, one cause and the same bytes count as equal.
    pub cause: String,
    /// Of uint8 and one axis, or why they cannot be read.
    pub bytes: Result<FileTensor>,
}

impl Extra {
    /// Bytes that were gathered in memory, if there are any.
    #[cfg(feature = "files")]
    pub fn gathered(name: String, cause: &str, bytes: Vec<u8>) -> Result<Option<Self>> {
        let len @ 1.. = bytes.len() else {
            return Ok(None);
        };
        let source = Source::memory(&crate::Tensor::from_vec(bytes, &[len as i64])?, false)?;
        Ok(Some(Self {
            name,
            cause: cause.into(),
            bytes: Ok(FileTensor::bytes(&source, 0..len)),
        }))
    }

    /// The bytes of a source from `start` on, if there are any.
    pub fn trailing(source: &Source, start: usize, cause: impl Into<String>) -> Option<Self> {
        (start < source.len()).then(|| Self {
            name: "(trailing bytes)".into(),
            cause: cause.into(),
            bytes: Ok(FileTensor::bytes(source, start..source.len())),
        })
    }
}

/// All that a file holds.
pub(crate) struct Contents {
    /// With distinct names. An error stops that member alone.
    pub members: Vec<(String, Result<FileTensor>)>,
    pub skipped: Vec<Extra>,
    /// A JSON object.
    pub metadata: String,
    pub aliases: Option<Aliases>,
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
