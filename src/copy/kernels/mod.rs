//! The inner loops. Each is written once, over [`vector::Vector`] or for the compiler to vectorise,
//! and knows no instruction set.
//!
//! No kernel writes a byte that is not an element's. None reads outside the source either, though
//! [`shuffle`] reads across gaps of less than a cache line between its elements.

pub mod cells;
pub mod lanewise;
pub mod shuffle;
pub mod spread;
mod table;
pub mod transpose;
pub mod vector;
pub mod write;

pub use table::Kernels;
pub use vector::LINE;
