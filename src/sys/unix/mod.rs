//! What Linux and macOS do alike. Calls go through rustix, and through libc where rustix does not
//! have them.

pub(crate) mod dylib;
pub(crate) mod file;
pub(crate) mod flag;
pub(crate) mod liveness;
pub(crate) mod map;
mod map_count;
pub(crate) mod pipe;
pub(crate) mod process;
#[cfg(feature = "remote")]
pub(crate) mod socket;
pub(crate) mod space;
#[cfg(all(feature = "cli", feature = "remote"))]
pub(crate) mod stop;
pub(crate) mod thread;

pub(crate) use super::backend::wake;
