//! Short patterns that repeat along an axis: interleaving and splitting a few channels, dropping or
//! reordering them, reversing, and taking every few elements.
//!
//! Enough repeats to fill whole vectors make a group. Each vector of a group's output is picked out
//! of a few windows of the source, by indices that are worked out once for the whole copy:
//!
//! ```text
//! output = pick(load(src + offset[0]), indices[0]) | pick(load(src + offset[1]), indices[1]) | ...
//! ```

use arrayvec::ArrayVec;

use super::vector::{LINE, Wide};
use crate::copy::loops::Axis;

pub type Kernel = unsafe fn(&Pass<'_>);

/// The most bytes in one repeat, over all of its planes.
pub const MOST_BYTES: usize = 64;
const MOST_TERMS: usize = 64;
const SKIP: u8 = 0x80;

/// One window's part in a vector of output.
struct Term {
    offset: isize,
    indices: [u8; LINE],
}

struct OutputVector {
    plane: u8,
    /// Which of the plane's vectors it is.
    vector: u8,
    terms: u8,
}

pub struct Program {
    kernel: Kernel,
    window: usize,
    /// The repeats in a group.
    pub group: usize,
    /// The bytes of a repeat in each plane of the output.
    bytes: usize,
    src_step: isize,
    outputs: ArrayVec<OutputVector, MOST_BYTES>,
    terms: ArrayVec<Term, MOST_TERMS>,
}

impl Program {
    /// A program for `along` repeats, in each of which the bytes at `pattern` are taken for each of
    /// `planes`. There is none if the axis is too short or it would take too many windows.
    pub fn new(
        (window, kernel): (usize, Kernel),
        pattern: &[isize],
        planes: Axis,
        along: Axis,
    ) -> Option<Self> {
        let (bytes, src_step) = (pattern.len(), along.src);
        // The fewest repeats that fill whole windows, and that span a window in the source.
        let mut group = window >> bytes.trailing_zeros().min(window.ilog2());
        while group * src_step.unsigned_abs() < window && group <= window {
            group *= 2;
        }
        if group > along.extent.min(window) {
            return None;
        }
        let mut program = Self {
            kernel,
            window,
            group,
            bytes,
            src_step,
            outputs: ArrayVec::new(),
            terms: ArrayVec::new(),
        };
        let firsts: ArrayVec<isize, MOST_BYTES> = (0..planes.extent as isize)
            .flat_map(|plane| pattern.iter().map(move |at| at + plane * planes.src))
            .collect();
        for (plane, pattern) in firsts.chunks(bytes).enumerate() {
            let mut sources = (0..group as isize)
                .flat_map(|repeat| pattern.iter().map(move |&at| (at + repeat * src_step, at)));
            for vector in 0..group * bytes / window {
                let terms = program.cover(sources.by_ref().take(window).collect(), &firsts)?;
                program.outputs.push(OutputVector {
                    plane: plane as u8,
                    vector: vector as u8,
                    terms,
                });
            }
        }
        Some(program)
    }

    /// Adds windows until they hold every byte of a vector, and counts them. Each byte comes as its
    /// offset and that of its first repeat.
    fn cover(&mut self, bytes: ArrayVec<(isize, isize), LINE>, firsts: &[isize]) -> Option<u8> {
        let window = self.window as isize;
        let reach = (self.group as isize - 1) * self.src_step;
        let (mut covered, mut count) = (isize::MIN, 0);
        while let Some(&(lowest, first)) = bytes.iter().filter(|byte| byte.0 >= covered).min() {
            // A window must stay between bytes that the group reads anyway, in one stretch of memory.
            let near = firsts.iter().filter(|other| other.abs_diff(first) < LINE);
            let offset = lowest.min(near.clone().max()? + reach.max(0) + 1 - window);
            if offset < near.min()? + reach.min(0) {
                return None;
            }
            let mut indices = [SKIP; LINE];
            for (index, &(byte, _)) in indices.iter_mut().zip(&bytes) {
                if (lowest..offset + window).contains(&byte) {
                    *index = (byte - offset) as u8;
                }
            }
            self.terms.try_push(Term { offset, indices }).ok()?;
            (covered, count) = (offset + window, count + 1);
        }
        Some(count)
    }

    /// The passes over its source that [`Program::run`] makes.
    pub fn passes(&self) -> usize {
        self.outputs.len() << self.halvings()
    }

    /// A program of few outputs runs in pieces, so that its requests are spread out too.
    fn halvings(&self) -> u32 {
        match self.outputs.len() {
            1 => 2,
            2 => 1,
            _ => 0,
        }
    }

    /// The windows loaded for each line of output.
    pub fn cost(&self) -> usize {
        self.terms.len() * (LINE / self.window) / self.outputs.len()
    }

    /// Writes `repeats` repeats, with the planes `pitch` bytes apart. `before_pass` is where to
    /// fetch a later tile.
    ///
    /// # Safety
    /// Those repeats, at least a group, can be read and written, and the two sides are disjoint.
    pub unsafe fn run(
        &self,
        dst: *mut u8,
        pitch: isize,
        src: *const u8,
        repeats: usize,
        mut before_pass: impl FnMut(),
    ) {
        let mut run_from = |first: usize, groups: usize| {
            let mut rest = &self.terms[..];
            for output in &self.outputs {
                let terms;
                (terms, rest) = rest.split_at(output.terms.into());
                let plane = dst.wrapping_offset(isize::from(output.plane) * pitch);
                let within = first * self.bytes + usize::from(output.vector) * self.window;
                let pass = Pass {
                    terms,
                    groups,
                    dst: plane.wrapping_add(within),
                    dst_step: (self.group * self.bytes) as isize,
                    src: src.wrapping_offset(first as isize * self.src_step),
                    src_step: self.group as isize * self.src_step,
                };
                before_pass();
                // SAFETY: these groups are among the caller's repeats.
                unsafe { (self.kernel)(&pass) };
            }
        };
        let groups = repeats >> self.group.ilog2();
        let piece = (groups >> self.halvings()).max(8);
        let mut done = 0;
        while done < groups {
            run_from(done * self.group, piece.min(groups - done));
            done += piece;
        }
        if repeats & (self.group - 1) != 0 {
            run_from(repeats - self.group, 1);
        }
    }
}

/// One vector of the output, in each of many groups.
pub struct Pass<'a> {
    terms: &'a [Term],
    groups: usize,
    dst: *mut u8,
    dst_step: isize,
    src: *const u8,
    src_step: isize,
}

/// # Safety
/// The pass is one that [`Program::run`] made, for this vector's window.
#[inline(always)]
#[allow(dead_code, reason = "not every target has a wide vector")]
pub unsafe fn pass<V: Wide>(pass: &Pass<'_>) {
    // SAFETY: the conditions are the caller's.
    unsafe {
        // With the count known, the indices stay in registers.
        match pass.terms.len() {
            1 => pass_of::<V, 1>(pass, &[]),
            2 => pass_of::<V, 2>(pass, &[]),
            3 => pass_of::<V, 3>(pass, &[]),
            4 => pass_of::<V, 4>(pass, &[]),
            _ => pass_of::<V, 4>(pass, &pass.terms[4..]),
        }
    }
}

#[inline(always)]
unsafe fn pass_of<V: Wide, const N: usize>(pass: &Pass<'_>, more: &[Term]) {
    let (terms, groups, mut dst, mut src) = (pass.terms, pass.groups, pass.dst, pass.src);
    // A vector of several windows does as many groups at once, and a last odd group in each window.
    let windows = V::BYTES / V::WINDOW;
    // SAFETY: the program keeps each window inside its group.
    unsafe {
        let mut held = [(0, V::load_windows(terms[0].indices.as_ptr(), 0)); N];
        for (slot, term) in held.iter_mut().zip(terms) {
            *slot = (term.offset, V::load_windows(term.indices.as_ptr(), 0));
        }
        for _ in 0..groups / windows {
            output(&held, more, src, pass.src_step).store_windows(dst, pass.dst_step);
            dst = dst.wrapping_offset(windows as isize * pass.dst_step);
            src = src.wrapping_offset(windows as isize * pass.src_step);
        }
        if groups % windows != 0 {
            output(&held, more, src, 0).store_windows(dst, 0);
        }
    }
}

#[inline(always)]
unsafe fn output<V: Wide, const N: usize>(
    held: &[(isize, V); N],
    more: &[Term],
    src: *const u8,
    step: isize,
) -> V {
    // SAFETY: the caller vouches for each term's windows.
    unsafe {
        let mut result = V::load_windows(src.offset(held[0].0), step).pick(held[0].1);
        for &(offset, indices) in &held[1..] {
            result = result.or(V::load_windows(src.offset(offset), step).pick(indices));
        }
        for term in more {
            let indices = V::load_windows(term.indices.as_ptr(), 0);
            result = result.or(V::load_windows(src.offset(term.offset), step).pick(indices));
        }
        result
    }
}
