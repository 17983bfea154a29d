//! Moving cells one at a time, which serves every layout that no vector kernel does.

use std::{hint::black_box, ptr};

use super::vector::Vector;
use crate::copy::loops::{Axis, Offsets};

pub type Kernel = unsafe fn(&Cells<'_>);

/// A grid of cells, each `size` adjacent bytes on both sides.
pub struct Cells<'a> {
    pub size: usize,
    pub columns: usize,
    pub rows: usize,
    pub dst: *mut u8,
    pub dst_step: isize,
    pub dst_rows: Offsets<'a>,
    pub src: *const u8,
    pub src_columns: Offsets<'a>,
    pub src_rows: Offsets<'a>,
}

impl Cells<'_> {
    /// The cells that two loops visit.
    #[inline(always)]
    pub fn new(size: usize, dst: *mut u8, src: *const u8, columns: Axis, rows: Axis) -> Self {
        Self {
            size,
            columns: columns.extent,
            rows: rows.extent,
            dst,
            dst_step: columns.dst,
            dst_rows: Offsets::Step(rows.dst),
            src,
            src_columns: Offsets::Step(columns.src),
            src_rows: Offsets::Step(rows.src),
        }
    }

    /// Where a row starts on each side.
    #[inline(always)]
    fn row(&self, row: usize) -> (*mut u8, *const u8) {
        let to = self.dst.wrapping_offset(self.dst_rows.at(row));
        (to, self.src.wrapping_offset(self.src_rows.at(row)))
    }

    /// # Safety
    /// Every cell can be read and written, and the two sides are disjoint.
    pub unsafe fn copy(&self, (wide, long): &(Kernel, Kernel)) {
        // SAFETY: the caller vouches for the cells, and each way is given a size that it covers.
        unsafe {
            match self.size {
                1 => self.whole::<u8>(),
                2 => self.whole::<u16>(),
                3 => self.by_ends::<u16>(),
                4 => self.whole::<u32>(),
                5..8 => self.by_ends::<u32>(),
                8 => self.whole::<u64>(),
                9..16 => self.by_ends::<u64>(),
                16 => self.whole::<[u64; 2]>(),
                17..=32 => self.by_ends::<[u64; 2]>(),
                33..256 => wide(self),
                _ => long(self),
            }
        }
    }

    /// For cells that are one `T`.
    #[inline(never)]
    unsafe fn whole<T: Copy>(&self) {
        let repeats = matches!(self.src_columns, Offsets::Step(0));
        let columns = self.columns;
        // SAFETY: each access is to a cell.
        unsafe {
            if !repeats || self.dst_step != size_of::<T>() as isize {
                return self.each(|to, from| move_one::<T>(to, from, 0));
            }
            for row in 0..self.rows {
                let (to, from) = self.row(row);
                let (to, value) = (to.cast::<T>(), from.cast::<T>().read_unaligned());
                (0..columns).for_each(|column| to.add(column).write_unaligned(value));
            }
        }
    }

    /// For cells that a `T` at each end covers.
    #[inline(never)]
    unsafe fn by_ends<T: Copy>(&self) {
        let last = self.size - size_of::<T>();
        // SAFETY: both moves are inside the cell.
        unsafe {
            self.each(|to, from| {
                move_one::<T>(to, from, 0);
                move_one::<T>(to, from, last);
            });
        }
    }

    #[inline(always)]
    unsafe fn each(&self, move_cell: impl Fn(*mut u8, *const u8)) {
        let (columns, dst_step) = (self.columns, self.dst_step);
        // Four at a time, or the loop itself costs more than a small cell does. The multiples of a
        // step are hidden, or the compiler makes each address wait for the one before it.
        let multiples = |step: isize| {
            let [two, three, four] = black_box([2, 3, 4].map(|times| step.wrapping_mul(times)));
            ([0, step, two, three], four)
        };
        let (dst_offsets, dst_jump) = multiples(dst_step);
        let (src_offsets, src_jump) = multiples(match self.src_columns {
            Offsets::Step(step) => step,
            Offsets::Table(_) => 0,
        });
        for row in 0..self.rows {
            let (mut to, mut from) = self.row(row);
            let rest = match self.src_columns {
                Offsets::Step(_) => {
                    for _ in 0..columns / 4 {
                        for at in 0..4 {
                            let to = to.wrapping_offset(dst_offsets[at]);
                            move_cell(to, from.wrapping_offset(src_offsets[at]));
                        }
                        (to, from) = (to.wrapping_offset(dst_jump), from.wrapping_offset(src_jump));
                    }
                    &src_offsets[..columns % 4]
                }
                Offsets::Table(table) => {
                    let (fours, rest) = table[..columns].as_chunks::<4>();
                    for four in fours {
                        for at in 0..4 {
                            let to = to.wrapping_offset(dst_offsets[at]);
                            move_cell(to, from.wrapping_offset(four[at]));
                        }
                        to = to.wrapping_offset(dst_jump);
                    }
                    rest
                }
            };
            for &offset in rest {
                move_cell(to, from.wrapping_offset(offset));
                to = to.wrapping_offset(dst_step);
            }
        }
    }
}

#[inline(always)]
unsafe fn move_one<T: Copy>(to: *mut u8, from: *const u8, at: usize) {
    // SAFETY: the caller vouches for a `T` at `at` on both sides.
    unsafe { ptr::write_unaligned(to.add(at).cast(), from.add(at).cast::<T>().read_unaligned()) }
}

/// Moves a cell from `at` to the end of its `last` vector.
#[inline(always)]
unsafe fn move_from<V: Vector>(to: *mut u8, from: *const u8, mut at: usize, last: usize) {
    // SAFETY: the caller vouches for the cell, and no move starts past `last`.
    unsafe {
        while at + V::BYTES < last {
            move_one::<V>(to, from, at);
            move_one::<V>(to, from, at + V::BYTES);
            at += 2 * V::BYTES;
        }
        move_one::<V>(to, from, at.min(last));
        move_one::<V>(to, from, last);
    }
}

/// # Safety
/// As for [`Cells::copy`], with cells of at least one vector.
#[inline(always)]
pub unsafe fn wide<V: Vector>(cells: &Cells<'_>) {
    let last = cells.size - V::BYTES;
    // SAFETY: the caller vouches for each cell.
    unsafe {
        cells.each(
            #[inline(always)]
            |to, from| move_from::<V>(to, from, 0, last),
        );
    }
}

/// [`wide`] for cells of several vectors, where it pays to align the stores.
#[inline(always)]
pub unsafe fn long<V: Vector>(cells: &Cells<'_>) {
    let last = cells.size - V::BYTES;
    for row in 0..cells.rows {
        let (to, from) = cells.row(row);
        for column in 0..cells.columns {
            // SAFETY: the caller vouches for each cell.
            unsafe {
                let to = to.offset(column as isize * cells.dst_step);
                let from = from.offset(cells.src_columns.at(column));
                move_one::<V>(to, from, 0);
                let mut at = V::BYTES - to.addr() % V::BYTES;
                while at + 3 * V::BYTES < last {
                    let four = [0, 1, 2, 3].map(|part| V::load(from.add(at + part * V::BYTES)));
                    (0..4).for_each(|part| four[part].store(to.add(at + part * V::BYTES)));
                    at += 4 * V::BYTES;
                }
                move_from::<V>(to, from, at, last);
            }
        }
    }
}
