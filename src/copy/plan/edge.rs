//! The axes along one edge of a tile: its columns or its rows.

use arrayvec::ArrayVec;

use crate::copy::loops::{Axis, Offsets, tabulate, volume};

/// All of each inner axis, and a piece of the last.
#[derive(Debug, Default)]
pub struct Edge {
    /// Each has at least two steps, so few are needed to reach any length that is aimed for.
    pub axes: ArrayVec<Axis, 16>,
    /// The cells for each step of the last axis.
    pub inner: usize,
    piece: usize,
    pieces: usize,
}

impl Edge {
    pub fn cells(&self) -> usize {
        volume(&self.axes)
    }

    pub fn last(&self) -> Axis {
        *self.axes.last().unwrap_or(&Axis::ONCE)
    }

    /// Cuts pieces of up to `cells`. A remainder of fewer than `least` joins the last of them.
    pub fn cut(&mut self, cells: usize, least: usize) {
        let extent = self.last().extent;
        self.inner = volume(&self.axes[..self.axes.len().saturating_sub(1)]);
        self.piece = (cells / self.inner).clamp(1, extent);
        self.pieces = extent / self.piece + usize::from(extent % self.piece * self.inner >= least);
    }

    /// The steps of the last axis in a piece.
    #[inline]
    pub fn steps(&self, piece: usize) -> usize {
        match piece + 1 == self.pieces {
            true => self.last().extent - piece * self.piece,
            false => self.piece,
        }
    }

    /// The cells in a piece.
    #[inline]
    pub fn len(&self, piece: usize) -> usize {
        self.inner * self.steps(piece)
    }

    pub fn longest(&self) -> usize {
        self.len(0).max(self.len(self.pieces - 1))
    }

    /// The loop over the pieces.
    pub fn outer(&self) -> Axis {
        self.last().in_pieces(self.piece, self.pieces)
    }

    /// The axes of the first piece.
    pub fn first_piece(&self) -> impl Iterator<Item = Axis> {
        let inner = self.axes.iter().rev().skip(1).rev().copied();
        inner.chain([self.last().in_pieces(1, self.steps(0))])
    }

    /// One side's offsets of the cells in any piece.
    pub fn table<'a, const N: usize>(
        &self,
        side: fn(&Axis) -> isize,
        table: &'a mut ArrayVec<isize, N>,
    ) -> &'a [isize] {
        let loops = self.axes.iter().map(|axis| (axis.extent, side(axis)));
        tabulate(loops, self.longest(), table);
        table
    }

    /// [`Edge::table`], unless a step will do.
    pub fn offsets<'a, const N: usize>(
        &self,
        side: fn(&Axis) -> isize,
        table: &'a mut ArrayVec<isize, N>,
    ) -> Offsets<'a> {
        match self.axes.len() {
            0 | 1 => Offsets::Step(side(&self.last())),
            _ => Offsets::Table(self.table(side, table)),
        }
    }
}
