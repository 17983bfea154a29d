//! Calls that make no tuple, dict or bound method.
//!
//! Python 3.11 exports both functions, but the stable ABI lists them, and PyO3 declares them, only
//! from 3.12.

use pyo3::ffi::PyObject;

unsafe extern "C" {
    pub fn PyObject_Vectorcall(
        callable: *mut PyObject,
        args: *const *mut PyObject,
        nargsf: usize,
        kwnames: *mut PyObject,
    ) -> *mut PyObject;

    pub fn PyObject_VectorcallMethod(
        name: *mut PyObject,
        args: *const *mut PyObject,
        nargsf: usize,
        kwnames: *mut PyObject,
    ) -> *mut PyObject;
}
