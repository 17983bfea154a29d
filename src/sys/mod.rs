//! Every operating-system call, so that a port touches only this folder.

pub(crate) mod mapping;
pub(crate) mod pages;
