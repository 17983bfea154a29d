//! Checkpoints: the members of several files under one index, and folders that stand for one.

pub(super) mod index;
pub(super) mod locate;
