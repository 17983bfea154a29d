//! Casts of adjacent elements, which give the same bits on every instruction set.

mod chain;
mod narrow;
pub mod pairs;
mod rounding;
pub mod steps;

pub use chain::Cast;
pub use rounding::Rounding;
