//! Views that choose or rearrange axes. None copies, and each inherits read-only.

use super::{
    desc::Desc,
    flags::Flags,
    handle::Tensor,
    layout::{self, Dims, MAX_RANK},
};
use crate::error::{Result, bail, error};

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

/// The extent, stride and offset of a sliced axis. A product can wrap only where it is never used:
/// in an empty result, or as the stride of a single position.
fn slice_axis(extent: i64, stride: i64, [start, stop, step]: [i64; 3]) -> Result<(i64, i64, i64)> {
    let (low, high) = match step {
        0 => bail!(Invalid, "step is 0; a slice must move"),
        1.. => (0, extent),
        _ => (-1, extent - 1),
    };
    let clamp = |position| layout::from_start(position, extent).clamp(low, high);
    let (start, stop) = (clamp(start), clamp(stop));
    let distance = if step > 0 { stop - start } else { start - stop };
    let extent = (distance.max(0) as u64).div_ceil(step.unsigned_abs()) as i64;
    let step = if extent > 1 { step } else { 1 };
    let offset = start.wrapping_mul(stride);
    Ok((extent, stride.wrapping_mul(step), offset))
}

/// The shape, the strides and the offset that an index makes of a valid layout.
#[inline]
pub(crate) fn indexed(
    extents: &[i64],
    steps: &[i64],
    entries: &[Index],
) -> Result<(Dims, Dims, i64)> {
    let count = |wanted: fn(&Index) -> bool| entries.iter().filter(|entry| wanted(entry)).count();
    let removed = count(|entry| matches!(entry, Index::At(_)));
    let named = removed + count(|entry| matches!(entry, Index::Slice { .. }));
    let ellipses = count(|entry| matches!(entry, Index::Ellipsis));
    let Some(unnamed) = extents.len().checked_sub(named) else {
        bail!(
            Invalid,
            "too many indices: {named} for a tensor of rank {}",
            extents.len()
        );
    };
    if ellipses > 1 {
        bail!(
            Invalid,
            "the index has {ellipses} ellipses; it may have one"
        );
    }
    let rank = extents.len() - removed + count(|entry| matches!(entry, Index::NewAxis));
    if rank > MAX_RANK {
        bail!(
            Limit,
            "the index gives rank {rank}; the rank must be at most {MAX_RANK}"
        );
    }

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
                let (from, to) = match step {
                    ..0 => (i64::MAX, i64::MIN),
                    _ => (0, i64::MAX),
                };
                let range = [start.unwrap_or(from), stop.unwrap_or(to), step];
                let (extent, stride, skipped) = slice_axis(extents[axis], steps[axis], range)?;
                shape.push(extent);
                strides.push(stride);
                offset = offset.wrapping_add(skipped);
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
    Ok((shape, strides, offset))
}

impl Tensor {
    /// A view as `desc`, moved by `offset` elements. Every view but a share is made here, and is
    /// checked against the storage, so a slip in a caller's arithmetic cannot reach other memory.
    #[inline]
    pub(super) fn view(&self, mut desc: Desc<'_>, offset: i64) -> Result<Self> {
        let outside = || {
            error!(
                Invalid,
                "shape {:?} with strides {:?} at offset {offset} reaches outside the storage of {} bytes",
                desc.shape,
                desc.strides.unwrap_or_default(),
                self.storage_bounds().len()
            )
        };
        // An empty view stays where it is: it has no first element to move to.
        if offset != 0 && !desc.shape.contains(&0) {
            let bits = i128::from(offset) * i128::from(desc.element_bits());
            if bits & 7 != 0 {
                bail!(
                    NeedsCopy,
                    "a view of packed {} at element {offset} would start inside a byte",
                    desc.dtype
                );
            }
            let moved = i128::from(desc.byte_offset) + (bits >> 3);
            // DLPack's offset has no sign. Only `data` that is an address can have elements before
            // it, so moving that is safe on any device.
            let back = isize::try_from(moved.min(0)).map_err(|_| outside())?;
            if desc.data.addr() < back.unsigned_abs() {
                return Err(outside());
            }
            desc.data = desc.data.wrapping_byte_offset(back);
            desc.byte_offset = u64::try_from(moved.max(0)).map_err(|_| outside())?;
        }
        let (numel, span) = desc.validate()?;
        let bounds = self.storage_bounds();
        if numel != 0 && (span.start < bounds.start || span.end > bounds.end) {
            return Err(outside());
        }
        // SAFETY: `desc` was just validated, and lies inside the storage.
        unsafe { self.sibling(&desc, numel) }
    }

    /// A range along one axis, as in a Python slice. `i64::MIN` and `i64::MAX` are past either end.
    pub fn slice(&self, axis: i32, start: i64, stop: i64, step: i64) -> Result<Self> {
        let axis = layout::axis(axis, self.ndim())?;
        let (mut shape, mut strides) = (Dims::new(), Dims::new());
        shape.extend(self.shape().iter().copied());
        strides.extend(self.strides().iter().copied());
        let (extent, stride, offset) = slice_axis(shape[axis], strides[axis], [start, stop, step])?;
        (shape[axis], strides[axis]) = (extent, stride);
        self.as_strided(&shape, &strides, offset)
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
        let offset = position.wrapping_mul(self.strides()[axis]);
        self.as_strided(&shape, &strides, offset)
    }

    /// The view that NumPy's basic indexing gives. Axes that are not named are kept whole.
    pub fn index(&self, entries: &[Index]) -> Result<Self> {
        let (shape, strides, offset) = indexed(self.shape(), self.strides(), entries)?;
        self.as_strided(&shape, &strides, offset)
    }

    /// The axes in another order: axis `i` of the result is axis `axes[i]` of this tensor.
    pub fn permute(&self, axes: &[i32]) -> Result<Self> {
        let ndim = self.ndim();
        if axes.len() != ndim {
            bail!(
                Invalid,
                "axes {axes:?} must name each axis of a tensor of rank {ndim}"
            );
        }
        let (mut shape, mut strides, mut seen) = (Dims::new(), Dims::new(), 0u64);
        for &axis in axes {
            let axis = layout::axis(axis, ndim)?;
            if seen >> axis & 1 != 0 {
                bail!(Invalid, "axes {axes:?} name axis {axis} twice");
            }
            seen |= 1 << axis;
            shape.push(self.shape()[axis]);
            strides.push(self.strides()[axis]);
        }
        self.as_strided(&shape, &strides, 0)
    }

    /// Two axes swapped.
    pub fn transpose(&self, first: i32, second: i32) -> Result<Self> {
        let ndim = self.ndim();
        let mut axes: [i32; MAX_RANK] = std::array::from_fn(|axis| axis as i32);
        axes.swap(layout::axis(first, ndim)?, layout::axis(second, ndim)?);
        self.permute(&axes[..ndim])
    }

    /// An axis in reverse order.
    pub fn flip(&self, axis: i32) -> Result<Self> {
        self.slice(axis, i64::MAX, i64::MIN, -1)
    }

    /// The same elements without an axis whose extent is 1.
    pub fn squeeze(&self, axis: i32) -> Result<Self> {
        match self.shape()[layout::axis(axis, self.ndim())?] {
            1 => self.select(axis, 0),
            extent => bail!(
                Invalid,
                "axis {axis} has the extent {extent}, so it cannot be squeezed"
            ),
        }
    }

    /// The same elements without any axis whose extent is 1.
    pub fn squeeze_all(&self) -> Result<Self> {
        let axes = self
            .shape()
            .iter()
            .copied()
            .zip(self.strides().iter().copied());
        let (shape, strides): (Dims, Dims) = axes.filter(|&(extent, _)| extent != 1).unzip();
        self.as_strided(&shape, &strides, 0)
    }

    /// The same elements with a new axis of extent 1, which is `axis` of the result.
    pub fn unsqueeze(&self, axis: i32) -> Result<Self> {
        layout::check_rank(self.ndim() + 1)?;
        let axis = layout::axis(axis, self.ndim() + 1)?;
        let [mut shape, mut strides] =
            [self.shape(), self.strides()].map(|dims| Dims::from_iter(dims.iter().copied()));
        // As in PyTorch, so that a row-major tensor keeps its usual strides.
        strides.insert(
            axis,
            shape
                .get(axis)
                .map_or(1, |extent| extent.wrapping_mul(strides[axis])),
        );
        shape.insert(axis, 1);
        self.as_strided(&shape, &strides, 0)
    }

    /// The elements repeated to fill `shape`, by NumPy's rules. The result is read-only.
    pub fn broadcast(&self, shape: &[i64]) -> Result<Self> {
        let strides = layout::broadcast(self.shape(), self.strides(), shape)?;
        let mut desc = self.desc();
        (desc.shape, desc.strides) = (shape, Some(&strides[..]));
        self.read_only_view(desc)
    }

    /// Any layout inside this tensor's storage, `offset` elements from its first element.
    #[inline]
    pub fn as_strided(&self, shape: &[i64], strides: &[i64], offset: i64) -> Result<Self> {
        let mut desc = self.desc();
        (desc.shape, desc.strides) = (shape, Some(strides));
        self.view(desc, offset)
    }

    /// The same elements, flagged read-only.
    pub fn read_only(&self) -> Result<Self> {
        self.read_only_view(self.desc())
    }

    fn read_only_view(&self, mut desc: Desc<'_>) -> Result<Self> {
        desc.flags = desc.flags | Flags::READ_ONLY;
        self.view(desc, 0)
    }
}
