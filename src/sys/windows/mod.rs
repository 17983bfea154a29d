//! Windows 10 and later. Calls go through std, and through windows-sys where std does not have them.

mod call;
pub(crate) mod dylib;
pub(crate) mod file;
pub(crate) mod flag;
pub(crate) mod liveness;
pub(crate) mod map;
pub(crate) mod pipe;
pub(crate) mod process;
mod security;
#[cfg(feature = "remote")]
pub(crate) mod socket;
pub(crate) mod space;
#[cfg(all(feature = "cli", feature = "remote"))]
pub(crate) mod stop;
pub(crate) mod thread;
mod volume;
pub(crate) mod wake;
