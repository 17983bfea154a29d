//! Casts of adjacent elements, which give the same bits on every instruction set.

mod chain;
mod conversion;
mod narrow;
pub mod pairs;
mod rounding;
mod scaled;
pub mod steps;
pub mod table;

pub use chain::Cast;
pub use conversion::Conversion;
pub use rounding::Rounding;
pub use scaled::{Place, Placed, Run, Scaled, working_type};
