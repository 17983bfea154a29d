//! Every kernel against the naive copy. These tests are inside the crate so that they can choose the
//! instruction set, and can have small tensors streamed and shared between threads.

mod casts;
mod fenced;
mod layouts;
mod model;

use super::{arch::Isa, settings::Settings};

fn supported() -> impl Iterator<Item = Isa> {
    Isa::ALL.iter().copied().filter(|isa| isa.is_supported())
}

/// Settings under which nothing is large.
fn plain(isa: Isa) -> Settings {
    Settings {
        isa,
        threads: 1,
        thread_share: 1 << 20,
        prefetch_from: usize::MAX,
        stream_from: usize::MAX,
    }
}
