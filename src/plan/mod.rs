//! Plans: ONNX graphs with their state. A plan is immutable, and names no file.
//!
//! [`onnx`] reads and writes the format, and [`runtime`] runs a model. A [`Plan`] joins the two.

mod arguments;
mod builder;
mod handle;
pub(crate) mod name;
pub(crate) mod onnx;
mod options;
pub(crate) mod runtime;
mod signature;

pub use arguments::Given;
pub use builder::PlanBuilder;
pub use handle::Plan;
pub use onnx::attributes::Attribute;
pub use options::RunOptions;
pub use signature::{Dim, Port, Signature};
