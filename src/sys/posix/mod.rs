//! The backend that macOS has, and that Linux can select so that it is tested. Each module has what
//! its namesake in `linux` has, from calls that mean the same on Linux and on macOS 11.

mod bell;
pub(super) mod blocks;
pub(super) mod environment;
pub(super) mod names;
pub(super) mod pages;
#[cfg(all(feature = "cli", feature = "remote"))]
pub(super) mod program;
#[cfg(feature = "remote")]
pub(super) mod sockets;
pub(super) mod streams;
pub(crate) mod wake;
