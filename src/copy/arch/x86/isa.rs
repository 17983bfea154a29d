//! The instruction sets of x86-64, and the kernels compiled for each.

use std::arch::x86_64::{__m128i, __m256i, __m512i};

use super::kernels::{self, from_float16, to_float16_32, to_float16_64};
use crate::{
    DType,
    copy::arch::portable,
    copy::kernels::{
        Kernels,
        affine::{self, Arithmetic, Factors, Streams},
        cells::{self, Cells},
        lanewise::{self, Lanewise, Step},
        shuffle::{self, Pass},
        spread::Spread,
        transpose::{self, Matrix},
        vector::Picker,
        write::{self, Prefetch, Rows, Tail},
    },
};

#[derive(Debug, Clone, Copy)]
pub enum Isa {
    Portable,
    Avx2,
    /// With VBMI: Ice Lake, Zen 4 and later. Earlier cores slow their clocks for wide vectors.
    Avx512,
}

impl Isa {
    pub const ALL: &[Self] = &[Self::Portable, Self::Avx2, Self::Avx512];

    pub fn name(self) -> &'static str {
        match self {
            Self::Portable => "portable",
            Self::Avx2 => "avx2",
            Self::Avx512 => "avx512",
        }
    }

    pub fn is_supported(self) -> bool {
        match self {
            Self::Portable => true,
            Self::Avx2 => is_x86_feature_detected!("avx2") && is_x86_feature_detected!("f16c"),
            Self::Avx512 => {
                Self::Avx2.is_supported()
                    && is_x86_feature_detected!("avx512f")
                    && is_x86_feature_detected!("avx512bw")
                    && is_x86_feature_detected!("avx512dq")
                    && is_x86_feature_detected!("avx512vl")
                    && is_x86_feature_detected!("avx512vbmi")
            }
        }
    }

    #[inline]
    pub fn kernels(self) -> &'static Kernels {
        match self {
            Self::Portable => &BASELINE,
            Self::Avx2 => &AVX2,
            Self::Avx512 => &AVX512,
        }
    }

    pub fn step<L: Lanewise>(self) -> Step {
        match self {
            Self::Portable => lanewise::run::<L>,
            Self::Avx2 => step_32::<L>,
            Self::Avx512 => step_64::<L>,
        }
    }

    pub fn affine<A: Arithmetic>(self) -> affine::Kernel {
        match self {
            Self::Portable => affine::run::<A, __m128i>,
            Self::Avx2 => affine_32::<A>,
            Self::Avx512 => affine_64::<A>,
        }
    }
}

/// The portable kernels, which here can fetch ahead.
static BASELINE: Kernels = Kernels {
    write: write::rows::<__m128i>,
    ..portable::KERNELS
};

static AVX2: Kernels = Kernels {
    transposes: &[(32, transpose_32), (16, transpose_16)],
    odd_transpose: Some(odd_transpose_32),
    shuffle: Some((__m256i::WINDOW, shuffle_32)),
    spread: None,
    cells: (cells_32, long_32),
    write: write_32,
    stream: Some(stream_32),
    float16: Some((to_float16_32, from_float16)),
};

static AVX512: Kernels = Kernels {
    transposes: &[(64, transpose_64), (32, transpose_32), (16, transpose_16)],
    odd_transpose: Some(odd_transpose_32),
    shuffle: Some((__m512i::WINDOW, shuffle_64)),
    spread: Some(spread_64),
    cells: (cells_32, long_64),
    write: write_64,
    stream: Some(stream_64),
    float16: Some((to_float16_64, from_float16)),
};

/// Defines each `$name` as its `$generic` compiled with these features.
macro_rules! compile_with {
    ($features:literal; $(fn $name:ident$(<$type:ident: $bound:path>)?($($argument:ident: $kind:ty),*) = $generic:expr;)*) => {$(
        #[target_feature(enable = $features)]
        unsafe fn $name$(<$type: $bound>)?($($argument: $kind),*) {
            // SAFETY: the conditions are those of the generic function, and are the caller's.
            unsafe { $generic($($argument),*) }
        }
    )*};
}

compile_with! {
    "avx2,f16c";
    fn transpose_16(matrix: &Matrix<'_>) = transpose::matrix::<__m128i>;
    fn transpose_32(matrix: &Matrix<'_>) = transpose::matrix::<__m256i>;
    fn odd_transpose_32(matrix: &Matrix<'_>) = transpose::odd_matrix::<__m256i>;
    fn shuffle_32(pass: &Pass<'_>) = shuffle::pass::<__m256i>;
    fn cells_32(cells: &Cells<'_>) = cells::wide::<__m256i>;
    fn long_32(cells: &Cells<'_>) = cells::long::<__m256i>;
    fn write_32(rows: &Rows<'_>, ahead: &mut Prefetch<'_>) = write::rows::<__m256i>;
    fn stream_32(rows: &Rows<'_>, ahead: &mut Prefetch<'_>, tails: &mut [Tail]) = write::stream::<__m256i>;
    fn affine_32<A: Arithmetic>(dst: *mut u8, src: *const u8, count: usize, factors: Factors, streams: Streams) = affine::run::<A, __m256i>;
    fn step_32<L: Lanewise>(dst: *mut u8, src: *const u8, count: usize, dtype: DType) = lanewise::run::<L>;
}

compile_with! {
    "avx2,f16c,avx512f,avx512bw,avx512dq,avx512vl,avx512vbmi";
    fn transpose_64(matrix: &Matrix<'_>) = transpose::matrix::<__m512i>;
    fn shuffle_64(pass: &Pass<'_>) = shuffle::pass::<__m512i>;
    fn spread_64(spread: &Spread, dst: *mut u8, src: *const u8, count: usize) = kernels::spread;
    fn long_64(cells: &Cells<'_>) = cells::long::<__m512i>;
    fn write_64(rows: &Rows<'_>, ahead: &mut Prefetch<'_>) = write::rows::<__m512i>;
    fn stream_64(rows: &Rows<'_>, ahead: &mut Prefetch<'_>, tails: &mut [Tail]) = write::stream::<__m512i>;
    fn affine_64<A: Arithmetic>(dst: *mut u8, src: *const u8, count: usize, factors: Factors, streams: Streams) = affine::run::<A, __m256i>;
    fn step_64<L: Lanewise>(dst: *mut u8, src: *const u8, count: usize, dtype: DType) = lanewise::run::<L>;
}
