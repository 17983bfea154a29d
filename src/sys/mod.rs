//! Every operating-system call, so that a port touches only this folder.

#[cfg(feature = "files")]
pub(crate) mod draft;
pub(crate) mod futex;
#[cfg(feature = "remote")]
pub(crate) mod library;
pub(crate) mod locks;
pub(crate) mod mapping;
pub(crate) mod pages;
pub(crate) mod process;
pub(crate) mod shm;
pub(crate) mod shm_map;
#[cfg(feature = "remote")]
pub(crate) mod socket;
pub(crate) mod threads;
