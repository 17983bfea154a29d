//! Starting CPython through its configuration API, the one way that reports a failure and does not
//! end the process.

use std::{
    ffi::{CStr, CString, c_char, c_int, c_void},
    path::Path,
};

use super::function::function;
use crate::{
    error::{Result, bail, error},
    sys::dylib::Library,
};

/// `PyStatus`, which is a failure unless its kind is 0.
#[repr(C)]
struct Status {
    kind: c_int,
    function: *const c_char,
    message: *const c_char,
    exit_code: c_int,
}

/// Room for a `PyConfig`, which has under 500 bytes. Its fields differ between versions, so only
/// Python touches them.
type Config = [u64; 512];

/// Starts Python as running `program` would, and gives up the GIL.
///
/// # Safety
/// `library` is CPython, which has never been started, and no other thread uses it.
pub(super) unsafe fn start(library: Library, program: &Path) -> Result<()> {
    let name = CString::new(program.as_os_str().as_encoded_bytes());
    let name = name.map_err(|_| error!(Invalid, "{program:?} has a NUL"))?;
    let mut config: Config = [0; _];
    let config = &raw mut config;
    // SAFETY: the types are those of CPython's headers, and the calls are in the order of its manual.
    unsafe {
        let prepare: unsafe extern "C" fn(*mut Config) =
            function(library, c"PyConfig_InitPythonConfig")?;
        let set_arguments: unsafe extern "C" fn(*mut Config, isize, &*const c_char) -> Status =
            function(library, c"PyConfig_SetBytesArgv")?;
        let initialize: unsafe extern "C" fn(*const Config) -> Status =
            function(library, c"Py_InitializeFromConfig")?;
        let clear: unsafe extern "C" fn(*mut Config) = function(library, c"PyConfig_Clear")?;
        let give_up_gil: unsafe extern "C" fn() -> *mut c_void =
            function(library, c"PyEval_SaveThread")?;
        let run: unsafe extern "C" fn(*const c_char, *mut c_void) -> c_int =
            function(library, c"PyRun_SimpleStringFlags")?;

        prepare(config);
        let mut status = set_arguments(config, 1, &name.as_ptr());
        if status.kind == 0 {
            status = initialize(config);
        }
        clear(config);
        if status.kind != 0 {
            let message = status.message.as_ref().map(|text| CStr::from_ptr(text));
            let message = message.unwrap_or(c"it asked to exit").to_string_lossy();
            bail!(Unavailable, "{program:?} did not start here: {message}");
        }
        run(AS_A_GUEST.as_ptr(), std::ptr::null_mut());
        give_up_gil();
    }
    Ok(())
}

const AS_A_GUEST: &CStr =
    match CStr::from_bytes_with_nul(concat!(include_str!("guest.py"), "\0").as_bytes()) {
        Ok(source) => source,
        Err(_) => panic!("the source has a NUL"),
    };
