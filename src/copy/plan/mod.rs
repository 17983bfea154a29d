//! Working out a copy from the two layouts alone. Nothing here touches an element.

mod edge;
pub mod overlap;
mod reduce;
pub mod tiling;

pub use reduce::CopyPlan;
