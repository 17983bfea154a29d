//! Multiplying numbers and adding to them, in loops that the compiler vectorises.
//!
//! Rust never fuses a multiply with an add, so each is rounded, and every instruction set agrees.

use std::{
    mem::MaybeUninit,
    ops::{Add, Mul, Range},
    slice,
};

use super::{
    lanewise::Unaligned,
    vector::{LINE, Vector},
};

/// Works on a count of adjacent numbers, from the second address to the first. They need not be aligned,
/// and must not overlap. If the last argument is set, what is aligned goes past the caches, and the thread must
/// pass a store fence afterwards.
pub type Kernel = unsafe fn(*mut u8, *const u8, usize, Factors, bool);

/// Numbers of the working type: one of each for all, or one for each number.
#[derive(Clone, Copy)]
pub struct Factors {
    pub scale: *const u8,
    pub shift: *const u8,
    pub is_constant: bool,
}

pub trait Arithmetic {
    type From: Copy;
    type Work: Copy + Mul<Output = Self::Work> + Add<Output = Self::Work>;
    type To: Copy;
    fn widen(number: Self::From) -> Self::Work;
    fn finish(number: Self::Work) -> Self::To;
}

/// Slices tell the compiler that the two sides are disjoint.
#[inline(always)]
fn map<A: Arithmetic>(
    dst: &mut [Unaligned<A::To>],
    src: &[Unaligned<A::From>],
    factors: impl Iterator<Item = (A::Work, A::Work)>,
) {
    for ((to, from), (scale, shift)) in dst.iter_mut().zip(src).zip(factors) {
        to.0 = A::finish(A::widen(from.0) * scale + shift);
    }
}

/// Works on a range of the numbers at `src`, and puts the results from `to` on.
#[inline(always)]
unsafe fn part<A: Arithmetic>(
    to: *mut u8,
    src: *const u8,
    range: Range<usize>,
    factors: impl Fn(usize) -> (A::Work, A::Work),
) {
    // SAFETY: the caller vouches for both sides, and any bits are a number.
    unsafe {
        let src = slice::from_raw_parts(
            src.cast::<Unaligned<A::From>>().add(range.start),
            range.len(),
        );
        map::<A>(
            slice::from_raw_parts_mut(to.cast(), range.len()),
            src,
            range.map(factors),
        );
    }
}

/// `factors` gives those of the number at a position.
#[inline(always)]
unsafe fn with<A: Arithmetic, V: Vector>(
    dst: *mut u8,
    src: *const u8,
    count: usize,
    streams: bool,
    factors: impl Fn(usize) -> (A::Work, A::Work),
) {
    // SAFETY: a kernel's caller vouches for both sides, and any bits are a number.
    unsafe {
        let (size, mut done) = (size_of::<A::To>(), 0);
        // Each line is streamed as soon as it is worked out, so that memory is never left idle.
        while streams && size == 4 && dst.addr().is_multiple_of(16) && done + LINE / size <= count {
            let mut line = MaybeUninit::<[u8; LINE]>::zeroed();
            let line = line.as_mut_ptr().cast::<u8>();
            part::<A>(line, src, done..done + LINE / size, &factors);
            for at in (0..LINE).step_by(V::BYTES) {
                V::load(line.add(at)).store_far(dst.add(done * size + at));
            }
            done += LINE / size;
        }
        part::<A>(dst.add(done * size), src, done..count, &factors);
    }
}

#[inline(always)]
pub unsafe fn run<A: Arithmetic, V: Vector>(
    dst: *mut u8,
    src: *const u8,
    count: usize,
    factors: Factors,
    streams: bool,
) {
    let (scale, shift) = (
        factors.scale.cast::<A::Work>(),
        factors.shift.cast::<A::Work>(),
    );
    // SAFETY: a kernel's caller vouches for both sides and for the factors.
    unsafe {
        if factors.is_constant {
            let both = (*scale, *shift);
            with::<A, V>(dst, src, count, streams, |_| both);
        } else {
            with::<A, V>(dst, src, count, streams, |at| {
                (*scale.add(at), *shift.add(at))
            });
        }
    }
}
