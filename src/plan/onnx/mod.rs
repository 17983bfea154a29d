//! The ONNX format, read and written field by field.

pub mod division;
mod external;
mod model;
pub mod ports;
pub mod schema;
pub mod wire;

pub use model::Model;
pub use schema::onnx_element_type;
