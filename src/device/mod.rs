//! Devices: which there are, which of them the CPU can reach, and the streams that order their work.

mod id;
mod stream;

pub use id::Device;
pub(crate) use stream::Stream;
