//! Transposing a matrix in squares of one vector a side.
//!
//! With `N` elements to a lane, `log2 N` rounds of zipping row `i` with row `i + N/2` transpose `N`
//! rows within each lane. Transposing the lanes of as many such sets as there are lanes finishes the
//! square. The last square in each direction moves back to end at the edge, and redoes some cells.
//!
//! Cells of other sizes, such as pixels of three bytes, are padded to a power of two as they are loaded, and
//! closed up again as they are stored.

use std::mem::MaybeUninit;

use super::vector::{LINE, Picker, Vector};

pub type Kernel = unsafe fn(&Matrix<'_>);

/// Cell `j` of source row `i` becomes cell `i` of destination row `j`.
pub struct Matrix<'a> {
    /// The bytes of a cell, which are at most 16.
    pub size: usize,
    pub src: *const u8,
    pub src_rows: &'a [isize],
    pub dst: *mut u8,
    pub dst_pitch: isize,
    pub dst_rows: usize,
}

/// # Safety
/// The matrix's cells can be read and written, and its rows on each side fill at least a vector.
#[inline(always)]
pub unsafe fn matrix<V: Vector>(matrix: &Matrix<'_>) {
    // SAFETY: the conditions are the caller's.
    unsafe {
        match matrix.size {
            1 => squares::<V, 16>(matrix),
            2 => squares::<V, 8>(matrix),
            4 => squares::<V, 4>(matrix),
            8 => squares::<V, 2>(matrix),
            _ => squares::<V, 1>(matrix),
        }
    }
}

#[inline(always)]
unsafe fn squares<V: Vector, const N: usize>(matrix: &Matrix<'_>) {
    let (src, src_rows) = (matrix.src, matrix.src_rows);
    let (dst, dst_pitch, dst_rows) = (matrix.dst, matrix.dst_pitch, matrix.dst_rows);
    let size = 16 / N;
    let side = V::BYTES / size;
    debug_assert!(src_rows.len() >= side && dst_rows >= side);
    // Squares that share the source's cache lines come together.
    let band = 64 / size;
    let mut first = 0;
    while first < dst_rows {
        let mut next_i = 0;
        while next_i < src_rows.len() {
            let i = next_i.min(src_rows.len() - side);
            let mut next_j = first;
            while next_j < dst_rows.min(first + band) {
                let j = next_j.min(dst_rows - side);
                // SAFETY: the square at `i`, `j` is inside the matrix.
                unsafe {
                    let to = dst.offset(j as isize * dst_pitch).add(i * size);
                    square::<V, N>(to, dst_pitch, src.add(j * size), src_rows.as_ptr().add(i));
                }
                next_j += side;
            }
            next_i += side;
        }
        first += band;
    }
}

#[inline(always)]
unsafe fn square<V: Vector, const N: usize>(
    dst: *mut u8,
    pitch: isize,
    src: *const u8,
    rows: *const isize,
) {
    let lanes = V::BYTES / 16;
    let mut sets = MaybeUninit::<[[V; N]; 4]>::uninit();
    let sets = sets.as_mut_ptr().cast::<[V; N]>();
    // SAFETY: the caller vouches for the square, and only the sets that were written are read.
    unsafe {
        for lane in 0..lanes {
            let rows = rows.add(lane * N);
            let mut set = [V::load(src.offset(*rows)); N];
            for (at, row) in set.iter_mut().enumerate().skip(1) {
                *row = V::load(src.offset(*rows.add(at)));
            }
            sets.add(lane).write(within_lanes(set));
        }
        for at in 0..N {
            let of = |lane: usize| (*sets.add(lane % lanes))[at];
            let columns = V::transpose_lanes([of(0), of(1), of(2), of(3)]);
            for (lane, column) in columns[..lanes].iter().enumerate() {
                column.store(dst.offset((lane * N + at) as isize * pitch));
            }
        }
    }
}

/// Transposes the square of `N` cells in each lane.
#[inline(always)]
unsafe fn within_lanes<V: Vector, const N: usize>(mut set: [V; N]) -> [V; N] {
    // SAFETY: the caller has the instruction set.
    unsafe {
        // Spelt out, because only then does the compiler keep the set in registers.
        if N >= 2 {
            set = zip_halves(set);
        }
        if N >= 4 {
            set = zip_halves(set);
        }
        if N >= 8 {
            set = zip_halves(set);
        }
        if N >= 16 {
            set = zip_halves(set);
        }
    }
    set
}

#[inline(always)]
unsafe fn zip_halves<V: Vector, const N: usize>(rows: [V; N]) -> [V; N] {
    let mut zipped = rows;
    for at in 0..N / 2 {
        // SAFETY: the caller has the instruction set.
        (zipped[2 * at], zipped[2 * at + 1]) = unsafe { rows[at].zip::<N>(rows[at + N / 2]) };
    }
    zipped
}

/// For each size of cell, the indices that pad the cells of a lane, and those that close them up.
static PADDINGS: [[[u8; 16]; 2]; 16] = {
    let (mut all, mut at) = ([[[0; 16]; 2]; 16], 16);
    while at < 16 * 16 {
        let (size, byte) = (at / 16, at % 16);
        let padded = (size as u8).next_power_of_two() as usize;
        if byte % padded < size {
            let close = byte / padded * size + byte % padded;
            (all[size][0][byte], all[size][1][close]) = (close as u8, byte as u8);
        }
        at += 1;
    }
    all
};

/// # Safety
/// The matrix's cells can be read and written, and its rows on each side would fill 32 bytes if they were
/// padded. The vector has one or two windows of 16 bytes.
#[inline(always)]
#[allow(dead_code, reason = "not every target can pick bytes")]
pub unsafe fn odd_matrix<V: Picker>(matrix: &Matrix<'_>) {
    // SAFETY: the conditions are the caller's.
    unsafe {
        match matrix.size {
            3 => odd_squares::<V, 4>(matrix, 3),
            size @ ..8 => odd_squares::<V, 2>(matrix, size),
            size => odd_squares::<V, 1>(matrix, size),
        }
    }
}

/// A lane has `N` cells and some bytes to spare. A load that would pass the end of its row starts earlier. A
/// store leaves its spare bytes for the next one to overwrite, except at the end of a row.
#[inline(always)]
unsafe fn odd_squares<V: Picker, const N: usize>(matrix: &Matrix<'_>, size: usize) {
    let Matrix {
        src,
        src_rows,
        dst,
        dst_pitch,
        dst_rows,
        ..
    } = *matrix;
    let (lanes, used, [pad, close]) = (V::BYTES / 16, N * size, PADDINGS[size]);
    let (width, across) = (src_rows.len(), lanes * N);
    // SAFETY: each square is inside the matrix, and so are the spare bytes of whatever is loaded or stored.
    unsafe {
        let close = V::load_windows(close.as_ptr(), 0);
        for j in (0..dst_rows).step_by(N) {
            let j = j.min(dst_rows - N);
            let start = (j * size).min(dst_rows * size - 16);
            let pad = V::load_windows(
                pad.map(|index| index + (j * size - start) as u8).as_ptr(),
                0,
            );
            let (from, to) = (src.add(start), dst.offset(j as isize * dst_pitch));
            macro_rules! square {
                ($i:expr) => {{
                    let (rows, mut set) = (src_rows.as_ptr().add($i), [pad; N]);
                    for (at, row) in set.iter_mut().enumerate() {
                        let (first, last) = (*rows.add(at), *rows.add(across - N + at));
                        *row = V::load_windows(from.offset(first), last - first).pick(pad);
                    }
                    within_lanes(set).into_iter().zip(0..)
                }};
            }
            let mut i = 0;
            while (i + across - N) * size + 16 <= width * size {
                for (row, at) in square!(i) {
                    row.pick(close)
                        .store_windows(to.offset(at * dst_pitch).add(i * size), used as isize);
                }
                i += across;
            }
            while i < width {
                i = i.min(width - across);
                for (row, at) in square!(i) {
                    let mut spare = MaybeUninit::<[u8; LINE]>::uninit();
                    let (to, spare) = (
                        to.offset(at * dst_pitch).add(i * size),
                        spare.as_mut_ptr().cast::<u8>(),
                    );
                    row.pick(close).store(spare);
                    // A lane uses more than 8 of its bytes, so two words cover them.
                    for (lane, word) in (0..lanes).flat_map(|lane| [(lane, 0), (lane, used - 8)]) {
                        to.add(lane * used + word)
                            .copy_from_nonoverlapping(spare.add(16 * lane + word), 8);
                    }
                }
                i += across;
            }
        }
    }
}
