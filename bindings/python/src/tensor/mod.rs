//! The class `dlferry.Tensor`, and the functions of `dlferry._native.tensor`.

mod choose;
mod class;
mod fast;
mod functions;
mod index;
mod methods;
mod pickle;
mod scaled;
mod values;

#[cfg(feature = "remote")]
pub use class::writable_view;
pub use class::{AnyTensor, PyTensor, elements_of, wrap};
pub use functions::register;
#[cfg(feature = "files")]
pub use {index::entries as index_entries, values::source};
