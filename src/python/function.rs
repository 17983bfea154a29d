//! CPython's functions, by name.

use std::{ffi::CStr, mem};

use crate::{
    error::{Result, error},
    sys::dylib::Library,
};

/// # Safety
/// `F` is a pointer to what `name` is in CPython's headers.
pub(super) unsafe fn function<F: Copy>(library: Library, name: &CStr) -> Result<F> {
    const { assert!(size_of::<F>() == size_of::<usize>()) };
    let address = library.symbol(name);
    let address = address.map_err(|_| error!(NotFound, "this Python has no {name:?}"))?;
    // SAFETY: the caller vouches for the type, which has the size of an address.
    Ok(unsafe { mem::transmute_copy(&address) })
}
