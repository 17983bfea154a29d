//! A run of elements in a file, as it is stored, and turning it into a tensor's storage.

use std::{ops::Range, slice};

use super::{OpenOptions, source::Source};
use crate::{
    DType, Tensor,
    error::{Result, bail},
};

/// A way of storing elements that takes more than reading them: it converts them, or checks them.
pub(super) trait Coding: Send + Sync {
    /// Why the elements cannot be viewed, as in "it is compressed".
    fn obstacle(&self) -> &'static str;

    fn decoder(&self, source: &Source) -> Result<Box<dyn Decoder>>;
}

/// Gives a block's elements in order.
pub(super) trait Decoder: Send {
    /// Fills `target` with the next elements.
    fn read(&mut self, target: &mut [u8]) -> Result<()>;

    /// Checks whatever can be checked only after the last element.
    fn finish(&mut self) -> Result<()> {
        Ok(())
    }
}

/// It has a `range`, a `coding` or both.
pub(super) struct Block {
    pub source: Source,
    pub dtype: DType,
    /// The bytes of the elements, once they are decoded.
    pub len: usize,
    /// Where the elements lie, if they are in the source as they are.
    pub range: Option<Range<usize>>,
    /// What a copy is read through.
    pub coding: Option<Box<dyn Coding>>,
    /// Whether the decoded elements are.
    pub big_endian: bool,
}

/// The bytes of one number in an element.
pub(super) fn word(dtype: DType) -> usize {
    dtype.component().size()
}

/// Changes the byte order of elements.
pub(super) fn swap(bytes: &mut [u8], dtype: DType) {
    macro_rules! each {
        ($int:ty) => {
            for word in bytes.as_chunks_mut().0 {
                *word = <$int>::from_be_bytes(*word).to_le_bytes();
            }
        };
    }
    match word(dtype) {
        2 => each!(u16),
        4 => each!(u32),
        8 => each!(u64),
        _ => {}
    }
}

/// The bytes of a contiguous tensor.
///
/// # Safety
/// The caller has just allocated it, and has not shared it.
pub(super) unsafe fn bytes_mut(tensor: &mut Tensor) -> &mut [u8] {
    // SAFETY: a new tensor is writable, and has this many bytes, which nothing else can reach.
    unsafe { slice::from_raw_parts_mut(tensor.data(), tensor.nbytes() as usize) }
}

impl Block {
    pub fn plain(source: &Source, range: Range<usize>, dtype: DType, big_endian: bool) -> Self {
        Self {
            source: source.clone(),
            dtype,
            len: range.len(),
            range: Some(range),
            coding: None,
            big_endian,
        }
    }

    /// The number of elements.
    pub fn count(&self) -> i64 {
        (self.len as u128 * 8 / u128::from(self.dtype.element_bits(false))) as i64
    }

    /// Where the elements can be viewed, or why they cannot.
    pub fn viewable(&self, unaligned: bool) -> Result<Range<usize>, &'static str> {
        let Some(range) = self.range.clone() else {
            return Err(self.coding.as_ref().map_or("", |coding| coding.obstacle()));
        };
        let first = self.source.bytes().as_ptr().addr() + range.start;
        // PyTorch crashes on complex128 that is aligned only to its parts. Bytes in memory get no
        // such demand, since a host's arrays and strings are often aligned to no more than 8.
        let alignment = match self.source {
            Source::Mapped(_) => self.dtype.size(),
            Source::Memory(_) => word(self.dtype),
        };
        match word(self.dtype) {
            _ if range.is_empty() => Ok(range),
            2.. if self.big_endian => Err("it is big-endian"),
            _ if !(unaligned || first.is_multiple_of(alignment)) => {
                Err("it is not aligned to its element")
            }
            _ => Ok(range),
        }
    }

    /// The elements as a tensor of one axis: a view if that is possible and wanted.
    pub fn load(&self, options: OpenOptions) -> Result<Tensor> {
        match self.viewable(options.unaligned) {
            _ if options.copy => self.copied(),
            Ok(range) => self.source.view(range, self.dtype, &[self.count()], None),
            Err(obstacle) if options.no_copy => bail!(NeedsCopy, "a copy is needed: {obstacle}"),
            Err(_) if self.source.is_read_only() => self.copied()?.read_only(),
            Err(_) => self.copied(),
        }
    }

    pub fn copied(&self) -> Result<Tensor> {
        let mut copy = Tensor::empty(self.dtype, &[self.count()])?;
        if let Some(coding) = &self.coding {
            let mut decoder = coding.decoder(&self.source)?;
            // SAFETY: it was allocated just above.
            decoder.read(unsafe { bytes_mut(&mut copy) })?;
            decoder.finish()?;
        } else if let Some(range) = self.range.clone() {
            crate::copy(
                &copy,
                &self.source.view(range, self.dtype, copy.shape(), None)?,
            )?;
        }
        if self.big_endian {
            // SAFETY: it was allocated above, and has not been shared.
            swap(unsafe { bytes_mut(&mut copy) }, self.dtype);
        }
        Ok(copy)
    }
}
