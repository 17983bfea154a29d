//! The store.

mod get;
mod inspect;
pub(super) mod open;
