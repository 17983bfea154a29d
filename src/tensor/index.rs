//! Slicing and selecting, with Python's meaning.

use super::{
    handle::Tensor,
    layout::{self, Dims, MAX_RANK},
};
use crate::error::{Result, bail};

/// One entry of a NumPy-style basic index.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Index {
    /// One position, which removes the axis. A negative one counts from the end.
    At(i64),
    /// A range, as in a Python slice.
    Slice {
        /// The first position. `None` is the end that `step` starts from.
        start: Option<i64>,
        /// The position to stop before. `None` goes all the way.
        stop: Option<i64>,
        /// The distance between positions: not zero, and negative to go backwards.
        step: i64,
    },
    /// A new axis of extent 1.
    NewAxis,
    /// All the axes that no other entry names.
    Ellipsis,
}

/// One axis after slicing.
struct Sliced {
    extent: i64,
    stride: i64,
    offset: i64,
}

/// Slices an axis. A product can wrap only where it is never used: in an empty result, or as the
/// stride of a single position.
fn slice_axis(extent: i64, stride: i64, start: i64, stop: i64, step: i64) -> Result<Sliced> {
    if step == 0 {
        bail!(Invalid, "step is 0; a slice must move");
    }
    let (low, high) = if step > 0 {
        (0, extent)
    } else {
        (-1, extent - 1)
    };
    let clamp = |position: i64| {
        if position < 0 {
            position + extent
        } else {
            position
        }
        .clamp(low, high)
    };
    let (start, stop) = (clamp(start), clamp(stop));
    let distance = if step > 0 { stop - start } else { start - stop };
    let extent = distance
        .max(0)
        .cast_unsigned()
        .div_ceil(step.unsigned_abs()) as i64;
    Ok(Sliced {
        extent,
        stride: if extent > 1 {
            stride.wrapping_mul(step)
        } else {
            stride
        },
        offset: start.wrapping_mul(stride),
    })
}

impl Tensor {
    /// A range along one axis, as in a Python slice. `i64::MIN` and `i64::MAX` are past either end.
    pub fn slice(&self, axis: i32, start: i64, stop: i64, step: i64) -> Result<Self> {
        let axis = layout::axis(axis, self.ndim())?;
        let (mut shape, mut strides) = (Dims::new(), Dims::new());
        shape.extend(self.shape().iter().copied());
        strides.extend(self.strides().iter().copied());
        let sliced = slice_axis(shape[axis], strides[axis], start, stop, step)?;
        (shape[axis], strides[axis]) = (sliced.extent, sliced.stride);
        self.view(self.laid_out(&shape, &strides), sliced.offset)
    }

    /// One position along an axis, which the result no longer has.
    pub fn select(&self, axis: i32, index: i64) -> Result<Self> {
        let axis = layout::axis(axis, self.ndim())?;
        let position = layout::position(index, axis, self.shape()[axis])?;
        let (mut shape, mut strides) = (Dims::new(), Dims::new());
        for kept in (0..self.ndim()).filter(|&other| other != axis) {
            shape.push(self.shape()[kept]);
            strides.push(self.strides()[kept]);
        }
        self.view(
            self.laid_out(&shape, &strides),
            position.wrapping_mul(self.strides()[axis]),
        )
    }

    /// The view that NumPy's basic indexing gives. Axes that are not named are kept whole.
    pub fn index(&self, entries: &[Index]) -> Result<Self> {
        let count =
            |wanted: fn(&Index) -> bool| entries.iter().filter(|entry| wanted(entry)).count();
        let removed = count(|entry| matches!(entry, Index::At(_)));
        let named = removed + count(|entry| matches!(entry, Index::Slice { .. }));
        let ellipses = count(|entry| matches!(entry, Index::Ellipsis));
        let Some(unnamed) = self.ndim().checked_sub(named) else {
            bail!(
                Invalid,
                "too many indices: {named} for a tensor of rank {}",
                self.ndim()
            );
        };
        if ellipses > 1 {
            bail!(
                Invalid,
                "the index has {ellipses} ellipses; it may have one"
            );
        }
        let rank = self.ndim() - removed + count(|entry| matches!(entry, Index::NewAxis));
        if rank > MAX_RANK {
            bail!(
                Limit,
                "the index gives rank {rank}; the rank must be at most {MAX_RANK}"
            );
        }

        let (extents, steps) = (self.shape(), self.strides());
        let (mut shape, mut strides) = (Dims::new(), Dims::new());
        let (mut axis, mut offset) = (0, 0i64);
        let implied = (ellipses == 0).then_some(&Index::Ellipsis);
        for entry in entries.iter().chain(implied) {
            match *entry {
                Index::At(index) => {
                    let position = layout::position(index, axis, extents[axis])?;
                    offset = offset.wrapping_add(position.wrapping_mul(steps[axis]));
                    axis += 1;
                }
                Index::Slice { start, stop, step } => {
                    let (from, to) = if step < 0 {
                        (i64::MAX, i64::MIN)
                    } else {
                        (0, i64::MAX)
                    };
                    let (start, stop) = (start.unwrap_or(from), stop.unwrap_or(to));
                    let sliced = slice_axis(extents[axis], steps[axis], start, stop, step)?;
                    shape.push(sliced.extent);
                    strides.push(sliced.stride);
                    offset = offset.wrapping_add(sliced.offset);
                    axis += 1;
                }
                Index::NewAxis => {
                    shape.push(1);
                    strides.push(0);
                }
                Index::Ellipsis => {
                    shape.extend(extents[axis..][..unnamed].iter().copied());
                    strides.extend(steps[axis..][..unnamed].iter().copied());
                    axis += unnamed;
                }
            }
        }
        self.view(self.laid_out(&shape, &strides), offset)
    }
}
