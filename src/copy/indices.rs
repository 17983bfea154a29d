//! The indices of a gather, in any integer type and layout, a block at a time.

use std::{mem::MaybeUninit, ops::Range, slice};

use super::{
    cast::{Cast, steps::is_integer},
    kernels::cells::Cells,
    loops::Axis,
    settings::Settings,
};
use crate::{
    DType, MAX_RANK,
    error::{Result, bail},
    tensor::{Strided, layout},
};

/// The most indices in a block. A block lies along their last axis.
pub const BLOCK: usize = 256;

pub struct Indices<'a> {
    pub all: Strided<'a>,
    /// The length of their last axis.
    len: usize,
    /// The rows that they choose from.
    rows: i64,
}

impl<'a> Indices<'a> {
    #[inline]
    pub fn new(all: Strided<'a>, rows: i64) -> Result<Self> {
        let (dtype, len) = (all.dtype, all.shape.last().map_or(1, |&len| len as usize));
        if !is_integer(dtype) || dtype.bits() < 8 || dtype.name().is_none() {
            bail!(
                Unsupported,
                "indices is {dtype}; it must hold integers of at least a byte"
            );
        }
        Ok(Self { all, len, rows })
    }

    #[inline]
    pub fn blocks(&self) -> usize {
        (self.all.numel as usize).checked_div(self.len).unwrap_or(0) * self.len.div_ceil(BLOCK)
    }

    /// What gives the row of an index in a block. Even one that has changed since it was checked stays inside.
    #[inline]
    pub fn row(&self) -> impl Fn(i64) -> i64 + use<> {
        let last = (self.rows - 1) as u64;
        move |index| (index as u64).min(last) as i64
    }

    fn resolve(&self, index: i64) -> Result<i64> {
        if index < 0 && self.all.dtype == DType::UINT64 {
            bail!(
                Invalid,
                "index {} is out of range for axis 0 of extent {}",
                index as u64,
                self.rows
            );
        }
        layout::position(index, 0, self.rows)
    }

    /// Gives `take` each of some blocks, counted from the start, with the position of its first index and then
    /// zeros. It stops before a block that has an index out of range.
    #[inline]
    pub fn each(
        &self,
        blocks: Range<usize>,
        settings: &Settings,
        mut take: impl FnMut(&[i64], &mut [i64]) -> Result<()>,
    ) -> Result<()> {
        let Strided {
            shape,
            strides,
            dtype,
            ..
        } = self.all;
        let (widen, size) = (
            Cast::between(DType::INT64, dtype, settings.isa)?,
            dtype.size(),
        );
        let step = strides
            .last()
            .map_or(0, |&stride| (stride as isize).wrapping_mul(size as isize));
        let (mut start, mut room) = ([0; MAX_RANK], MaybeUninit::<[[i64; BLOCK]; 2]>::uninit());
        let [compact, wide] = [0, BLOCK].map(|at| {
            room.as_mut_ptr()
                .cast::<i64>()
                .wrapping_add(at)
                .cast::<u8>()
        });
        for block in blocks {
            let in_line = self.len.div_ceil(BLOCK);
            let (mut line, first) = (block / in_line, block % in_line * BLOCK);
            for (axis, &extent) in shape.iter().enumerate().rev() {
                (line, start[axis]) = match axis + 1 == shape.len() {
                    true => (line, first as i64),
                    false => (line / extent as usize, line as i64 % extent),
                };
            }
            let count = BLOCK.min(self.len - first);
            // SAFETY: the block is inside the indices, and each half of the room holds it in any integer type.
            let indices = unsafe {
                let mut from = self
                    .all
                    .first
                    .offset(layout::offset(&start, strides) as isize * size as isize);
                if step != size as isize || !from.addr().is_multiple_of(size) {
                    let columns = Axis::new(count, size as isize, step);
                    Cells::new(size, compact, from, columns, Axis::ONCE)
                        .copy(&settings.isa.kernels().cells);
                    from = compact;
                }
                if let Some(widen) = &widen {
                    widen.run(wide, from, count);
                    from = wide;
                }
                // An index that is not from 0 to the last row sets the sign bit.
                let signs = |bits, &index: &i64| bits | index | (self.rows - 1).wrapping_sub(index);
                if slice::from_raw_parts(from.cast(), count)
                    .iter()
                    .fold(0, signs)
                    < 0
                {
                    for at in 0..count {
                        *wide.cast::<i64>().add(at) = self.resolve(*from.cast::<i64>().add(at))?;
                    }
                    from = wide;
                }
                slice::from_raw_parts(from.cast(), count)
            };
            take(indices, &mut start)?;
        }
        Ok(())
    }
}
