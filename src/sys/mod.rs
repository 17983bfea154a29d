//! Every operating-system call, so that a port touches only this folder.

#[cfg_attr(
    not(feature = "files"),
    allow(dead_code, reason = "a store needs only part of it")
)]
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

use std::io;

/// The outcome of a call that gives -1 and sets `errno` when it fails.
fn checked(status: libc::c_int) -> io::Result<()> {
    match status {
        -1 => Err(io::Error::last_os_error()),
        _ => Ok(()),
    }
}
