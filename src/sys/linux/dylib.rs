//! Shared libraries loaded at run time, and the state of the process that they depend on.

use std::{
    ffi::{CStr, CString, OsStr, c_char, c_void},
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    ptr::{self, NonNull},
    sync::atomic::{AtomicPtr, Ordering},
};

unsafe extern "C" {
    static mut environ: *mut *const c_char;
}

/// The name of a library's file. Installed files may have a version after it.
pub(crate) fn file_name(library: &str) -> String {
    format!("lib{library}.so")
}

/// Loads a library for good, and gives the address of one symbol. The error is the loader's text.
///
/// # Safety
/// Loading runs the library's initialisers, which must be sound.
pub(crate) unsafe fn load_symbol(path: &Path, symbol: &CStr) -> Result<NonNull<c_void>, String> {
    let path = CString::new(path.as_os_str().as_bytes()).map_err(|_| "the path has a NUL")?;
    // SAFETY: both strings end with a NUL, and the loader's message is copied before its next call.
    unsafe {
        let library = libc::dlopen(path.as_ptr(), libc::RTLD_NOW | libc::RTLD_LOCAL);
        let address = match library.is_null() {
            true => ptr::null_mut(),
            false => libc::dlsym(library, symbol.as_ptr()),
        };
        NonNull::new(address).ok_or_else(|| match NonNull::new(libc::dlerror()) {
            Some(text) => CStr::from_ptr(text.as_ptr()).to_string_lossy().into_owned(),
            None => format!("{symbol:?} is NULL"),
        })
    }
}

/// The library or program that this code was loaded from.
pub(crate) fn own_file() -> Option<PathBuf> {
    // SAFETY: zeros are a `Dl_info`, and on success its name is NULL or a string of the loader's.
    unsafe {
        let mut info: libc::Dl_info = std::mem::zeroed();
        (libc::dladdr(own_file as *const c_void, &raw mut info) != 0 && !info.dli_fname.is_null())
            .then(|| OsStr::from_bytes(CStr::from_ptr(info.dli_fname).to_bytes()).into())
    }
}

/// Adds `NAME=value` to the environment. `setenv` may free the array under a thread of the host
/// that is reading it, so this publishes a new array and frees nothing.
pub(crate) fn add_to_environment(entry: &'static CStr) {
    // SAFETY: `environ` is NULL or an array that ends with NULL, and so is the leaked replacement.
    unsafe {
        let shared = AtomicPtr::from_ptr(&raw mut environ);
        let mut entries = vec![entry.as_ptr()];
        let mut next = shared.load(Ordering::Acquire);
        while !next.is_null() && !next.read().is_null() {
            entries.push(next.read());
            next = next.add(1);
        }
        entries.push(ptr::null());
        shared.store(entries.leak().as_mut_ptr(), Ordering::Release);
    }
}
