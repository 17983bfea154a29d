//! Tensor files.

#[cfg(feature = "files")]
mod graph;
mod open;
#[cfg(feature = "files")]
mod save;
