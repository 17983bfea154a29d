//! Shared libraries loaded at run time.

use std::{
    ffi::{CStr, CString, OsStr, c_char, c_void},
    io,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    ptr::{self, NonNull},
};

use super::elf;

/// The name of a library's file, with a major version or without. An installed file's name starts
/// with the latter.
pub(crate) fn file_name(library: &str, version: Option<u32>) -> String {
    let version = version.map(|version| format!(".{version}"));
    format!("lib{library}.so{}", version.unwrap_or_default())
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

/// An environment variable that only one library sees.
pub(crate) trait Variable {
    const NAME: &str;
    const VALUE: &CStr;
}

/// Has the library that holds the address `inside` find `V` in its environment from now on. No thread
/// can safely change the process's own, and children would inherit it. So that library's `getenv`
/// becomes ours. Where it cannot, that is an error only if the library knows of `V`.
pub(crate) fn give_variable<V: Variable>(inside: usize) -> io::Result<()> {
    unsafe extern "C" fn getenv<V: Variable>(name: *const c_char) -> *const c_char {
        // SAFETY: a caller of `getenv` gives a string.
        unsafe {
            match CStr::from_ptr(name).to_bytes() == V::NAME.as_bytes() {
                true => V::VALUE.as_ptr(),
                false => libc::getenv(name),
            }
        }
    }
    // SAFETY: the two have one signature, and this library is never unloaded.
    match unsafe { elf::rebind(inside, c"getenv", getenv::<V> as *mut c_void) } {
        Err(error) if elf::mentions(inside, V::NAME.as_bytes()) => Err(error),
        _ => Ok(()),
    }
}
