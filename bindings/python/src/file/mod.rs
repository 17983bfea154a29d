//! Tensor files. All but opening needs the feature `files`.

#[cfg(feature = "files")]
pub mod append;
#[cfg(feature = "files")]
pub mod draft;
#[cfg(feature = "files")]
pub mod jobs;
mod open;
#[cfg(feature = "files")]
pub mod save;

pub use open::{AnyPath, file_error, register};
