//! DLPack and the buffer protocol, between Python's objects and the core's tensors.

pub mod buffer;
pub mod capsule;
pub mod exchange;
pub mod export;
pub mod import;
mod libtorch;
mod ndarray;
mod producer;
mod torch;
pub mod transfer;
pub mod vectorcall;
