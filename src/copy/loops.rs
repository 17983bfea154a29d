//! Nested loops over two sides at once, and the offsets that they visit.

use arrayvec::ArrayVec;

use crate::MAX_RANK;

/// One loop of a copy: how often it runs, and how far it moves each side.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Axis {
    pub extent: usize,
    pub dst: isize,
    pub src: isize,
}

impl Axis {
    /// A loop that runs once.
    pub const ONCE: Self = Self::new(1, 0, 0);

    #[inline]
    pub const fn new(extent: usize, dst: isize, src: isize) -> Self {
        Self { extent, dst, src }
    }

    /// How far a step moves the source, in either direction.
    #[inline]
    pub fn src_distance(&self) -> usize {
        self.src.unsigned_abs()
    }

    /// The loop over this one's pieces of `len` steps, of which there are `count`.
    pub fn in_pieces(self, len: usize, count: usize) -> Self {
        // Only a stride that is never used can wrap.
        let across = |stride: isize| stride.wrapping_mul(len as isize);
        Self::new(count, across(self.dst), across(self.src))
    }
}

/// Loops, innermost first. Tiling adds up to two to a tensor's own.
pub type Axes = ArrayVec<Axis, { MAX_RANK + 2 }>;

/// How often the innermost of these loops runs in all.
#[inline]
pub fn volume(axes: &[Axis]) -> usize {
    axes.iter().map(|axis| axis.extent).product()
}

/// A position in nested loops, with its offset on each side.
#[repr(C)]
pub struct Odometer<'a> {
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

/// The offsets of a sequence of cells or rows.
#[derive(Debug, Clone, Copy)]
pub enum Offsets<'a> {
    Step(isize),
    Table(&'a [isize]),
}

impl Offsets<'_> {
    #[inline(always)]
    pub fn at(self, index: usize) -> isize {
        match self {
            Self::Step(step) => step * index as isize,
            Self::Table(table) => table[index],
        }
    }

    /// The sequence from `index` on, and what to add to its offsets.
    #[inline(always)]
    pub fn skip(self, index: usize) -> (isize, Self) {
        match self {
            Self::Step(_) => (self.at(index), self),
            Self::Table(table) => (0, Self::Table(&table[index..])),
        }
    }
}

/// Lists the first `len` offsets of nested loops, given innermost first as extents and strides.
pub fn tabulate<const N: usize>(
    loops: impl Iterator<Item = (usize, isize)>,
    len: usize,
    table: &mut ArrayVec<isize, N>,
) {
    table.push(0);
    for (extent, stride) in loops {
        let inner = table.len();
        if inner == 1 {
            table.extend((1..len.min(extent)).map(|at| at as isize * stride));
        }
        for at in table.len()..len.min(inner * extent) {
            table.push(table[at - inner] + stride);
        }
    }
}
