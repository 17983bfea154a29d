//! Every kernel against the naive copy. These tests are inside the crate so that they can choose the
//! instruction set, and can have small tensors streamed and shared between threads.

mod bench;
mod casts;
mod layouts;
mod model;
mod scaled;

use super::arch::Isa;

fn supported() -> impl Iterator<Item = Isa> {
    Isa::ALL.iter().copied().filter(|isa| isa.is_supported())
}
