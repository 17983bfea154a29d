//! Writing finished rows to the destination, while fetching the next tile of the source.
//!
//! Memory is fastest when reads and writes are both in flight, so each stretch that is written asks
//! for its share of the next tile. Writing past the caches saves reading the destination, but only for
//! whole lines: what a row leaves over waits in a [`Tail`] for the row that continues it.

use std::{mem::MaybeUninit, ptr};

use super::vector::{LINE, Streaming, Vector};
use crate::copy::loops::Offsets;

pub type Kernel = unsafe fn(&Rows<'_>, &mut Prefetch<'_>);
pub type StreamKernel = unsafe fn(&Rows<'_>, &mut Prefetch<'_>, &mut [Tail]);

/// The bytes that are written, or asked for, in one go.
pub const STRETCH: usize = 4 * LINE;

/// Rows of `len` bytes that follow one another at `src`.
pub struct Rows<'a> {
    pub len: usize,
    pub count: usize,
    pub dst: *mut u8,
    pub dst_rows: Offsets<'a>,
    pub src: *const u8,
    /// Whether the line before `src` can be read too. If not, there is only one row.
    pub has_margin: bool,
}

impl Rows<'_> {
    /// Where a row starts on each side.
    #[inline(always)]
    fn row(&self, row: usize) -> (*mut u8, *const u8) {
        let to = self.dst.wrapping_offset(self.dst_rows.at(row));
        (to, self.src.wrapping_add(row * self.len))
    }
}

/// A walk through the runs of bytes that make up a tile, in the order of memory.
#[derive(Clone, Copy)]
pub struct Prefetch<'a> {
    pub origin: *const u8,
    runs: &'a [isize],
    len: usize,
    /// The stretches to ask for with each one written.
    pace: usize,
    next: *const u8,
    /// The run's last byte.
    last: *const u8,
}

impl<'a> Prefetch<'a> {
    #[inline]
    pub fn new(origin: *const u8, runs: &'a [isize], len: usize, pace: usize) -> Self {
        Self {
            origin,
            runs,
            len,
            pace,
            next: ptr::dangling(),
            last: ptr::null(),
        }
    }

    #[inline(always)]
    fn step<V: Vector>(&mut self) {
        self.ask(self.pace, V::prefetch);
    }

    #[inline(always)]
    pub fn ask(&mut self, stretches: usize, prefetch: impl Fn(*const u8)) {
        for _ in 0..stretches {
            if self.next > self.last {
                let Some((&run, rest)) = self.runs.split_first() else {
                    return;
                };
                (self.next, self.runs) = (self.origin.wrapping_offset(run), rest);
                self.last = self.next.wrapping_add(self.len - 1);
                // A run that starts within a line may reach one more than its length suggests.
                prefetch(self.last);
            }
            for line in 0..STRETCH / LINE {
                prefetch(self.next.wrapping_add(line * LINE).min(self.last));
            }
            self.next = self.next.wrapping_add(STRETCH);
        }
    }
}

/// # Safety
/// The rows can be read and written, and the two sides are disjoint.
#[inline(always)]
pub unsafe fn rows<V: Vector>(rows: &Rows<'_>, prefetch: &mut Prefetch<'_>) {
    let (len, mut ahead) = (rows.len, *prefetch);
    if len < LINE {
        // SAFETY: the conditions are the caller's.
        return unsafe { short_rows(rows) };
    }
    for row in 0..rows.count {
        // SAFETY: every move ends within the row.
        unsafe {
            let (to, from) = rows.row(row);
            let line = |at: usize| {
                for part in 0..LINE / V::BYTES {
                    V::load(from.add(at + part * V::BYTES)).store(to.add(at + part * V::BYTES));
                }
            };
            // The first and last lines overlap their neighbours, so that the others are aligned.
            line(0);
            let mut at = LINE - to.addr() % LINE;
            while at + STRETCH < len {
                (0..STRETCH / LINE).for_each(|each| line(at + each * LINE));
                ahead.step::<V>();
                at += STRETCH;
            }
            while at + LINE < len {
                line(at);
                at += LINE;
            }
            line(len - LINE);
            ahead.step::<V>();
        }
    }
    *prefetch = ahead;
}

#[inline(never)]
unsafe fn short_rows(rows: &Rows<'_>) {
    for row in 0..rows.count {
        let (to, from) = rows.row(row);
        // SAFETY: the caller vouches for each row.
        unsafe { to.copy_from_nonoverlapping(from, rows.len) };
    }
}

/// The end of a row that did not fill its last line of the destination.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Tail {
    /// The row's last bytes.
    bytes: [u8; LINE],
    /// Where the row ends, which is on a line if nothing waits.
    end: *mut u8,
}

impl Tail {
    pub const EMPTY: Self = Self {
        bytes: [0; LINE],
        end: ptr::null_mut(),
    };

    /// Writes what waits.
    ///
    /// # Safety
    /// The destination that this was left by can still be written.
    #[inline(always)]
    pub unsafe fn flush(&mut self) {
        let len = self.end.addr() % LINE;
        if len != 0 {
            let waiting = self.bytes[LINE - len..].as_ptr();
            // SAFETY: a row of at least a line ended at `end`.
            unsafe { self.end.sub(len).copy_from_nonoverlapping(waiting, len) };
            self.end = ptr::null_mut();
        }
    }

    /// Writes what waits, and the part of a line that a new row at `to` starts with.
    #[inline(never)]
    unsafe fn start_afresh(&mut self, to: *mut u8, from: *const u8) {
        // SAFETY: the caller vouches for the old row, and for a new one of at least a line.
        unsafe {
            self.flush();
            to.copy_from_nonoverlapping(from, to.addr().wrapping_neg() % LINE);
        }
    }
}

/// A line of zeros and then one of ones, in which each offset is the mask for a split.
static SPLITS: [[u8; LINE]; 2] = [[0; LINE], [0xff; LINE]];

/// [`rows`], past the caches.
///
/// # Safety
/// As for [`rows`]. There is a tail for each row and one to spare. After the last call, the
/// thread flushes the tails and passes a store fence.
#[inline(always)]
#[allow(dead_code, reason = "not every target has such a vector")]
pub unsafe fn stream<V: Streaming>(
    rows: &Rows<'_>,
    prefetch: &mut Prefetch<'_>,
    tails: &mut [Tail],
) {
    let (len, count, src) = (rows.len, rows.count, rows.src);
    assert!(tails.len() > count);
    if len < LINE {
        // SAFETY: the conditions are the caller's.
        return unsafe { short_rows(rows) };
    }
    let tails = tails.as_mut_ptr();
    // SAFETY: stores are within a row or the waiting end of the one that it continues. Loads are
    // too, or reach into the next tail or the margin for bytes that the blend drops.
    unsafe {
        // Ordinary stores come before and after the rest, because each change of kind is slow.
        for row in 0..count {
            let ((to, from), tail) = (rows.row(row), tails.add(row));
            if (*tail).end != to && (to.addr() | (*tail).end.addr()) % LINE != 0 {
                (*tail).start_afresh(to, from);
            }
        }
        let mut margined = MaybeUninit::<[[u8; LINE]; 2]>::uninit();
        let mut heads = src;
        if !rows.has_margin {
            let lines = margined.write([[0; LINE], src.cast::<[u8; LINE]>().read()]);
            heads = lines.as_ptr().cast::<u8>().add(LINE);
        }
        let mut ahead = *prefetch;
        // The bytes written that no request has matched yet.
        let mut owed = 0;
        for row in 0..count {
            owed += len as isize;
            let ((to, from), tail) = (rows.row(row), tails.add(row));
            let skew = to.addr() % LINE;
            let mut at = (LINE - skew) % LINE;
            if skew != 0 && (*tail).end == to {
                for part in 0..LINE / V::BYTES {
                    let part = part * V::BYTES;
                    let old = V::load(tail.cast::<u8>().add(at + part));
                    let mask = V::load(SPLITS.as_ptr().cast::<u8>().add(at + part));
                    let new = V::load(heads.add(row * len + part).sub(skew));
                    old.blend(new, mask).stream(to.add(part).sub(skew));
                }
            }
            while at + STRETCH <= len {
                stream_bytes::<V, STRETCH>(to.add(at), from.add(at));
                ahead.step::<V>();
                owed -= STRETCH as isize;
                at += STRETCH;
            }
            while at + LINE <= len {
                stream_bytes::<V, LINE>(to.add(at), from.add(at));
                at += LINE;
            }
            while owed > 0 {
                ahead.step::<V>();
                owed -= STRETCH as isize;
            }
        }
        *prefetch = ahead;
        for row in 0..count {
            let (end, tail) = (rows.row(row).0.add(len), tails.add(row));
            if (end.addr() | (*tail).end.addr()) % LINE != 0 {
                let bytes = src.add((row + 1) * len - LINE).cast::<[u8; LINE]>().read();
                tail.write(Tail { bytes, end });
            }
        }
    }
}

#[inline(always)]
unsafe fn stream_bytes<V: Streaming, const BYTES: usize>(to: *mut u8, from: *const u8) {
    for part in 0..BYTES / V::BYTES {
        // SAFETY: the caller vouches for the bytes, and that `to` is aligned.
        unsafe { V::load(from.add(part * V::BYTES)).stream(to.add(part * V::BYTES)) };
    }
}
