//! The kernels of one instruction set. A copy does without those that it lacks.

use super::{cells, lanewise::Step, shuffle, spread, transpose, write};

pub struct Kernels {
    /// Each with the bytes of its vector, widest first.
    pub transposes: &'static [(usize, transpose::Kernel)],
    /// With the bytes of its window.
    pub shuffle: Option<(usize, shuffle::Kernel)>,
    pub spread: Option<spread::Kernel>,
    pub cells: cells::Large,
    pub write: write::Kernel,
    pub stream: Option<write::StreamKernel>,
    /// From float32 and back. The compiler has no stable float16 from which to find these itself.
    pub float16: Option<(Step, Step)>,
}
