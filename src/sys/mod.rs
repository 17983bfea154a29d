//! Every operating-system call, so that a port touches only this folder.

pub(crate) mod futex;
pub(crate) mod locks;
#[cfg(feature = "files")]
pub(crate) mod draft;
#[cfg(feature = "remote")]
pub(crate) mod library;
pub(crate) mod mapping;
pub(crate) mod pages;
pub(crate) mod process;
pub(crate) mod shm;
