//! The ONNX format, read and written field by field.

pub mod attributes;
pub mod division;
mod external;
pub mod inline;
pub mod listing;
mod model;
pub mod ports;
pub mod schema;
pub mod seeds;
pub mod tensors;
mod upgrade;
mod walk;
pub mod wire;

pub use model::Model;
pub use schema::onnx_element_type;
