//! The inner loops. Each is written once, over [`vector::Vector`] or for the compiler to vectorise,
//! and knows no instruction set.
//!
//! No kernel writes a byte that is not an element's. None reads outside the source either, though
//! [`shuffle`] reads across gaps of less than a cache line between its elements.

pub mod affine;
pub mod cells;
pub mod lanewise;
pub mod shuffle;
pub mod spread;
pub mod transpose;
pub mod vector;
pub mod write;

pub use vector::LINE;

/// The kernels of one instruction set. A copy does without those that it lacks.
pub struct Kernels {
    /// Each with the bytes of its vector, widest first.
    pub transposes: &'static [(usize, transpose::Kernel)],
    /// For cells of fewer than 16 bytes that are no power of two.
    pub odd_transpose: Option<transpose::Kernel>,
    /// With the bytes of its window.
    pub shuffle: Option<(usize, shuffle::Kernel)>,
    pub spread: Option<spread::Kernel>,
    /// [`cells::wide`] and [`cells::long`]. Smaller cells need no vector.
    pub cells: (cells::Kernel, cells::Kernel),
    pub write: write::Kernel,
    pub stream: Option<write::StreamKernel>,
    /// From float32 and back. The compiler has no stable float16 from which to find these itself.
    pub float16: Option<(lanewise::Step, lanewise::Step)>,
}

impl Kernels {
    /// The widest that can transpose cells of `size` bytes in a matrix whose shorter side has `side` of them.
    #[inline]
    pub fn transpose(&self, size: usize, side: usize) -> Option<transpose::Kernel> {
        match size.is_power_of_two() {
            true => Some(
                self.transposes
                    .iter()
                    .find(|(bytes, _)| *bytes <= side * size)?
                    .1,
            ),
            false => self
                .odd_transpose
                .filter(|_| side * size.next_power_of_two() >= 32),
        }
    }
}
