//! The vectors of x86-64, and the kernels compiled for them.

#![allow(
    unsafe_op_in_unsafe_fn,
    reason = "each method is intrinsics alone, under its trait's conditions"
)]

use std::arch::x86_64::*;

use super::{
    Kernels,
    cells::{self, Cells},
    compiled_for,
    shuffle::{self, Pass},
    spread::{self, Spread},
    transpose::{self, Block},
    vector::{Vector, Wide},
    write::{self, Prefetch, Rows, Tail},
};

pub(super) fn has_avx2() -> bool {
    is_x86_feature_detected!("avx2") && is_x86_feature_detected!("f16c")
}

pub(super) fn has_avx512() -> bool {
    has_avx2()
        && is_x86_feature_detected!("avx512f")
        && is_x86_feature_detected!("avx512bw")
        && is_x86_feature_detected!("avx512dq")
        && is_x86_feature_detected!("avx512vl")
        && is_x86_feature_detected!("avx512vbmi")
}

pub(super) static AVX2: Kernels = Kernels {
    transposes: &[(32, transpose_32), (16, transpose_16)],
    shuffle: Some((__m256i::WINDOW, shuffle_32)),
    spread: None,
    wide_cells: cells_32,
    long_cells: long_32,
    write: write_32,
    stream: Some(stream_32),
};

pub(super) static AVX512: Kernels = Kernels {
    transposes: &[(64, transpose_64), (32, transpose_32), (16, transpose_16)],
    shuffle: Some((__m512i::WINDOW, shuffle_64)),
    spread: Some(spread_64),
    wide_cells: cells_32,
    long_cells: long_64,
    write: write_64,
    stream: Some(stream_64),
};

compiled_for!(avx2, fn transpose_16(block: &Block<'_>) = transpose::block::<__m128i>);
compiled_for!(avx2, fn transpose_32(block: &Block<'_>) = transpose::block::<__m256i>);
compiled_for!(avx512, fn transpose_64(block: &Block<'_>) = transpose::block::<__m512i>);
compiled_for!(avx2, fn shuffle_32(pass: &Pass<'_>) = shuffle::pass::<__m256i>);
compiled_for!(avx512, fn shuffle_64(pass: &Pass<'_>) = shuffle::pass::<__m512i>);
compiled_for!(avx512, fn spread_64(spread: &Spread, dst: *mut u8, src: *const u8, count: usize) = spread::masked);
compiled_for!(avx2, fn cells_32(cells: &Cells<'_>) = cells::wide::<__m256i>);
compiled_for!(avx2, fn long_32(cells: &Cells<'_>) = cells::long::<__m256i>);
compiled_for!(avx512, fn long_64(cells: &Cells<'_>) = cells::long::<__m512i>);
compiled_for!(avx2, fn write_32(rows: &Rows<'_>, ahead: &mut Prefetch<'_>) = write::rows::<__m256i>);
compiled_for!(avx512, fn write_64(rows: &Rows<'_>, ahead: &mut Prefetch<'_>) = write::rows::<__m512i>);
compiled_for!(avx2, fn stream_32(rows: &Rows<'_>, ahead: &mut Prefetch<'_>, tails: &mut [Tail]) = write::stream::<__m256i>);
compiled_for!(avx512, fn stream_64(rows: &Rows<'_>, ahead: &mut Prefetch<'_>, tails: &mut [Tail]) = write::stream::<__m512i>);

/// Defines `zip` from the unpacking instructions for 16, 8, 4 and 2 elements.
macro_rules! zip {
    ($($count:pat => $low:ident $high:ident),*) => {
        #[inline(always)]
        unsafe fn zip<const N: usize>(self, other: Self) -> (Self, Self) {
            match N {
                $($count => ($low(self, other), $high(self, other)),)*
            }
        }
    };
}

impl Vector for __m128i {
    zip! {
        16 => _mm_unpacklo_epi8 _mm_unpackhi_epi8,
        8 => _mm_unpacklo_epi16 _mm_unpackhi_epi16,
        4 => _mm_unpacklo_epi32 _mm_unpackhi_epi32,
        _ => _mm_unpacklo_epi64 _mm_unpackhi_epi64
    }
}

impl Vector for __m256i {
    zip! {
        16 => _mm256_unpacklo_epi8 _mm256_unpackhi_epi8,
        8 => _mm256_unpacklo_epi16 _mm256_unpackhi_epi16,
        4 => _mm256_unpacklo_epi32 _mm256_unpackhi_epi32,
        _ => _mm256_unpacklo_epi64 _mm256_unpackhi_epi64
    }

    #[inline(always)]
    unsafe fn transpose_lanes([a, b, ..]: [Self; 4]) -> [Self; 4] {
        [
            _mm256_permute2x128_si256::<0x20>(a, b),
            _mm256_permute2x128_si256::<0x31>(a, b),
            a,
            b,
        ]
    }
}

impl Vector for __m512i {
    zip! {
        16 => _mm512_unpacklo_epi8 _mm512_unpackhi_epi8,
        8 => _mm512_unpacklo_epi16 _mm512_unpackhi_epi16,
        4 => _mm512_unpacklo_epi32 _mm512_unpackhi_epi32,
        _ => _mm512_unpacklo_epi64 _mm512_unpackhi_epi64
    }

    #[inline(always)]
    unsafe fn transpose_lanes([a, b, c, d]: [Self; 4]) -> [Self; 4] {
        const EVEN: i32 = 0b10_00_10_00;
        const ODD: i32 = 0b11_01_11_01;
        let even = (
            _mm512_shuffle_i64x2::<EVEN>(a, b),
            _mm512_shuffle_i64x2::<EVEN>(c, d),
        );
        let odd = (
            _mm512_shuffle_i64x2::<ODD>(a, b),
            _mm512_shuffle_i64x2::<ODD>(c, d),
        );
        [
            _mm512_shuffle_i64x2::<EVEN>(even.0, even.1),
            _mm512_shuffle_i64x2::<EVEN>(odd.0, odd.1),
            _mm512_shuffle_i64x2::<ODD>(even.0, even.1),
            _mm512_shuffle_i64x2::<ODD>(odd.0, odd.1),
        ]
    }
}

impl Wide for __m256i {
    const WINDOW: usize = 16;

    #[inline(always)]
    unsafe fn load_windows(from: *const u8, step: isize) -> Self {
        _mm256_loadu2_m128i(from.offset(step).cast(), from.cast())
    }

    #[inline(always)]
    unsafe fn store_windows(self, to: *mut u8, step: isize) {
        match step {
            16 => self.store(to),
            _ => _mm256_storeu2_m128i(to.offset(step).cast(), to.cast(), self),
        }
    }

    #[inline(always)]
    unsafe fn pick(self, indices: Self) -> Self {
        _mm256_shuffle_epi8(self, indices)
    }

    #[inline(always)]
    unsafe fn or(self, other: Self) -> Self {
        _mm256_or_si256(self, other)
    }

    #[inline(always)]
    unsafe fn blend(self, other: Self, mask: Self) -> Self {
        _mm256_blendv_epi8(self, other, mask)
    }

    #[inline(always)]
    unsafe fn stream(self, to: *mut u8) {
        _mm256_stream_si256(to.cast(), self);
    }
}

impl Wide for __m512i {
    const WINDOW: usize = 64;

    #[inline(always)]
    unsafe fn load_windows(from: *const u8, _: isize) -> Self {
        Self::load(from)
    }

    #[inline(always)]
    unsafe fn store_windows(self, to: *mut u8, _: isize) {
        self.store(to);
    }

    #[inline(always)]
    unsafe fn pick(self, indices: Self) -> Self {
        _mm512_maskz_permutexvar_epi8(!_mm512_movepi8_mask(indices), indices, self)
    }

    #[inline(always)]
    unsafe fn or(self, other: Self) -> Self {
        _mm512_or_si512(self, other)
    }

    #[inline(always)]
    unsafe fn blend(self, other: Self, mask: Self) -> Self {
        _mm512_ternarylogic_epi64::<0xca>(mask, other, self)
    }

    #[inline(always)]
    unsafe fn stream(self, to: *mut u8) {
        _mm512_stream_si512(to.cast(), self);
    }
}
