//! A copy reduced to its fewest axes.
//!
//! Axes of one element are dropped. The rest are flipped so that the destination runs forward,
//! sorted by the destination's stride, and merged wherever both sides allow.

use arrayvec::ArrayVec;

use crate::{
    MAX_RANK,
    error::{Result, error},
    tensor::Strided,
};

/// One loop of a copy: how often it runs, and how far it moves each side.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Axis {
    pub extent: usize,
    pub dst: isize,
    pub src: isize,
}

impl Axis {
    /// A loop that runs once.
    pub const ONCE: Self = Self {
        extent: 1,
        dst: 0,
        src: 0,
    };

    /// The loop over this one's pieces of `len` steps, of which there are `count`.
    pub fn in_pieces(self, len: usize, count: usize) -> Self {
        // Only a stride that is never used can wrap.
        let len = len as isize;
        Self {
            extent: count,
            dst: self.dst.wrapping_mul(len),
            src: self.src.wrapping_mul(len),
        }
    }
}

/// Loops, innermost first. Tiling adds up to two to a tensor's own.
pub(super) type Axes = ArrayVec<Axis, { MAX_RANK + 2 }>;

#[derive(Debug, Default)]
pub(super) struct Plan {
    pub axes: Axes,
    /// Whether sizes and offsets count bits, because a side is packed. Otherwise they count bytes.
    pub in_bits: bool,
    pub dst_size: usize,
    pub src_size: usize,
    /// Where the loops start, from each side's first element.
    pub dst_start: isize,
    pub src_start: isize,
}

impl Plan {
    /// Plans a copy in place, since a plan is too large to move cheaply. An empty one has no axes.
    #[inline]
    pub fn fill(&mut self, dst: &Strided<'_>, src: &Strided<'_>) -> Result<()> {
        let mismatch = || {
            error!(
                Invalid,
                "src: shape {:?} cannot be broadcast to {:?}", src.shape, dst.shape
            )
        };
        let added = dst
            .shape
            .len()
            .checked_sub(src.shape.len())
            .ok_or_else(mismatch)?;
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
        match self.axes.first() {
            Some(axis)
                if axis.dst == self.dst_size as isize && axis.src == self.src_size as isize =>
            {
                axis.extent
            }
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
        (
            dst.wrapping_offset(self.dst_start),
            src.wrapping_offset(self.src_start),
        )
    }
}

/// How often the innermost of these loops runs in all.
#[inline]
pub(super) fn volume(axes: &[Axis]) -> usize {
    axes.iter().map(|axis| axis.extent).product()
}

/// A position in nested loops, with its offset on each side.
#[repr(C)]
pub(super) struct Odometer<'a> {
    // The two offsets are apart, or the compiler loads both at once after storing each alone, and
    // such a load waits for every earlier store to reach memory.
    pub dst: isize,
    axes: &'a [Axis],
    pub src: isize,
    pub index: ArrayVec<usize, { MAX_RANK + 2 }>,
}

impl<'a> Odometer<'a> {
    #[inline]
    pub fn at(axes: &'a [Axis], mut position: usize) -> Self {
        let mut this = Self {
            axes,
            index: ArrayVec::new(),
            dst: 0,
            src: 0,
        };
        for axis in axes {
            let mut index = 0;
            if position != 0 {
                (index, position) = (position % axis.extent, position / axis.extent);
            }
            this.index.push(index);
            this.dst += axis.dst * index as isize;
            this.src += axis.src * index as isize;
        }
        this
    }

    /// Moves to the next position, or from the last to the first.
    #[inline]
    pub fn advance(&mut self) {
        for (axis, index) in self.axes.iter().zip(&mut self.index) {
            if *index + 1 < axis.extent {
                *index += 1;
                self.dst += axis.dst;
                self.src += axis.src;
                return;
            }
            self.dst -= axis.dst * *index as isize;
            self.src -= axis.src * *index as isize;
            *index = 0;
        }
    }
}
