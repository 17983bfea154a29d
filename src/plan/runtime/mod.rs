//! ONNX Runtime, through its C interface.

mod api;
mod find;
mod halt;
mod library;
mod operators;
mod permit;
mod session;

pub use halt::Halt;
pub use library::{load_runtime, prefer_runtime_package};
pub use permit::is_exiting;
pub use session::Session;
