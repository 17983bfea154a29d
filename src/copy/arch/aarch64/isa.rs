//! The instruction sets of 64-bit Arm. NEON is part of its baseline, so the compiler uses it for the
//! portable kernels too, as far as it finds a way.

use std::arch::aarch64::uint8x16_t as Neon;

use super::vectors::{from_float16, to_float16};
use crate::copy::{
    arch::portable,
    kernels::{
        Kernels,
        affine::{self, Arithmetic},
        cells,
        lanewise::{self, Lanewise, Step},
        shuffle, transpose,
        vector::Picker,
        write,
    },
};

#[derive(Debug, Clone, Copy)]
pub enum Isa {
    Portable,
    Neon,
}

impl Isa {
    pub const ALL: &[Self] = &[Self::Portable, Self::Neon];

    pub fn name(self) -> &'static str {
        match self {
            Self::Portable => "portable",
            Self::Neon => "neon",
        }
    }

    pub fn is_supported(self) -> bool {
        true
    }

    #[inline]
    pub fn kernels(self) -> &'static Kernels {
        match self {
            Self::Portable => &portable::KERNELS,
            Self::Neon => &NEON,
        }
    }

    pub fn step<L: Lanewise>(self) -> Step {
        lanewise::run::<L>
    }

    pub fn affine<A: Arithmetic>(self) -> affine::Kernel {
        affine::run::<A, Neon>
    }
}

static NEON: Kernels = Kernels {
    transposes: &[(16, transpose::matrix::<Neon>)],
    odd_transpose: Some(transpose::odd_matrix::<Neon>),
    shuffle: Some((Neon::WINDOW, shuffle::pass::<Neon>)),
    spread: None,
    cells: (cells::wide::<Neon>, cells::long::<Neon>),
    write: write::rows::<Neon>,
    stream: None,
    float16: Some((to_float16, from_float16)),
};
