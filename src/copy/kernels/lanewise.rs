//! Applying a function of one number to many, in a loop that the compiler vectorises.

use std::slice;

use crate::DType;

/// Converts a count of adjacent numbers from the second address to the first. They need not be
/// aligned, and must not overlap.
pub type Step = unsafe fn(*mut u8, *const u8, usize, DType);

pub trait Lanewise {
    type From: Copy;
    type To: Copy;
    fn function(dtype: DType) -> impl Fn(Self::From) -> Self::To;
}

#[derive(Clone, Copy)]
#[repr(C, packed)]
pub struct Unaligned<T>(pub T);

/// Slices tell the compiler that the two sides are disjoint.
#[inline(always)]
fn map<L: Lanewise>(dst: &mut [Unaligned<L::To>], src: &[Unaligned<L::From>], dtype: DType) {
    let function = L::function(dtype);
    let mut at = 0;
    while at < src.len() && at < dst.len() {
        dst[at].0 = function(src[at].0);
        at += 1;
    }
}

#[inline(always)]
pub unsafe fn run<L: Lanewise>(dst: *mut u8, src: *const u8, count: usize, dtype: DType) {
    // SAFETY: a step's caller vouches for both, and any bits are a valid number.
    unsafe {
        map::<L>(
            slice::from_raw_parts_mut(dst.cast(), count),
            slice::from_raw_parts(src.cast(), count),
            dtype,
        )
    }
}
