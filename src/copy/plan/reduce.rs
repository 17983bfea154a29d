//! A copy reduced to its fewest axes.
//!
//! Axes of one element are dropped. The rest are flipped so that the destination runs forward,
//! sorted by the destination's stride, and merged wherever both sides allow.

use crate::{
    copy::loops::{Axes, Axis},
    error::{Result, error},
    tensor::Strided,
};

#[derive(Debug, Default)]
pub struct CopyPlan {
    pub axes: Axes,
    /// Whether sizes and offsets count bits, because a side is packed. Otherwise they count bytes.
    pub in_bits: bool,
    pub dst_size: usize,
    pub src_size: usize,
    /// Where the loops start, from each side's first element.
    pub dst_start: isize,
    pub src_start: isize,
}

impl CopyPlan {
    /// Plans a copy in place, since a plan is too large to move cheaply. An empty one has no axes.
    #[inline]
    pub fn fill(&mut self, dst: &Strided<'_>, src: &Strided<'_>) -> Result<()> {
        let mismatch = || {
            error!(
                Invalid,
                "src: shape {:?} cannot be broadcast to {:?}", src.shape, dst.shape
            )
        };
        let added = usize::checked_sub(dst.shape.len(), src.shape.len()).ok_or_else(mismatch)?;
        let (dst_bits, src_bits) = (dst.element_bits() as usize, src.element_bits() as usize);
        self.in_bits = (dst_bits | src_bits) % 8 != 0;
        let shift = if self.in_bits { 0 } else { 3 };
        (self.dst_size, self.src_size) = (dst_bits >> shift, src_bits >> shift);
        // Compiled code may look at the first axis before it looks at their count, and valgrind
        // would report that in a user's program if the place had never been written.
        self.axes.push(Axis::ONCE);
        self.axes.clear();

        for (at, &extent) in dst.shape.iter().enumerate().rev() {
            let src_stride = match at.checked_sub(added) {
                Some(at) if src.shape[at] == extent => src.strides[at],
                Some(at) if src.shape[at] != 1 => return Err(mismatch()),
                _ => 0,
            };
            if extent > 1 && dst.numel != 0 {
                self.insert(Axis {
                    extent: extent as usize,
                    dst: dst.strides[at] as isize * self.dst_size as isize,
                    src: src_stride as isize * self.src_size as isize,
                });
            }
        }
        self.merge();
        Ok(())
    }

    #[inline]
    fn insert(&mut self, mut axis: Axis) {
        if axis.dst < 0 {
            self.flip(&mut axis);
        }
        let mut at = self.axes.len();
        self.axes.push(axis);
        while at > 0 && self.axes[at - 1].dst > axis.dst {
            self.axes.swap(at - 1, at);
            at -= 1;
        }
    }

    /// Runs an axis from its other end.
    #[inline]
    pub fn flip(&mut self, axis: &mut Axis) {
        let last = axis.extent as isize - 1;
        self.dst_start += axis.dst * last;
        self.src_start += axis.src * last;
        (axis.dst, axis.src) = (-axis.dst, -axis.src);
    }

    #[inline]
    fn merge(&mut self) {
        let mut kept = 0;
        for at in 1..self.axes.len() {
            let (inner, outer) = (self.axes[kept], self.axes[at]);
            if inner.in_pieces(inner.extent, outer.extent) == outer {
                self.axes[kept].extent *= outer.extent;
            } else {
                kept += 1;
                self.axes[kept] = outer;
            }
        }
        self.axes.truncate(kept + 1);
    }

    /// The elements at the inner end that are adjacent on both sides.
    #[inline]
    pub fn run(&self) -> usize {
        let adjacent = (self.dst_size as isize, self.src_size as isize);
        match self.axes.first() {
            Some(axis) if (axis.dst, axis.src) == adjacent => axis.extent,
            _ => 1,
        }
    }

    /// The destination's bytes, if each side is one run of whole bytes.
    #[inline]
    pub fn single_run(&self) -> Option<usize> {
        let run = self.run();
        (!self.in_bits && self.axes.len() == usize::from(run > 1)).then(|| run * self.dst_size)
    }

    /// Where the loops start, for a plan in bytes.
    #[inline]
    pub fn origins(&self, dst: *mut u8, src: *const u8) -> (*mut u8, *const u8) {
        let to = dst.wrapping_offset(self.dst_start);
        (to, src.wrapping_offset(self.src_start))
    }
}
