//! 64-bit Arm, with NEON. Its cores fetch ahead and bypass the caches by themselves, so no kernel does.

mod baseline;
mod isa;
mod vectors;

pub use baseline::*;
pub use isa::Isa;

pub use super::portable::{MAXIMUM_DROPS_NAN, prefetch, store_fence};
