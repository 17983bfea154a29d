//! CPython, for a program that does not link it.

use std::{
    ffi::{CStr, c_char, c_void},
    ptr::NonNull,
};

use super::{args, desc::dlf_tensor, status::dlf_status};
use crate::python::{self, Python};

/// Finds the Python that is running in this process, or else starts one: the program that the variable
/// DLFERRY_PYTHON names, or the first on PATH. It runs that program once, to learn where its library
/// is; DLFERRY_LIBPYTHON overrides that. `started` tells whether this call started it, in which case
/// this thread is Python's main one, and does not hold the GIL. The library never shuts Python down.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dlf_python_start(started: *mut bool) -> dlf_status {
    // SAFETY: the header's rules cover the pointer.
    unsafe { args::output_value(started, python::start) }
}

/// The address of a function or a variable of that Python, such as "PyGILState_Ensure".
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dlf_python_symbol(
    name: *const c_char,
    out: *mut *mut c_void,
) -> dlf_status {
    // SAFETY: the header's rules cover each pointer.
    unsafe {
        args::output(out, || {
            let name = CStr::from_ptr(args::non_null(name, "name")?.as_ptr());
            Python::get()?.symbol(name).map(NonNull::as_ptr)
        })
    }
}

/// A new reference to a `PyObject`: a DLPack capsule named "dltensor_versioned", with a share of `t`.
/// The thread must hold the GIL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dlf_python_export(
    t: *const dlf_tensor,
    out: *mut *mut c_void,
) -> dlf_status {
    // SAFETY: the header's rules cover each pointer, and the caller holds the GIL.
    unsafe { args::output(out, || Python::get()?.capsule(args::ours(t, "t")?.share()?)) }
}

/// Takes the tensor out of a borrowed `PyObject`: a DLPack capsule of either kind, as `__dlpack__` returns.
/// The thread must hold the GIL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dlf_python_import(
    capsule: *mut c_void,
    out: *mut *mut dlf_tensor,
) -> dlf_status {
    // SAFETY: the header's rules cover each pointer, and the caller holds the GIL.
    unsafe {
        args::output_tensor(out, || {
            Python::get()?.consume(args::non_null(capsule, "capsule")?.as_ptr())
        })
    }
}
