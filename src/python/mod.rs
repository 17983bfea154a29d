//! CPython inside a program that does not link it: found, loaded and started at run time.
//!
//! A process has one Python, whoever started it, and it is never unloaded or started again.

mod find;
mod function;
mod start;

use std::{
    ffi::{CStr, c_char, c_int, c_void},
    ptr::NonNull,
    sync::{Mutex, OnceLock},
};

use self::function::function;
use crate::{
    Tensor,
    error::{Result, bail, error},
    sync::lock,
    sys::dylib::Library,
};

type Object = *mut c_void;
type Destructor = unsafe extern "C" fn(Object);

pub(crate) struct Python {
    library: Library,
    new_capsule: unsafe extern "C" fn(*mut c_void, *const c_char, Destructor) -> Object,
    is_capsule: unsafe extern "C" fn(Object, *const c_char) -> c_int,
    capsule_pointer: unsafe extern "C" fn(Object, *const c_char) -> *mut c_void,
    rename_capsule: unsafe extern "C" fn(Object, *const c_char) -> c_int,
    clear_error: unsafe extern "C" fn(),
}

static PYTHON: OnceLock<Python> = OnceLock::new();
static VERSIONED: &CStr = c"dltensor_versioned";
static LEGACY: &CStr = c"dltensor";

/// Finds the process's Python, or starts that of the active environment. It says whether it did.
pub(crate) fn start() -> Result<bool> {
    static STARTING: Mutex<()> = Mutex::new(());
    let _alone = lock(&STARTING);
    let loaded = Library::exporting(c"Py_IsInitialized");
    let library = loaded.map_or_else(load_and_start, Ok)?;
    // SAFETY: the types are those of CPython's headers, and the one call needs no GIL.
    let python = unsafe {
        let is_running: unsafe extern "C" fn() -> c_int = function(library, c"Py_IsInitialized")?;
        if is_running() == 0 {
            bail!(
                Unavailable,
                "this process has a Python that is not running: it has been shut down, it failed to \
                 start, or the program links it and has not started it yet"
            );
        }
        Python {
            library,
            new_capsule: function(library, c"PyCapsule_New")?,
            is_capsule: function(library, c"PyCapsule_IsValid")?,
            capsule_pointer: function(library, c"PyCapsule_GetPointer")?,
            rename_capsule: function(library, c"PyCapsule_SetName")?,
            clear_error: function(library, c"PyErr_Clear")?,
        }
    };
    PYTHON.get_or_init(|| python);
    Ok(loaded.is_none())
}

fn load_and_start() -> Result<Library> {
    let find::Installation { program, library } = find::active()?;
    // SAFETY: it is the library of the user's own Python. Extension modules need its symbols.
    let loaded = unsafe { Library::load_for_all(&library) };
    let loaded = loaded.map_err(|cause| error!(Unavailable, "cannot load {library:?}: {cause}"))?;
    // SAFETY: it has just been loaded, and the caller holds the lock.
    unsafe { start::start(loaded, &program) }.map(|()| loaded)
}

impl Python {
    pub fn get() -> Result<&'static Self> {
        let python = PYTHON.get();
        python.ok_or_else(|| error!(Invalid, "call dlf_python_start first"))
    }

    pub fn symbol(&self, name: &CStr) -> Result<NonNull<c_void>> {
        // SAFETY: every symbol is an address.
        unsafe { function(self.library, name) }
    }

    /// A DLPack capsule, which owns `tensor` until a consumer renames it.
    ///
    /// # Safety
    /// This thread holds the GIL.
    pub unsafe fn capsule(&self, tensor: Tensor) -> Result<Object> {
        let managed = tensor.into_raw();
        // SAFETY: the name is static, and either the capsule or this function frees the tensor.
        unsafe {
            let capsule = (self.new_capsule)(managed.cast(), VERSIONED.as_ptr(), free_unused);
            if capsule.is_null() {
                (self.clear_error)();
                drop(Tensor::import(managed));
                bail!(NoMemory, "Python has no memory for a capsule");
            }
            Ok(capsule)
        }
    }

    /// Takes the tensor out of a DLPack capsule of either kind, which cannot be used again.
    ///
    /// # Safety
    /// This thread holds the GIL, and `capsule` is a live object.
    pub unsafe fn consume(&self, capsule: Object) -> Result<Tensor> {
        // SAFETY: a capsule's name says what it owns, and the new name, which is static, moves that to us.
        unsafe {
            if let Some(managed) = self.contents(capsule, VERSIONED) {
                (self.rename_capsule)(capsule, c"used_dltensor_versioned".as_ptr());
                Tensor::import(managed.cast())
            } else if let Some(managed) = self.contents(capsule, LEGACY) {
                (self.rename_capsule)(capsule, c"used_dltensor".as_ptr());
                Tensor::import_legacy(managed.cast())
            } else {
                bail!(
                    Invalid,
                    "the object is not a DLPack capsule, or it has been consumed"
                );
            }
        }
    }

    /// What a capsule holds, if it has this name. The safety rule is that of `consume`.
    unsafe fn contents(&self, capsule: Object, name: &CStr) -> Option<*mut c_void> {
        // SAFETY: the first call takes any object, and after it the second cannot fail.
        unsafe {
            let is_named = (self.is_capsule)(capsule, name.as_ptr()) != 0;
            is_named.then(|| (self.capsule_pointer)(capsule, name.as_ptr()))
        }
    }
}

unsafe extern "C" fn free_unused(capsule: Object) {
    // SAFETY: Python calls this once, with the GIL. Under this name the capsule owns its tensor.
    unsafe {
        if let Some(managed) = PYTHON.get().and_then(|it| it.contents(capsule, VERSIONED)) {
            drop(Tensor::import(managed.cast()));
        }
    }
}
