//! Short patterns that repeat along an axis: interleaving and splitting a few channels, dropping or
//! reordering them, reversing, and taking every few elements.
//!
//! Enough repeats to fill whole vectors make a group. Each vector of a group's output is picked out
//! of a few windows of the source, by indices that are worked out once for the whole copy:
//!
//! ```text
//! output = pick(load(src + offset[0]), indices[0]) | pick(load(src + offset[1]), indices[1]) | ...
//! ```
//!
//! If a group has few outputs and few windows, as a group of pixels has, one pass makes them all from the
//! same loads. Otherwise each output has a pass of its own.

use std::{convert::identity, mem};

use arrayvec::ArrayVec;

use super::vector::{LINE, Picker};
use crate::copy::loops::Axis;

pub type Kernel = unsafe fn(&Pass<'_>);

/// The most bytes in one repeat, over all of its planes.
pub const MOST_BYTES: usize = 64;
const MOST_TERMS: usize = 64;
/// The most outputs of one pass, and the most windows that it keeps the indices of in registers.
const FEW: usize = 4;
/// The bytes by which a streamed pass fetches its source ahead.
const AHEAD: isize = 1024;
const SKIP: u8 = 0x80;

/// Where a byte of the output comes from, and where it does in the first repeat.
type Source = (isize, isize);
const NO_SOURCE: Source = (isize::MAX, 0);

pub struct Program {
    kernel: Kernel,
    window: usize,
    /// The repeats in a group.
    pub group: usize,
    /// The bytes of a repeat in each plane of the output.
    bytes: usize,
    src_step: isize,
    /// The outputs in each plane, in all, and in each pass.
    vectors: usize,
    outputs: usize,
    together: usize,
    /// How many windows each pass loads, where they are, and for each of them the indices of each output.
    passes: ArrayVec<u8, MOST_BYTES>,
    offsets: ArrayVec<isize, MOST_TERMS>,
    indices: ArrayVec<[u8; LINE], MOST_TERMS>,
}

impl Program {
    /// Makes a program for `along` repeats, in each of which the bytes at `pattern` are taken for each of
    /// `planes`. There is none if the axis is too short or it would take too many windows. It is made in
    /// place, since it is too large to move cheaply.
    pub fn make<'a>(
        place: &'a mut Option<Self>,
        (window, kernel): (usize, Kernel),
        pattern: &[isize],
        planes: Axis,
        along: Axis,
    ) -> Option<&'a Self> {
        let (bytes, src_step) = (pattern.len(), along.src);
        // The fewest repeats that fill whole windows, and that span a window in the source.
        let mut group = window >> bytes.trailing_zeros().min(window.ilog2());
        while group * src_step.unsigned_abs() < window && group <= window {
            group *= 2;
        }
        if group > along.extent.min(window) {
            return None;
        }
        let vectors = (group * bytes) >> window.ilog2();
        let program = place.insert(Self {
            kernel,
            window,
            group,
            bytes,
            src_step,
            vectors,
            outputs: vectors * planes.extent,
            together: vectors * planes.extent,
            passes: ArrayVec::new(),
            offsets: ArrayVec::new(),
            indices: ArrayVec::new(),
        });
        let mut firsts = ArrayVec::<isize, MOST_BYTES>::new();
        for plane in 0..planes.extent as isize {
            firsts.extend(pattern.iter().map(|at| at + plane * planes.src));
        }
        if program.outputs > FEW
            || program.add_passes(&firsts).is_none()
            || program.offsets.len() > FEW
        {
            program.together = 1;
            program.add_passes(&firsts)?;
        }
        Some(program)
    }

    /// Starts again, with `together` outputs in each pass. `firsts` are the bytes of the first repeat.
    fn add_passes(&mut self, firsts: &[isize]) -> Option<()> {
        self.passes.clear();
        self.offsets.clear();
        self.indices.clear();
        let mut sources = ArrayVec::<Source, { FEW * LINE }>::new();
        for pattern in firsts.chunks(self.bytes) {
            for repeat in 0..self.group as isize {
                for &first in pattern {
                    sources.push((first + repeat * self.src_step, first));
                    if sources.len() == self.together * self.window {
                        self.cover(&sources, firsts)?;
                        sources.clear();
                    }
                }
            }
        }
        Some(())
    }

    /// Adds a pass, with windows until they hold every one of its bytes.
    fn cover(&mut self, sources: &[Source], firsts: &[isize]) -> Option<()> {
        let (window, before) = (self.window as isize, self.offsets.len());
        let reach = (self.group as isize - 1) * self.src_step;
        let mut next = *sources.iter().min_by_key(|source| source.0)?;
        while next != NO_SOURCE {
            let (lowest, first) = mem::replace(&mut next, NO_SOURCE);
            // A window must stay between bytes that the group reads anyway, in one stretch of memory.
            let near = firsts.iter().filter(|other| other.abs_diff(first) < LINE);
            let offset = lowest.min(near.clone().max()? + reach.max(0) + 1 - window);
            if offset < near.min()? + reach.min(0) {
                return None;
            }
            self.offsets.try_push(offset).ok()?;
            for output in sources.chunks(self.window) {
                self.indices.try_push([SKIP; LINE]).ok()?;
                for (index, &(byte, first)) in self.indices.last_mut()?.iter_mut().zip(output) {
                    if byte >= offset + window {
                        next = if byte < next.0 { (byte, first) } else { next };
                    } else if byte >= lowest {
                        *index = (byte - offset) as u8;
                    }
                }
            }
        }
        self.passes.push((self.offsets.len() - before) as u8);
        Some(())
    }

    /// Whether it goes through its source only once, and so needs no tile to stay in the cache.
    pub fn has_one_pass(&self) -> bool {
        self.passes.len() == 1
    }

    /// Whether it writes several planes, which then are the rows of its tile.
    pub fn has_planes(&self) -> bool {
        self.outputs > self.vectors
    }

    /// The times that [`Program::run`] stops to fetch ahead.
    pub fn stops(&self) -> usize {
        self.passes.len() << self.halvings()
    }

    /// A program of few passes runs in pieces, so that its requests are spread out too.
    fn halvings(&self) -> u32 {
        match self.passes.len() {
            1 => 2,
            2 => 1,
            _ => 0,
        }
    }

    /// The windows picked from for each line of output.
    pub fn cost(&self) -> usize {
        let used = self
            .indices
            .iter()
            .filter(|indices| **indices != [SKIP; LINE]);
        used.count() * (LINE / self.window) / self.outputs
    }

    /// Writes `repeats` repeats for each of `rows`, into planes that are `pitch` apart if it has them.
    /// `fetch` is called now and then, to ask for a later tile. If it `streams`, what is aligned goes past the
    /// caches, and the thread must pass a store fence after the last call.
    ///
    /// # Safety
    /// Those repeats, at least a group, can be read and written, and the two sides are disjoint.
    #[inline]
    pub unsafe fn run(
        &self,
        (dst, pitch): (*mut u8, isize),
        src: *const u8,
        repeats: usize,
        rows: Axis,
        streams: bool,
        mut fetch: Option<impl FnMut()>,
    ) {
        let piece = match fetch {
            Some(_) => (repeats >> self.halvings())
                .next_multiple_of(2 * self.group)
                .max(8 * self.group),
            None => repeats,
        };
        let mut done = 0;
        while done < repeats {
            let count = if repeats - done < piece + self.group {
                repeats - done
            } else {
                piece
            };
            let mut pass = Pass {
                offsets: &[],
                indices: &[],
                targets: [0; FEW],
                outputs: self.together,
                streams: streams && (dst.addr() | (pitch | rows.dst) as usize).is_multiple_of(16),
                repeats: count,
                group: self.group,
                dst: dst.wrapping_add(done * self.bytes),
                dst_step: self.bytes as isize,
                src: src.wrapping_offset(done as isize * self.src_step),
                src_step: self.src_step,
                rows,
            };
            let (mut offsets, mut indices, mut plane, mut vector) =
                (&self.offsets[..], &self.indices[..], 0, 0);
            for &windows in &self.passes {
                (pass.offsets, offsets) = offsets.split_at(windows.into());
                (pass.indices, indices) = indices.split_at(pass.offsets.len() * self.together);
                for target in &mut pass.targets[..self.together] {
                    *target = plane * pitch + (vector * self.window) as isize;
                    (plane, vector) = if vector + 1 == self.vectors {
                        (plane + 1, 0)
                    } else {
                        (plane, vector + 1)
                    };
                }
                fetch.iter_mut().for_each(|fetch| fetch());
                // SAFETY: these are among the caller's repeats.
                unsafe { (self.kernel)(&pass) };
            }
            done += count;
        }
    }
}

/// Some vectors of the output, in each group of some rows.
pub struct Pass<'a> {
    offsets: &'a [isize],
    indices: &'a [[u8; LINE]],
    /// Where each output goes in a group.
    targets: [isize; FEW],
    outputs: usize,
    streams: bool,
    repeats: usize,
    group: usize,
    /// Each with the step from one repeat to the next.
    dst: *mut u8,
    dst_step: isize,
    src: *const u8,
    src_step: isize,
    rows: Axis,
}

/// # Safety
/// The pass is one that [`Program::run`] made, for this vector's window.
#[inline(always)]
#[allow(dead_code, reason = "not every target can pick bytes")]
pub unsafe fn pass<V: Picker>(pass: &Pass<'_>) {
    // With the counts known, the indices stay in registers.
    macro_rules! with_counts {
        ($($outputs:literal: $($windows:literal)*;)*) => {
            match (pass.outputs, pass.offsets.len()) {
                // SAFETY: the conditions are the caller's.
                $($(($outputs, $windows) => unsafe { pass_of::<V, $outputs, $windows, false>(pass) },)*)*
                // SAFETY: the same.
                _ => unsafe { pass_of::<V, 1, FEW, true>(pass) },
            }
        };
    }
    with_counts!(1: 1 2 3 4; 2: 1 2 3 4; 3: 1 2 3 4; 4: 1 2 3 4;);
}

/// `MORE` says that there are more than `N` windows.
#[inline(always)]
unsafe fn pass_of<V: Picker, const M: usize, const N: usize, const MORE: bool>(pass: &Pass<'_>) {
    let Pass {
        targets,
        repeats,
        group,
        dst_step,
        src_step,
        rows,
        ..
    } = *pass;
    let more = || pass.offsets[N..].iter().zip(&pass.indices[N..]);
    // SAFETY: the program keeps each window inside its group, and each group here is among the repeats.
    unsafe {
        let load_indices = |indices: &[u8; LINE]| V::load_windows(indices.as_ptr(), 0);
        let mut held = [(0, [load_indices(&pass.indices[0]); M]); N];
        for (window, (offset, indices)) in held.iter_mut().enumerate() {
            *offset = pass.offsets[window];
            for (output, indices) in indices.iter_mut().enumerate() {
                *indices = load_indices(&pass.indices[window * M + output]);
            }
        }
        // A vector of two windows does two groups at once, which are `apart` repeats from each other.
        macro_rules! outputs {
            ($from:expr, $apart:expr) => {{
                let load = |offset: isize| V::load_windows($from.offset(offset), $apart * src_step);
                let (first, mut made) = (load(held[0].0), held[0].1);
                for output in &mut made {
                    *output = first.pick(*output);
                }
                for (offset, indices) in &held[1..] {
                    let window = load(*offset);
                    for (output, &indices) in made.iter_mut().zip(indices) {
                        *output = window.pick_into(indices, *output);
                    }
                }
                if MORE {
                    for (&offset, indices) in more() {
                        made[0] = load(offset).pick_into(load_indices(indices), made[0]);
                    }
                }
                made
            }};
        }
        let (stride, apart) = (group * (V::BYTES / V::WINDOW), group as isize);
        let (to_next, from_next) = (stride as isize * dst_step, stride as isize * src_step);
        // Either each output has a plane to itself, or the outputs are all of a group, or neither.
        let is_planar = apart * dst_step == V::WINDOW as isize;
        let is_whole = M > 1
            && apart * dst_step == (M * V::WINDOW) as isize
            && targets[M - 1] == ((M - 1) * V::WINDOW) as isize;
        let (whole, last) = (repeats >> stride.ilog2(), (repeats - group) as isize);
        // No processor foresees the jump from a row that is read backwards to the next.
        let ahead = if src_step < 0 && rows.extent > 1 {
            rows.src
        } else {
            src_step.signum() * AHEAD
        };
        for row in 0..rows.extent as isize {
            let (dst, src) = (
                pass.dst.offset(row * rows.dst),
                pass.src.offset(row * rows.src),
            );
            macro_rules! each_vector {
                ($fetches:literal, |$to:ident, $at:ident, $output:ident| $store:expr, $arrange:expr) => {{
                    let (mut $to, mut from) = (dst, src);
                    for _ in 0..whole {
                        for line in (0..N * V::BYTES).step_by(LINE).filter(|_| $fetches) {
                            V::prefetch(from.wrapping_offset(ahead).wrapping_add(line));
                        }
                        for ($at, $output) in
                            $arrange(outputs!(from, apart)).into_iter().enumerate()
                        {
                            $store;
                        }
                        ($to, from) = (
                            $to.wrapping_offset(to_next),
                            from.wrapping_offset(from_next),
                        );
                    }
                }};
            }
            match (is_planar, is_whole, pass.streams) {
                (true, _, false) => each_vector!(
                    false,
                    |to, at, output| output.store(to.offset(targets[at])),
                    identity
                ),
                (true, _, true) => each_vector!(
                    true,
                    |to, at, output| output.store_far(to.offset(targets[at])),
                    identity
                ),
                (_, true, false) => each_vector!(
                    false,
                    |to, at, output| output.store(to.add(at * V::BYTES)),
                    V::by_window
                ),
                (_, true, true) => each_vector!(
                    true,
                    |to, at, output| output.store_far(to.add(at * V::BYTES)),
                    V::by_window
                ),
                _ => each_vector!(
                    false,
                    |to, at, output| output.store_windows(to.offset(targets[at]), apart * dst_step),
                    identity
                ),
            }
            // The last group moves back to end at the edge, and redoes some repeats.
            if whole * stride < repeats {
                let first = last.min((whole * stride) as isize);
                let (to, from) = (dst.offset(first * dst_step), src.offset(first * src_step));
                for (output, target) in outputs!(from, last - first).into_iter().zip(targets) {
                    output.store_windows(to.offset(target), (last - first) * dst_step);
                }
            }
        }
    }
}
