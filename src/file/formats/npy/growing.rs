//! The header of a .npy file whose first extent changes in place.

use std::ops::Range;

use super::{Array, MAGIC, dict_of, header_around, parse, span, start_at};
use crate::{
    DType,
    error::{Result, bail},
    file::core::{Block, Source},
    tensor::layout,
};

/// Where the count of rows ends in the file, if the header has room. It is padded on its left, so nothing
/// else ever moves, and the digits that change lie in one aligned run of 16 bytes.
const COUNT_END: usize = 80;

pub(crate) struct Header {
    pub dtype: DType,
    /// The count of rows, and then the shape of one.
    pub shape: Vec<i64>,
    /// Where the dict and its padding lie. The elements follow.
    pub text: Range<usize>,
}

/// The dict, with its count padded as far as `COUNT_END` or as `room` allows.
fn padded(dtype: DType, shape: &[i64], start: usize, room: usize) -> Result<String> {
    let tight = dict_of(dtype, shape, 0)?;
    let (before, digits) = (tight.find('(').unwrap_or(0) + 1, shape[0].to_string().len());
    let width =
        (COUNT_END - start - before).min(digits + room.saturating_sub(tight.len()).min(COUNT_END));
    dict_of(dtype, shape, width)
}

/// A file of no rows.
pub(crate) fn empty(dtype: DType, row: &[i64]) -> Result<Vec<u8>> {
    let shape = [&[0], row].concat();
    layout::count(&shape, dtype.element_bits(false))?;
    padded(dtype, &shape, MAGIC.len() + 4, usize::MAX).map(|dict| header_around(&dict))
}

impl Header {
    /// Refuses a file that rows cannot be added to, or that would lose something by it.
    pub fn read(source: &Source, whole_rows: bool) -> Result<Self> {
        let (start, size) = (start_at(source, 0)?, source.len() as u64);
        let block = |range, dtype| Ok(Block::plain(source, range, dtype));
        let Array {
            tensor,
            header,
            trailing,
            is_cut,
        } = parse(&start, size, Some(whole_rows), block)??;
        let is_swapped = tensor.block.big_endian && tensor.info.dtype.size() > 1;
        let info = tensor.typed(None, true)?.info;
        let after = source.bytes(trailing.start..trailing.end.min(trailing.start + MAGIC.len()))?;
        let obstacle = match () {
            () if info.shape.is_empty() => "its array has no axes",
            () if !layout::is_contiguous(&info.shape, &info.strides) => "it is in Fortran's order",
            () if is_swapped => "it is big-endian",
            () if !header.is_empty() => "its header holds more than a dict",
            () if !is_cut && after == MAGIC && start_at(source, trailing.start).is_ok() => {
                "it holds a second array, which that would overwrite"
            }
            () => {
                let ((first, end), dtype, shape) = (span(&start)?, info.dtype, info.shape);
                return Ok(Self {
                    dtype,
                    shape,
                    text: first..end,
                });
            }
        };
        bail!(Unsupported, "rows cannot be added to it: {obstacle}")
    }

    /// What to write at `text` for a count of rows.
    pub fn text_for(&self, rows: i64) -> Result<Vec<u8>> {
        let (shape, room) = (
            [&[rows], &self.shape[1..]].concat(),
            self.text.len().saturating_sub(1),
        );
        let mut text = padded(self.dtype, &shape, self.text.start, room)?.into_bytes();
        if text.len() > room {
            bail!(
                Limit,
                "its header has no room for a count of {rows}; convert it to a new file"
            );
        }
        text.resize(room, b' ');
        text.push(b'\n');
        Ok(text)
    }
}
