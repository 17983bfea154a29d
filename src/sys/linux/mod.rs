//! The backend that Linux has by default: the fastest calls, which no other system has.

pub(super) mod blocks;
mod elf;
pub(super) mod environment;
pub(super) mod names;
pub(super) mod pages;
#[cfg(all(feature = "cli", feature = "remote"))]
pub(super) mod program;
#[cfg(feature = "remote")]
pub(super) mod sockets;
pub(super) mod streams;
pub(crate) mod wake;
