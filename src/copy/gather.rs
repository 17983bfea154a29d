//! Copying the rows of a tensor that an index chooses.
//!
//! A long row is a copy of its own. Short ones are moved many at a time as cells, through a buffer if they are
//! then to be converted.

use std::{mem::MaybeUninit, ops::Range};

use super::{
    arch,
    cast::{Cast, steps::is_integer},
    kernels::{LINE, cells::Cells},
    loops::{Axis, Odometer, Offsets, volume},
    output::Output,
    plan::CopyPlan,
    scaling::Scaling,
    settings::Settings,
    target::{Converter, Region, Target},
};
use crate::{
    DType, MAX_RANK, Tensor,
    error::{Result, bail},
    tensor::{
        Strided,
        layout::{self, Dims},
    },
};

/// The indices that are taken at a time.
const BLOCK: usize = 256;
/// The bytes of rows that are converted at a time. A row is long from a quarter of that.
const BUFFER: usize = 8 << 10;
/// A row that is one run, and is not converted, is long from this many bytes.
const LONGEST_CELL: u64 = 32 << 10;

/// Copies the rows of `src` that `indices` name, as `src[indices]` does in NumPy.
///
/// The indices are integers of any shape, and a negative one counts from the end. The result has their shape
/// and then that of a row. The rest is as in [`stack`](crate::stack).
///
/// ```
/// use dlferry::{Output, Tensor};
///
/// let (table, order) = (Tensor::from_vec(vec![0, 1, 10, 11, 20, 21], &[3, 2])?, Tensor::from_vec(vec![-1, 0], &[2])?);
/// assert_eq!(dlferry::gather(&table, &order, Output::New, None)?.to_vec::<i32>()?, [20, 21, 0, 1]);
/// # Ok::<(), dlferry::Error>(())
/// ```
pub fn gather(
    src: &Tensor,
    indices: &Tensor,
    output: Output<'_>,
    scaling: Option<&Scaling<'_>>,
) -> Result<Tensor> {
    gather_with(
        &src.strided(),
        &indices.strided(),
        output,
        scaling,
        output.settings()?,
    )
}

/// Indices, as lines along their last axis.
struct Indices<'a> {
    all: Strided<'a>,
    widen: Option<Cast>,
    /// The length of a line, and the blocks in one.
    len: usize,
    blocks: usize,
    /// The rows that they choose from.
    rows: i64,
    settings: Settings,
}

/// All that threads share.
struct Gather<'a> {
    target: &'a Target<'a>,
    converter: Converter,
    src: Strided<'a>,
    indices: Indices<'a>,
}

// SAFETY: threads only read the source and the indices, and fill different rows.
unsafe impl Sync for Gather<'_> {}

impl Indices<'_> {
    fn count(&self) -> usize {
        (self.all.numel as usize).checked_div(self.len).unwrap_or(0) * self.blocks
    }

    /// Reads a block of them as they are, and puts the position of its first in `start`.
    #[inline]
    fn read<'b>(
        &self,
        block: usize,
        start: &mut [i64],
        room: &'b mut MaybeUninit<[[i64; BLOCK]; 2]>,
    ) -> &'b mut [i64] {
        let (mut line, first) = (block / self.blocks, block % self.blocks * BLOCK);
        let (shape, size) = (self.all.shape, self.all.dtype.size());
        for axis in (0..shape.len()).rev() {
            let extent = shape[axis] as usize;
            (line, start[axis]) = if axis + 1 == shape.len() {
                (line, first as i64)
            } else {
                (line / extent, (line % extent) as i64)
            };
        }
        let offset: i64 = start
            .iter()
            .zip(self.all.strides)
            .map(|(&at, &stride)| at.wrapping_mul(stride))
            .sum();
        let (count, wide) = (BLOCK.min(self.len - first), room.as_mut_ptr().cast::<u8>());
        let step = self
            .all
            .strides
            .last()
            .map_or(0, |&stride| (stride as isize).wrapping_mul(size as isize));
        // SAFETY: the block is inside the indices, and each half of the room holds it in any integer type.
        unsafe {
            let mut from = self
                .all
                .first
                .offset(offset as isize * size as isize)
                .cast_const();
            if step != size as isize {
                let compact = wide.add(BLOCK * size_of::<i64>());
                let columns = Axis::new(count, size as isize, step);
                Cells::new(size, compact, from, columns, Axis::ONCE)
                    .copy(&self.settings.isa.kernels().cells);
                from = compact;
            }
            match &self.widen {
                Some(widen) => widen.run(wide, from, count),
                None => wide.copy_from_nonoverlapping(from, count * size),
            }
            std::slice::from_raw_parts_mut(wide.cast(), count)
        }
    }

    /// Makes each of a block count from the start, or refuses it. No check is relied on from before, so indices
    /// that change meanwhile cannot lead outside the source.
    #[inline]
    fn resolve(&self, block: &mut [i64]) -> Result<()> {
        let (rows, is_signed) = (self.rows, self.all.dtype != DType::UINT64);
        // An index that is not from 0 to the last row sets the sign bit.
        let outside = block.iter().fold(0, |bits, &index| {
            bits | index | (rows - 1).wrapping_sub(index)
        });
        for index in block.iter_mut().filter(|_| outside < 0) {
            if *index < 0 && !is_signed {
                bail!(
                    Invalid,
                    "index {} is out of range for axis 0 of extent {rows}",
                    *index as u64
                );
            }
            *index = layout::position(*index, 0, rows)?;
        }
        Ok(())
    }

    /// Gives `take` each of some blocks, with the position in the result of its first row.
    #[inline]
    fn each(
        &self,
        blocks: Range<usize>,
        mut take: impl FnMut(&mut [i64], &mut [i64]) -> Result<()>,
    ) -> Result<()> {
        let (mut start, mut room) = ([0; MAX_RANK], MaybeUninit::uninit());
        for block in blocks {
            let indices = self.read(block, &mut start, &mut room);
            self.resolve(indices)?;
            take(indices, &mut start)?;
        }
        Ok(())
    }
}

pub(super) fn gather_with(
    src: &Strided<'_>,
    indices: &Strided<'_>,
    output: Output<'_>,
    scaling: Option<&Scaling<'_>>,
    settings: Settings,
) -> Result<Tensor> {
    src.check_readable("src")?;
    indices.check_readable("indices")?;
    let (Some((&rows, row)), dtype) = (src.shape.split_first(), indices.dtype) else {
        bail!(Invalid, "src has no axes, and so no rows");
    };
    if !is_integer(dtype) || dtype.name().is_none() || dtype.bits() < 8 {
        bail!(
            Unsupported,
            "indices is {dtype}; it must hold integers of at least a byte"
        );
    }
    layout::check_rank(indices.shape.len() + row.len())?;
    let shape = Dims::from_iter(indices.shape.iter().chain(row).copied());
    let result = output.tensor(&shape, src, scaling)?;
    let target = Target::new(result.strided(), "out", scaling, settings)?;
    let (saved_src, saved_indices) = (target.saved(src)?, target.saved(indices)?);
    let len = indices.shape.last().map_or(1, |&len| len as usize);
    let gather = Gather {
        target: &target,
        converter: target.converter(src.dtype)?,
        src: saved_src.as_ref().map_or(*src, Tensor::strided),
        indices: Indices {
            all: saved_indices.as_ref().map_or(*indices, Tensor::strided),
            widen: Cast::between(DType::INT64, dtype, settings.isa)?,
            len,
            blocks: len.div_ceil(BLOCK),
            rows,
            settings,
        },
    };
    let blocks = gather.indices.count();
    // A new result is dropped after a failure, and one block is checked before any of it is copied.
    if matches!(output, Output::Into(_)) && blocks > 1 || result.numel() == 0 {
        gather.indices.each(0..blocks, |_, _| Ok(()))?;
    }
    if result.numel() != 0 {
        gather.run()?;
    }
    drop(target);
    Ok(result)
}

impl Gather<'_> {
    fn run(&self) -> Result<()> {
        let (target, src, blocks) = (self.target, &self.src, self.indices.count());
        let (dst, rank) = (&target.dst, self.indices.all.shape.len());
        let row = Strided {
            shape: &src.shape[1..],
            strides: &src.strides[1..],
            numel: dst.numel / self.indices.all.numel,
            ..*src
        };
        let is_packed = !(dst.element_bits() | src.element_bits()).is_multiple_of(8);
        let is_direct = matches!(self.converter, Converter::Cast(None));
        let are_runs = || {
            [row.strides, &dst.strides[rank..]]
                .iter()
                .all(|strides| layout::is_contiguous(row.shape, strides))
        };
        if is_packed
            || rank == 0
            || row.nbytes()
                > if is_direct && are_runs() {
                    LONGEST_CELL
                } else {
                    BUFFER as u64 / 4
                }
        {
            return self.indices.each(0..blocks, |indices, start| {
                self.long_rows(indices, &start[..dst.shape.len()])
            });
        }
        // Where rows go first, and the step from one to the next there.
        let (compact, mut plan) = (layout::row_major(row.shape), CopyPlan::default());
        let (strides, pitch) = if is_direct {
            (&dst.strides[rank..], dst.strides[rank - 1])
        } else {
            (&compact[..], row.numel)
        };
        plan.fill(&Strided { strides, ..row }, &row)?;
        let size = plan.src_size as isize;
        let rows = Rows {
            plan: &plan,
            dst_step: (pitch as isize).wrapping_mul(size),
            src_step: (src.strides[0] as isize).wrapping_mul(size),
        };
        target.in_parts(blocks, blocks, src.element_bits(), |blocks, settings| {
            self.indices.each(blocks, |indices, start| {
                if !is_direct {
                    return self.converted_rows(&rows, indices, start, settings);
                }
                let offset: i64 = start
                    .iter()
                    .zip(self.target.dst.strides)
                    .map(|(&at, &stride)| at.wrapping_mul(stride))
                    .sum();
                // SAFETY: the indices are resolved, and their rows follow `start` in the destination.
                unsafe {
                    rows.copy(
                        self.target.dst.first.offset(offset as isize * size),
                        self.src.first,
                        indices,
                        settings,
                    )
                };
                Ok(())
            })
        })
    }

    /// The source as a box of the destination, with `count` rows that are `pitch` elements apart.
    fn boxed(&self, count: i64, pitch: i64, row_strides: &[i64]) -> (Dims, Dims) {
        let rank = self.indices.all.shape.len();
        let outer = || (1..=rank).map(|axis| if axis == rank { (count, pitch) } else { (1, 0) });
        let row = self.src.shape[1..]
            .iter()
            .copied()
            .zip(row_strides.iter().copied());
        outer().chain(row).unzip()
    }

    fn long_rows(&self, indices: &[i64], first: &[i64]) -> Result<()> {
        let (shape, strides) = self.boxed(1, 0, &self.src.strides[1..]);
        let (rank, all) = (
            self.indices.all.shape.len(),
            self.indices.all.numel as usize,
        );
        self.target.in_parts(
            indices.len(),
            all,
            self.src.element_bits(),
            |positions, settings| {
                let (this, mut start) = (&*self, Dims::from_iter(first.iter().copied()));
                let src = Strided {
                    shape: &shape,
                    strides: &strides,
                    ..this.src
                };
                for at in positions {
                    if let Some(axis) = rank.checked_sub(1) {
                        start[axis] = first[axis] + at as i64;
                    }
                    let region = Region {
                        start: &start,
                        src,
                        skipped: indices[at].wrapping_mul(this.src.strides[0]),
                    };
                    // SAFETY: the index is resolved, and a source that overlaps the destination was saved.
                    unsafe { this.target.fill(&region, &this.converter, settings) }?;
                }
                Ok(())
            },
        )
    }

    #[inline(never)]
    fn converted_rows(
        &self,
        rows: &Rows<'_>,
        indices: &mut [i64],
        start: &mut [i64],
        settings: &Settings,
    ) -> Result<()> {
        #[repr(align(64))]
        struct Buffer(MaybeUninit<[u8; BUFFER]>);
        let (mut buffer, compact) = (
            Buffer(MaybeUninit::uninit()),
            layout::row_major(&self.src.shape[1..]),
        );
        let (first, rank) = (buffer.0.as_mut_ptr().cast(), self.indices.all.shape.len());
        for indices in indices.chunks_mut(BUFFER / rows.dst_step as usize) {
            let (shape, strides) = self.boxed(
                indices.len() as i64,
                self.src.shape[1..].iter().product(),
                &compact,
            );
            let src = Strided {
                first,
                shape: &shape,
                strides: &strides,
                ..self.src
            };
            let region = Region {
                start: &start[..shape.len()],
                src,
                skipped: 0,
            };
            // SAFETY: the indices are resolved, and their rows fit the buffer, which is then the region's source.
            unsafe {
                rows.copy(first, self.src.first, indices, settings);
                self.target.fill(&region, &self.converter, settings)?;
            }
            start[rank - 1] += indices.len() as i64;
        }
        Ok(())
    }
}

/// How to move short rows as they are.
struct Rows<'a> {
    /// That of one row.
    plan: &'a CopyPlan,
    dst_step: isize,
    src_step: isize,
}

impl Rows<'_> {
    /// Copies the rows at `indices`, which become their offsets.
    ///
    /// # Safety
    /// Those rows can be read, and as many can be written from `dst` on.
    #[inline]
    unsafe fn copy(&self, dst: *mut u8, src: *const u8, indices: &mut [i64], settings: &Settings) {
        let (plan, run) = (self.plan, self.plan.run());
        let ((dst, src), size) = (plan.origins(dst, src), run * plan.src_size);
        indices
            .iter_mut()
            .for_each(|index| *index = index.wrapping_mul(self.src_step as i64));
        // SAFETY: the two types are the same on every target.
        let offsets = unsafe { &*(std::ptr::from_ref(indices) as *const [isize]) };
        let axes = &plan.axes[usize::from(run > 1)..];
        let (inner, outer) = axes.split_first().unwrap_or((&Axis::ONCE, &[]));
        // The processor overlaps the misses of small rows by itself, and larger ones are asked for in turns.
        let at_once = if (LINE + 1..16 * LINE).contains(&size) {
            16 * LINE / size
        } else {
            BLOCK
        };
        for (turn, some) in offsets.chunks(at_once).enumerate() {
            for &offset in offsets.iter().skip((turn + 2) * at_once).take(at_once) {
                (0..size.min(4 * LINE)).step_by(LINE).for_each(|at| {
                    arch::prefetch_scattered(src.wrapping_offset(offset).wrapping_add(at))
                });
            }
            let (dst, mut position) = (
                dst.wrapping_offset((turn * at_once) as isize * self.dst_step),
                Odometer::at(outer, 0),
            );
            for _ in 0..volume(outer) {
                let columns = Axis::new(some.len(), self.dst_step, 0);
                let cells = Cells::new(
                    size,
                    dst.wrapping_offset(position.dst),
                    src.wrapping_offset(position.src),
                    columns,
                    *inner,
                );
                // SAFETY: these are cells of the caller's rows.
                unsafe {
                    Cells {
                        src_columns: Offsets::Table(some),
                        ..cells
                    }
                    .copy(&settings.isa.kernels().cells)
                };
                position.advance();
            }
        }
    }
}
