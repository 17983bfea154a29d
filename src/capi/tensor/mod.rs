//! Tensors and bundles.

pub(super) mod bundle;
mod copy;
pub(super) mod create;
mod inspect;
mod view;
