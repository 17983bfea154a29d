//! Plain Rust for any processor, which the compiler vectorises as far as the target's baseline allows.

use crate::copy::kernels::{
    Kernels,
    affine::{self, Arithmetic},
    cells,
    lanewise::{self, Lanewise, Step},
    transpose,
    vector::Vector,
    write,
};

/// An instruction set. Only one that [`Isa::is_supported`] is ever chosen, and the kernels rely on it.
#[derive(Debug, Clone, Copy)]
pub enum Isa {
    Portable,
}

impl Isa {
    /// Each includes the ones before it.
    pub const ALL: &[Self] = &[Self::Portable];

    /// What `DLFERRY_ISA` calls it.
    pub fn name(self) -> &'static str {
        "portable"
    }

    pub fn is_supported(self) -> bool {
        true
    }

    #[inline]
    pub fn kernels(self) -> &'static Kernels {
        &KERNELS
    }

    /// The loop over `L`, compiled for this set.
    pub fn step<L: Lanewise>(self) -> Step {
        lanewise::run::<L>
    }

    /// The same for `A`.
    pub fn affine<A: Arithmetic>(self) -> affine::Kernel {
        affine::run::<A, Lane>
    }
}

pub const KERNELS: Kernels = Kernels {
    transposes: &[(16, transpose::matrix::<Lane>)],
    odd_transpose: None,
    shuffle: None,
    spread: None,
    cells: (cells::wide::<Lane>, cells::long::<Lane>),
    write: write::rows::<Lane>,
    stream: None,
    float16: None,
};

/// Whether the instruction that the compiler picks for `if x > y { x } else { y }` gives `y` for
/// every NaN. Some let a signalling one through.
pub const MAXIMUM_DROPS_NAN: bool = false;

/// Asks for a line. Any address will do.
pub fn prefetch(_address: *const u8) {}

/// The same, for a line that follows no pattern, so that no processor would fetch it by itself.
pub fn prefetch_scattered(_address: *const u8) {}

/// Orders the stores that went past the caches before all later ones.
pub fn store_fence() {}

/// The thread's floating-point mode. Here the host's stays.
pub mod float_mode {
    pub const DEFAULT: u64 = 0;
    /// The bits that only record what has happened.
    pub const STATUS_BITS: u64 = 0;

    pub fn read() -> u64 {
        DEFAULT
    }

    pub unsafe fn write(_mode: u64) {}
}

#[derive(Clone, Copy)]
#[repr(C, align(16))]
struct Lane([u8; 16]);

impl Vector for Lane {
    #[inline(always)]
    unsafe fn zip<const N: usize>(self, other: Self) -> (Self, Self) {
        let size = 16 / N;
        let (mut low, mut high) = (self, self);
        for at in 0..16 {
            let source = [&self, &other][at / size % 2];
            let from = at / (2 * size) * size + at % size;
            (low.0[at], high.0[at]) = (source.0[from], source.0[from + 8]);
        }
        (low, high)
    }
}
