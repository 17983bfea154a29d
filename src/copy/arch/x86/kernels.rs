//! The kernels that rest on one instruction of x86-64, and so are not written over any vector.

use std::arch::x86_64::*;

use super::baseline::prefetch;
use crate::{
    DType,
    copy::kernels::{LINE, spread::Spread},
};

const NEAREST: i32 = _MM_FROUND_TO_NEAREST_INT;

#[inline(always)]
pub unsafe fn spread(spread: &Spread, mut dst: *mut u8, mut src: *const u8, mut count: usize) {
    let (size, step, cells, mask) = (spread.size, spread.step, spread.cells, spread.mask);
    let lowest = |bytes: usize| u64::MAX >> (LINE - bytes);
    // SAFETY: the masks name only the caller's cells, and other bytes are not accessed.
    unsafe {
        let indices = _mm512_loadu_epi8(spread.indices.as_ptr().cast());
        while count != 0 {
            prefetch(dst.wrapping_add(32 * LINE));
            let now = cells.min(count);
            let adjacent = _mm512_maskz_loadu_epi8(lowest(now * size), src.cast());
            let apart = _mm512_permutexvar_epi8(indices, adjacent);
            _mm512_mask_storeu_epi8(dst.cast(), mask & lowest(now * step), apart);
            (dst, src) = (dst.wrapping_add(now * step), src.add(now * size));
            count -= now;
        }
    }
}

#[target_feature(enable = "avx2,f16c")]
pub unsafe fn to_float16_32(dst: *mut u8, src: *const u8, count: usize, _: DType) {
    let (dst, src) = (dst.cast::<u16>(), src.cast::<f32>());
    // SAFETY: a step's caller vouches for `count` numbers on each side.
    unsafe {
        for at in (0..count / 8).map(|vector| 8 * vector) {
            let narrow = _mm256_cvtps_ph::<NEAREST>(_mm256_loadu_ps(src.add(at)));
            _mm_storeu_si128(dst.add(at).cast(), narrow);
        }
        for at in count & !7..count {
            let narrow = _mm_cvtps_ph::<NEAREST>(_mm_set_ss(src.add(at).read_unaligned()));
            _mm_storeu_si16(dst.add(at).cast(), narrow);
        }
    }
}

#[target_feature(enable = "avx512f")]
pub unsafe fn to_float16_64(dst: *mut u8, src: *const u8, count: usize, dtype: DType) {
    let done = count & !15;
    // SAFETY: a step's caller vouches for `count` numbers on each side.
    unsafe {
        for at in (0..count / 16).map(|vector| 16 * vector) {
            let narrow = _mm512_cvtps_ph::<NEAREST>(_mm512_loadu_ps(src.add(4 * at).cast()));
            _mm256_storeu_si256(dst.add(2 * at).cast(), narrow);
        }
        to_float16_32(dst.add(2 * done), src.add(4 * done), count - done, dtype);
    }
}

#[target_feature(enable = "avx2,f16c")]
pub unsafe fn from_float16(dst: *mut u8, src: *const u8, count: usize, _: DType) {
    let (dst, src) = (dst.cast::<f32>(), src.cast::<u16>());
    // SAFETY: a step's caller vouches for `count` numbers on each side.
    unsafe {
        for at in (0..count / 8).map(|vector| 8 * vector) {
            let wide = _mm256_cvtph_ps(_mm_loadu_si128(src.add(at).cast()));
            _mm256_storeu_ps(dst.add(at), wide);
        }
        for at in count & !7..count {
            let wide = _mm_cvtph_ps(_mm_loadu_si16(src.add(at).cast()));
            dst.add(at).write_unaligned(_mm_cvtss_f32(wide));
        }
    }
}
