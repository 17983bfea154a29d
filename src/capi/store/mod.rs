//! The store.

mod get;
mod inspect;
pub(super) mod open;
mod pressure;
mod put;
mod queue;
