//! Tensor files.

#[cfg(feature = "files")]
mod append;
#[cfg(feature = "files")]
mod draft;
#[cfg(feature = "files")]
mod graph;
#[cfg(feature = "files")]
mod jobs;
mod open;
#[cfg(feature = "files")]
mod read;
#[cfg(feature = "files")]
mod save;
