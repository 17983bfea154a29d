//! x86-64, with AVX2 and AVX-512 where the processor has them.

mod baseline;
mod isa;
mod kernels;
mod vectors;

pub use baseline::{prefetch as prefetch_scattered, *};
pub use isa::Isa;
