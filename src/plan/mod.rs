//! Plans: ONNX graphs with their state. A plan is immutable, and names no file.
//!
//! [`onnx`] reads and writes the format, and [`runtime`] runs a model. A [`Plan`] joins the two.

mod builder;
mod handle;
pub(crate) mod name;
pub(crate) mod onnx;
pub(crate) mod runtime;
mod signature;

pub use builder::{Attribute, PlanBuilder};
pub use handle::Plan;
pub use signature::{Dim, Port, Signature};
