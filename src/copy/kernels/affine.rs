//! Multiplying numbers and adding to them, in loops that the compiler vectorises.
//!
//! Rust never fuses a multiply with an add, so each is rounded, and every instruction set agrees.

use std::{
    mem::MaybeUninit,
    ops::{Add, Mul},
    slice,
};

use super::{lanewise::Unaligned, vector::Vector};

/// Works on a count of adjacent numbers, from the second address to the first. They need not be aligned,
/// and must not overlap.
pub type Kernel = unsafe fn(*mut u8, *const u8, usize, Factors, Streams);

/// If there is an address, as many bytes are fetched from there as are read, and what is aligned is written past
/// the caches. The thread must then pass a store fence afterwards.
pub type Streams = Option<*const u8>;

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
    /// If it is a byte, the working type is float32, and `finish` is [`nearest_byte`](super::vector::nearest_byte).
    type To: Copy;
    fn widen(number: Self::From) -> Self::Work;
    fn finish(number: Self::Work) -> Self::To;
}

/// From the bytes of an image to float32.
pub struct FromBytes;

impl Arithmetic for FromBytes {
    type From = u8;
    type Work = f32;
    type To = f32;
    #[inline(always)]
    fn widen(number: u8) -> f32 {
        number.into()
    }
    #[inline(always)]
    fn finish(number: f32) -> f32 {
        number
    }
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

/// Works on `count` of the numbers at `src` from `start` on, and puts the results at `to`.
#[inline(always)]
unsafe fn part<A: Arithmetic>(
    to: *mut u8,
    src: *const u8,
    start: usize,
    count: usize,
    factors: impl Fn(usize) -> (A::Work, A::Work),
) {
    // SAFETY: the caller vouches for both sides, and any bits are a number.
    unsafe {
        let src = slice::from_raw_parts(src.cast::<Unaligned<A::From>>().add(start), count);
        map::<A>(
            slice::from_raw_parts_mut(to.cast(), count),
            src,
            (0..count).map(|at| factors(start + at)),
        );
    }
}

/// `A`, with its results left in the working type.
struct Unfinished<A>(A);

impl<A: Arithmetic> Arithmetic for Unfinished<A> {
    type From = A::From;
    type Work = A::Work;
    type To = A::Work;
    #[inline(always)]
    fn widen(number: A::From) -> A::Work {
        A::widen(number)
    }
    #[inline(always)]
    fn finish(number: A::Work) -> A::Work {
        number
    }
}

/// `factors` gives those of the number at a position.
#[inline(always)]
unsafe fn with<A: Arithmetic, V: Vector>(
    dst: *mut u8,
    src: *const u8,
    count: usize,
    streams: Streams,
    factors: impl Fn(usize) -> (A::Work, A::Work),
) {
    let size = size_of::<A::To>();
    let (lanes, mut done) = (V::BYTES / size, 0);
    // SAFETY: a kernel's caller vouches for both sides, any bits are a number, and only results are read.
    unsafe {
        // The compiler finds neither a store past the caches nor a good way to narrow to bytes.
        macro_rules! each_vector {
            ($store:ident $(, $ahead:ident)?) => {
                while done + lanes <= count {
                    $(V::prefetch($ahead.wrapping_add(done * size_of::<A::From>()));)?
                    let mut made = MaybeUninit::<[V; 4]>::uninit();
                    let first = made.as_mut_ptr().cast::<u8>();
                    let results = if size == 1 {
                        part::<Unfinished<A>>(first, src, done, lanes, &factors);
                        V::nearest_bytes(made.assume_init())
                    } else {
                        part::<A>(first, src, done, lanes, &factors);
                        V::load(first)
                    };
                    results.$store(dst.add(done * size));
                    done += lanes;
                }
            };
        }
        if let Some(ahead) = streams.filter(|_| dst.addr().is_multiple_of(16)) {
            each_vector!(store_far, ahead);
        } else if size == 1 {
            each_vector!(store);
        }
        part::<A>(dst.add(done * size), src, done, count - done, &factors);
    }
}

#[inline(always)]
pub unsafe fn run<A: Arithmetic, V: Vector>(
    dst: *mut u8,
    src: *const u8,
    count: usize,
    factors: Factors,
    streams: Streams,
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
