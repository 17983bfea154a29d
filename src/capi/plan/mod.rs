//! Plans, and building them.

mod builder;
pub(super) mod graph;
