//! NEON's vector, and its conversions of float16.

#![allow(
    unsafe_op_in_unsafe_fn,
    reason = "each function is intrinsics alone, under the conditions of its trait or its type"
)]

use std::arch::{aarch64::*, asm};

use crate::{
    DType,
    copy::kernels::vector::{Picker, Vector},
};

impl Vector for uint8x16_t {
    #[inline(always)]
    unsafe fn nearest_bytes([a, b, c, d]: [Self; 4]) -> Self {
        let whole = |floats| vcvtnq_u32_f32(vreinterpretq_f32_u8(floats));
        let join = |low, high| vqmovn_high_u32(vqmovn_u32(whole(low)), whole(high));
        vqmovn_high_u16(vqmovn_u16(join(a, b)), join(c, d))
    }

    #[inline(always)]
    unsafe fn zip<const N: usize>(self, other: Self) -> (Self, Self) {
        macro_rules! as_lanes {
            ($widen:ident, $low:ident, $high:ident, $narrow:ident) => {{
                let (a, b) = ($widen(self), $widen(other));
                ($narrow($low(a, b)), $narrow($high(a, b)))
            }};
        }
        match N {
            16 => (vzip1q_u8(self, other), vzip2q_u8(self, other)),
            8 => as_lanes!(
                vreinterpretq_u16_u8,
                vzip1q_u16,
                vzip2q_u16,
                vreinterpretq_u8_u16
            ),
            4 => as_lanes!(
                vreinterpretq_u32_u8,
                vzip1q_u32,
                vzip2q_u32,
                vreinterpretq_u8_u32
            ),
            _ => as_lanes!(
                vreinterpretq_u64_u8,
                vzip1q_u64,
                vzip2q_u64,
                vreinterpretq_u8_u64
            ),
        }
    }
}

impl Picker for uint8x16_t {
    const WINDOW: usize = 16;

    #[inline(always)]
    unsafe fn pick(self, indices: Self) -> Self {
        vqtbl1q_u8(self, indices)
    }

    #[inline(always)]
    unsafe fn pick_into(self, indices: Self, others: Self) -> Self {
        vqtbx1q_u8(others, self, indices)
    }
}

/// Converts four numbers at a time, and the last few through a padded copy.
#[inline(always)]
unsafe fn in_fours<To: Copy + Default, From: Copy + Default>(
    dst: *mut u8,
    src: *const u8,
    count: usize,
    convert: impl Fn(*mut To, *const From),
) {
    let (dst, src, done) = (dst.cast::<To>(), src.cast::<From>(), count & !3);
    for at in (0..done).step_by(4) {
        convert(dst.add(at), src.add(at));
    }
    if done < count {
        let (mut to, mut from) = ([To::default(); 4], [From::default(); 4]);
        let (rest, from_at) = (count - done, from.as_mut_ptr());
        from_at
            .cast::<u8>()
            .copy_from(src.add(done).cast(), rest * size_of::<From>());
        convert(to.as_mut_ptr(), from_at);
        dst.add(done)
            .cast::<u8>()
            .copy_from(to.as_ptr().cast(), rest * size_of::<To>());
    }
}

// The intrinsics for these two instructions are newer than the oldest Rust that builds this crate.

pub unsafe fn to_float16(dst: *mut u8, src: *const u8, count: usize, _: DType) {
    in_fours::<u16, f32>(dst, src, count, |to, from| {
        let (wide, narrow): (_, uint16x4_t);
        wide = from.cast::<float32x4_t>().read_unaligned();
        asm!("fcvtn {:v}.4h, {:v}.4s", lateout(vreg) narrow, in(vreg) wide, options(nomem, nostack));
        to.cast::<uint16x4_t>().write_unaligned(narrow);
    });
}

pub unsafe fn from_float16(dst: *mut u8, src: *const u8, count: usize, _: DType) {
    in_fours::<f32, u16>(dst, src, count, |to, from| {
        let (narrow, wide): (_, float32x4_t);
        narrow = from.cast::<uint16x4_t>().read_unaligned();
        asm!("fcvtl {:v}.4s, {:v}.4h", lateout(vreg) wide, in(vreg) narrow, options(nomem, nostack));
        to.cast::<float32x4_t>().write_unaligned(wide);
    });
}
