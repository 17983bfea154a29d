//! Pointers to the objects at a location.

mod call;
mod handle;
mod transfer;
mod wait;

pub use handle::{Info, Pointer, State};
