//! Multiplying numbers and adding to them, in loops that the compiler vectorises.
//!
//! Rust never fuses a multiply with an add, so each is rounded, and every instruction set agrees.

use std::{
    ops::{Add, Mul},
    slice,
};

use super::lanewise::Unaligned;

/// Works on a count of adjacent numbers, from the second address to the first. They need not be aligned,
/// and must not overlap.
pub type Kernel = unsafe fn(*mut u8, *const u8, usize, Factors);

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

#[inline(always)]
pub unsafe fn run<A: Arithmetic>(dst: *mut u8, src: *const u8, count: usize, factors: Factors) {
    // SAFETY: a kernel's caller vouches for both sides and for the factors, and any bits are a number.
    unsafe {
        let (dst, src) = (
            slice::from_raw_parts_mut(dst.cast(), count),
            slice::from_raw_parts(src.cast(), count),
        );
        let (scale, shift) = (
            factors.scale.cast::<A::Work>(),
            factors.shift.cast::<A::Work>(),
        );
        if factors.is_constant {
            let both = (*scale, *shift);
            map::<A>(dst, src, (0..count).map(|_| both));
        } else {
            map::<A>(
                dst,
                src,
                (0..count).map(|at| (*scale.add(at), *shift.add(at))),
            );
        }
    }
}
