//! Kernels in plain Rust, which the compiler vectorises as far as the target's baseline allows.

use super::{Kernels, cells, transpose, vector::Vector, write};

pub(super) static KERNELS: Kernels = Kernels {
    transposes: &[(16, transpose::block::<Lane>)],
    shuffle: None,
    spread: None,
    wide_cells: cells::wide::<Lane>,
    long_cells: cells::long::<Lane>,
    write: write::rows::<Lane>,
    stream: None,
};

#[derive(Clone, Copy)]
#[repr(C, align(16))]
struct Lane([u8; 16]);

impl Vector for Lane {
    #[inline(always)]
    unsafe fn zip<const N: usize>(self, other: Self) -> (Self, Self) {
        let size = 16 / N;
        let (mut low, mut high) = (self, self);
        for at in 0..16 {
            let source = if (at / size).is_multiple_of(2) {
                &self
            } else {
                &other
            };
            let from = at / (2 * size) * size + at % size;
            (low.0[at], high.0[at]) = (source.0[from], source.0[from + 8]);
        }
        (low, high)
    }
}
