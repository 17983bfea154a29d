//! The vectors of x86-64.

#![allow(
    unsafe_op_in_unsafe_fn,
    reason = "each method is intrinsics alone, under its trait's conditions"
)]

use std::arch::x86_64::*;

use super::baseline;
use crate::copy::kernels::vector::{Picker, Streaming, Vector};

/// Defines `prefetch`, and `zip` from the unpacking instructions for 16, 8, 4 and 2 elements.
macro_rules! common {
    ($($count:pat => $low:ident $high:ident),*) => {
        #[inline(always)]
        fn prefetch(address: *const u8) {
            baseline::prefetch(address);
        }

        #[inline(always)]
        unsafe fn zip<const N: usize>(self, other: Self) -> (Self, Self) {
            match N {
                $($count => ($low(self, other), $high(self, other)),)*
            }
        }
    };
}

impl Vector for __m128i {
    #[inline(always)]
    unsafe fn store_far(self, to: *mut u8) {
        _mm_stream_si128(to.cast(), self);
    }

    #[inline(always)]
    unsafe fn nearest_bytes(mut all: [Self; 4]) -> Self {
        // The minimum lets NaN through, and that becomes the lowest integer.
        for one in &mut all {
            *one = _mm_cvtps_epi32(_mm_min_ps(_mm_set1_ps(255.0), _mm_castsi128_ps(*one)));
        }
        _mm_packus_epi16(
            _mm_packs_epi32(all[0], all[1]),
            _mm_packs_epi32(all[2], all[3]),
        )
    }

    common! {
        16 => _mm_unpacklo_epi8 _mm_unpackhi_epi8,
        8 => _mm_unpacklo_epi16 _mm_unpackhi_epi16,
        4 => _mm_unpacklo_epi32 _mm_unpackhi_epi32,
        _ => _mm_unpacklo_epi64 _mm_unpackhi_epi64
    }
}

impl Vector for __m256i {
    #[inline(always)]
    unsafe fn store_far(self, to: *mut u8) {
        if to.addr().is_multiple_of(32) {
            return self.stream(to);
        }
        _mm256_castsi256_si128(self).store_far(to);
        _mm256_extracti128_si256::<1>(self).store_far(to.add(16));
    }

    #[inline(always)]
    unsafe fn nearest_bytes(mut all: [Self; 4]) -> Self {
        for one in &mut all {
            *one = _mm256_cvtps_epi32(_mm256_min_ps(
                _mm256_set1_ps(255.0),
                _mm256_castsi256_ps(*one),
            ));
        }
        let bytes = _mm256_packus_epi16(
            _mm256_packs_epi32(all[0], all[1]),
            _mm256_packs_epi32(all[2], all[3]),
        );
        _mm256_permutevar8x32_epi32(bytes, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7))
    }

    common! {
        16 => _mm256_unpacklo_epi8 _mm256_unpackhi_epi8,
        8 => _mm256_unpacklo_epi16 _mm256_unpackhi_epi16,
        4 => _mm256_unpacklo_epi32 _mm256_unpackhi_epi32,
        _ => _mm256_unpacklo_epi64 _mm256_unpackhi_epi64
    }

    #[inline(always)]
    unsafe fn transpose_lanes([a, b, ..]: [Self; 4]) -> [Self; 4] {
        let low = _mm256_permute2x128_si256::<0x20>(a, b);
        [low, _mm256_permute2x128_si256::<0x31>(a, b), a, b]
    }
}

impl Vector for __m512i {
    #[inline(always)]
    unsafe fn store_far(self, to: *mut u8) {
        _mm512_castsi512_si256(self).store_far(to);
        _mm512_extracti64x4_epi64::<1>(self).store_far(to.add(32));
    }

    common! {
        16 => _mm512_unpacklo_epi8 _mm512_unpackhi_epi8,
        8 => _mm512_unpacklo_epi16 _mm512_unpackhi_epi16,
        4 => _mm512_unpacklo_epi32 _mm512_unpackhi_epi32,
        _ => _mm512_unpacklo_epi64 _mm512_unpackhi_epi64
    }

    #[inline(always)]
    unsafe fn transpose_lanes([a, b, c, d]: [Self; 4]) -> [Self; 4] {
        use std::arch::x86_64::_mm512_shuffle_i64x2 as lanes;
        const EVEN: i32 = 0b10_00_10_00;
        const ODD: i32 = 0b11_01_11_01;
        let even = (lanes::<EVEN>(a, b), lanes::<EVEN>(c, d));
        let odd = (lanes::<ODD>(a, b), lanes::<ODD>(c, d));
        [
            lanes::<EVEN>(even.0, even.1),
            lanes::<EVEN>(odd.0, odd.1),
            lanes::<ODD>(even.0, even.1),
            lanes::<ODD>(odd.0, odd.1),
        ]
    }
}

impl Picker for __m256i {
    const WINDOW: usize = 16;

    #[inline(always)]
    unsafe fn load_windows(from: *const u8, step: isize) -> Self {
        _mm256_loadu2_m128i(from.offset(step).cast(), from.cast())
    }

    #[inline(always)]
    unsafe fn store_windows(self, to: *mut u8, step: isize) {
        _mm256_castsi256_si128(self).store(to);
        _mm256_extracti128_si256::<1>(self).store(to.offset(step));
    }

    #[inline(always)]
    unsafe fn by_window<const N: usize>(vectors: [Self; N]) -> [Self; N] {
        let mut joined = vectors;
        for (at, pair) in joined.iter_mut().enumerate() {
            let (low, high) = (vectors[2 * at % N], vectors[(2 * at + 1) % N]);
            *pair = match (2 * at < N, 2 * at + 1 < N) {
                (true, true) => _mm256_permute2x128_si256::<0x20>(low, high),
                (true, false) => _mm256_blend_epi32::<0xf0>(low, high),
                _ => _mm256_permute2x128_si256::<0x31>(low, high),
            };
        }
        joined
    }

    #[inline(always)]
    unsafe fn pick(self, indices: Self) -> Self {
        _mm256_shuffle_epi8(self, indices)
    }

    #[inline(always)]
    unsafe fn pick_into(self, indices: Self, others: Self) -> Self {
        _mm256_or_si256(self.pick(indices), others)
    }
}

impl Streaming for __m256i {
    #[inline(always)]
    unsafe fn blend(self, other: Self, mask: Self) -> Self {
        _mm256_blendv_epi8(self, other, mask)
    }

    #[inline(always)]
    unsafe fn stream(self, to: *mut u8) {
        _mm256_stream_si256(to.cast(), self);
    }
}

impl Picker for __m512i {
    const WINDOW: usize = 64;

    #[inline(always)]
    unsafe fn pick(self, indices: Self) -> Self {
        _mm512_maskz_permutexvar_epi8(!_mm512_movepi8_mask(indices), indices, self)
    }

    #[inline(always)]
    unsafe fn pick_into(self, indices: Self, others: Self) -> Self {
        _mm512_or_si512(self.pick(indices), others)
    }
}

impl Streaming for __m512i {
    #[inline(always)]
    unsafe fn blend(self, other: Self, mask: Self) -> Self {
        _mm512_ternarylogic_epi64::<0xca>(mask, other, self)
    }

    #[inline(always)]
    unsafe fn stream(self, to: *mut u8) {
        _mm512_stream_si512(to.cast(), self);
    }
}
