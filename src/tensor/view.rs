//! Views that choose or rearrange axes. None copies, and each inherits read-only.

use super::{
    desc::Desc,
    flags::Flags,
    handle::Tensor,
    layout::{self, Dims},
};
use crate::error::{Result, bail, error};

impl Tensor {
    /// This tensor's description with another layout.
    #[inline]
    pub(super) fn laid_out<'a>(&'a self, shape: &'a [i64], strides: &'a [i64]) -> Desc<'a> {
        Desc {
            shape,
            strides: Some(strides),
            ..self.desc()
        }
    }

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
            desc.data
                .addr()
                .checked_add_signed(back)
                .ok_or_else(outside)?;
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
        self.view(self.laid_out(&shape, &strides), 0)
    }

    /// Two axes swapped.
    pub fn transpose(&self, first: i32, second: i32) -> Result<Self> {
        let ndim = self.ndim();
        let mut axes: [i32; layout::MAX_RANK] = std::array::from_fn(|axis| axis as i32);
        axes.swap(layout::axis(first, ndim)?, layout::axis(second, ndim)?);
        self.permute(&axes[..ndim])
    }

    /// The elements repeated to fill `shape`, by NumPy's rules. The result is read-only.
    pub fn broadcast(&self, shape: &[i64]) -> Result<Self> {
        let strides = layout::broadcast(self.shape(), self.strides(), shape)?;
        self.read_only_view(self.laid_out(shape, &strides))
    }

    /// Any layout inside this tensor's storage, `offset` elements from its first element.
    pub fn as_strided(&self, shape: &[i64], strides: &[i64], offset: i64) -> Result<Self> {
        self.view(self.laid_out(shape, strides), offset)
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
