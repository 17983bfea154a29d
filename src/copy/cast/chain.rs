//! The cast between two dtypes.
//!
//! A cast is a short chain of loops from [`steps`], run on blocks that stay in the first cache. The
//! common ones are a single loop. A chain rounds only once: any earlier step that must drop bits
//! rounds to odd, which keeps all that the last rounding needs to know.

use std::mem::MaybeUninit;

use arrayvec::ArrayVec;

use super::{
    narrow,
    steps::{self, is_integer},
};
use crate::{
    DType,
    copy::{
        arch::Isa,
        kernels::{
            affine::{self, FromBytes},
            lanewise::Step,
        },
    },
    error::{Result, bail},
    tensor::minifloat::{Minifloat, Specials},
};

pub struct Cast {
    /// Each with the dtype whose fields it needs, if it serves several.
    chain: ArrayVec<(Step, DType), 6>,
    /// The numbers in an element: two between complex types.
    parts: usize,
    dst_size: usize,
    src_size: usize,
    /// With a scale of 1, it does the same, and can write past the caches.
    pub(super) streaming: Option<affine::Kernel>,
}

fn is_complex(dtype: DType) -> bool {
    dtype.code() == DType::CODE_COMPLEX
}

impl Cast {
    /// The cast between two dtypes, or `None` if the bits stay as they are. An element that is
    /// smaller than a byte has one to itself on both sides.
    #[inline]
    pub fn between(to: DType, from: DType, isa: Isa) -> Result<Option<Self>> {
        match to == from {
            true => Ok(None),
            false => Self::build(to, from, isa),
        }
    }

    /// Refuses a pair of different dtypes that has no cast.
    pub fn check(to: DType, from: DType) -> Result<()> {
        if let Some(other) = [from, to].into_iter().find(|dtype| dtype.name().is_none()) {
            bail!(
                Unsupported,
                "cannot cast {from} to {to}: dtype {other} can only be copied as it is"
            );
        }
        if is_complex(from) && !is_complex(to) {
            bail!(
                Unsupported,
                "cannot cast {from} to {to}: the imaginary part would be lost"
            );
        }
        Ok(())
    }

    fn build(to: DType, from: DType, isa: Isa) -> Result<Option<Self>> {
        Self::check(to, from)?;
        let parts = if is_complex(from) { 2 } else { 1 };
        let mut cast = Self {
            chain: ArrayVec::new(),
            parts,
            dst_size: to.size() / parts,
            src_size: from.size() / parts,
            streaming: ((to, from) == (DType::FLOAT32, DType::UINT8))
                .then(|| isa.affine::<FromBytes>()),
        };
        cast.add_real(isa, to.component(), from.component());
        if is_complex(to) && !is_complex(from) {
            cast.chain
                .push((steps::resize(isa, to.size(), to.size() / 2, false), to));
        }
        Ok(Some(cast).filter(|cast| !cast.chain.is_empty()))
    }

    /// The bytes of an element of the destination, and of the source.
    #[inline]
    pub fn sizes(&self) -> (usize, usize) {
        (self.dst_size * self.parts, self.src_size * self.parts)
    }

    /// Whether the arithmetic takes about as long as the traffic to memory, or longer.
    pub fn is_costly(&self) -> bool {
        let is_float8 = |dtype: DType| dtype.size() == 1 && Minifloat::of(dtype).is_some();
        self.dst_size < 4 && (self.chain.len() > 1 || is_float8(self.chain[0].1))
    }

    /// Adds the steps between two real types, taking the source towards the target one at a time.
    fn add_real(&mut self, isa: Isa, to: DType, mut from: DType) {
        let small_integer = |dtype: DType| is_integer(dtype) && dtype.bits() < 8;
        let byte_like = |dtype: DType| DType::new(dtype.code(), 8, 1);
        // Every other narrow float overflows before a float32 has to round an integer.
        let holds_large = matches!(to, DType::BFLOAT16 | DType::FLOAT8_E8M0FNU);
        while from != to {
            let narrow = Minifloat::of(from);
            let odd_zero =
                narrow.is_some_and(|format| matches!(format.specials, Specials::PowerOfTwo));
            let (step, dtype, reached) = match from {
                DType::BOOL => (steps::nonzero(isa, 1), from, DType::UINT8),
                _ if to == DType::BOOL && !odd_zero => (steps::nonzero(isa, from.size()), from, to),
                _ if small_integer(from) => (steps::extend_small(isa), from, byte_like(from)),
                _ if narrow.is_some() => (narrow::decode(isa, from), from, narrow::widened(from)),
                _ if is_integer(from) && is_integer(to) => match from.size() == to.size() {
                    true if small_integer(to) => (steps::wrap_small(isa), to, to),
                    true => return,
                    false => {
                        let signed = from.code() == DType::CODE_INT;
                        let step = steps::resize(isa, to.size(), from.size(), signed);
                        (step, to, DType::new(to.code(), to.bits().max(8), 1))
                    }
                },
                _ if small_integer(to) => {
                    self.chain
                        .push((steps::to_integer(isa, DType::INT8, from), to));
                    (steps::clamp_small(isa), to, to)
                }
                _ if is_integer(to) => (steps::to_integer(isa, to, from), to, to),
                _ if matches!(to, DType::FLOAT32 | DType::FLOAT64) => {
                    (steps::to_float(isa, to, from), to, to)
                }
                DType::FLOAT32 => (narrow::encode(isa, to), to, to),
                DType::FLOAT64 => (steps::to_odd(isa, from), to, DType::FLOAT32),
                _ if holds_large && from.bits() == 64 => {
                    (steps::to_odd(isa, from), to, DType::FLOAT64)
                }
                _ => {
                    let wide = match holds_large && from.bits() == 32 {
                        true => DType::FLOAT64,
                        false => DType::FLOAT32,
                    };
                    (steps::to_float(isa, wide, from), to, wide)
                }
            };
            self.chain.push((step, dtype));
            from = reached;
        }
    }

    /// # Safety
    /// There are `count` adjacent elements at each address, and the two are disjoint. A
    /// [`Rounding`](super::rounding::Rounding) is alive on this thread.
    #[inline]
    pub unsafe fn run(&self, dst: *mut u8, src: *const u8, count: usize) {
        // SAFETY: the conditions are the caller's.
        unsafe {
            match self.chain[..] {
                [(step, dtype)] => step(dst, src, count * self.parts, dtype),
                _ => self.run_chain(dst, src, count * self.parts),
            }
        }
    }

    #[inline(never)]
    unsafe fn run_chain(&self, dst: *mut u8, src: *const u8, count: usize) {
        const BLOCK: usize = 512;
        #[repr(align(64))]
        struct Scratch(MaybeUninit<[[u64; BLOCK]; 2]>);
        let mut blocks = Scratch(MaybeUninit::uninit());
        let blocks = blocks.0.as_mut_ptr().cast::<[u64; BLOCK]>();
        for first in (0..count).step_by(BLOCK) {
            // SAFETY: no number between two steps has more than 8 bytes, and they take turns with
            // the two blocks.
            unsafe {
                let mut from = src.add(first * self.src_size);
                for (at, &(step, dtype)) in self.chain.iter().enumerate() {
                    let to = match at + 1 == self.chain.len() {
                        true => dst.add(first * self.dst_size),
                        false => blocks.add(at % 2).cast(),
                    };
                    step(to, from, BLOCK.min(count - first), dtype);
                    from = to;
                }
            }
        }
    }
}
