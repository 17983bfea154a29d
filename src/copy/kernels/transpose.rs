//! Transposing a matrix in squares of one vector a side.
//!
//! With `N` elements to a lane, `log2 N` rounds of zipping row `i` with row `i + N/2` transpose `N`
//! rows within each lane. Transposing the lanes of as many such sets as there are lanes finishes the
//! square. The last square in each direction moves back to end at the edge, and redoes some cells.

use std::mem::MaybeUninit;

use super::vector::Vector;

pub type Kernel = unsafe fn(&Matrix<'_>);

/// Cell `j` of source row `i` becomes cell `i` of destination row `j`.
pub struct Matrix<'a> {
    /// The bytes of a cell: 1, 2, 4, 8 or 16.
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
            sets.add(lane).write(set);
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

#[inline(always)]
unsafe fn zip_halves<V: Vector, const N: usize>(rows: [V; N]) -> [V; N] {
    let mut zipped = rows;
    for at in 0..N / 2 {
        // SAFETY: the caller has the instruction set.
        (zipped[2 * at], zipped[2 * at + 1]) = unsafe { rows[at].zip::<N>(rows[at + N / 2]) };
    }
    zipped
}
