//! Plans, and building them.

mod builder;
mod contents;
pub(super) mod graph;
mod run;
