//! Reading and writing tensor files.

mod raw;

#[cfg(feature = "files")]
mod samples;

use std::path::{Path, PathBuf};

use dlferry::{Needs, Tensor};

fn data(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("tests/data")
        .join(name)
}

/// The bytes of the elements, in row-major order.
#[cfg_attr(not(feature = "files"), allow(dead_code))]
fn bytes(tensor: &Tensor) -> Vec<u8> {
    let compact = tensor.require(Needs::CONTIGUOUS, None).unwrap();
    match compact.nbytes() as usize {
        0 => Vec::new(),
        // SAFETY: it is contiguous, and lives until the bytes are copied.
        len => unsafe { std::slice::from_raw_parts(compact.data(), len) }.to_vec(),
    }
}
