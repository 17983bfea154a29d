//! The core's errors, as the exceptions that a Python user would catch.

use dlferry::{Error, ErrorKind, heap};
use pyo3::{
    exceptions::{
        PyBufferError, PyConnectionError, PyEOFError, PyFileExistsError, PyKeyError,
        PyKeyboardInterrupt, PyMemoryError, PyOSError, PyPermissionError, PyRuntimeError,
        PyTimeoutError, PyTypeError, PyValueError,
    },
    prelude::*,
};

pyo3::import_exception!(dlferry._errors, NeedsCopyError);
pyo3::import_exception!(dlferry._errors, NotATensorError);
pyo3::import_exception!(dlferry._errors, PendingError);

const ENOSPC: i32 = 28;

/// The exception for `error`. With an `errno`, it is the `OSError` subclass that Python chooses.
#[cold]
pub fn exception(error: Error) -> PyErr {
    // The message is copied here and then into Python, where a character may take four bytes.
    let room = match (error.kind(), 8 * error.message().len()) {
        (ErrorKind::NoMemory, size) => heap::has(size),
        (_, size) => size <= heap::ITEM || heap::has(size),
    };
    if !room {
        return PyMemoryError::new_err(());
    }
    let message = error.message().to_owned();
    match (error.kind(), error.os_error()) {
        (ErrorKind::NoMemory, _) => PyMemoryError::new_err(message),
        (ErrorKind::Timeout, _) => PyTimeoutError::new_err(message),
        (ErrorKind::Unavailable, _) => PyConnectionError::new_err(message),
        (_, Some(code)) => {
            let suffix = format!(" (os error {code})");
            let message = message.trim_end_matches(&suffix).to_owned();
            match cfg!(has_winerror) {
                // Python works out the `errno` from this `winerror`.
                true => PyOSError::new_err((0, message, None::<&str>, code)),
                false => PyOSError::new_err((code, message)),
            }
        }
        (ErrorKind::Invalid | ErrorKind::Format | ErrorKind::Limit | ErrorKind::ReadOnly, _) => {
            PyValueError::new_err(message)
        }
        (ErrorKind::Unsupported, _) => PyTypeError::new_err(message),
        (ErrorKind::NeedsCopy, _) => NeedsCopyError::new_err(message),
        (ErrorKind::Io, _) => PyOSError::new_err(message),
        (ErrorKind::Full, _) => PyOSError::new_err((ENOSPC, message)),
        (ErrorKind::NotFound, _) => PyKeyError::new_err(message),
        (ErrorKind::Exists, _) => PyFileExistsError::new_err(message),
        (ErrorKind::Ended, _) => PyEOFError::new_err(message),
        (ErrorKind::Pending, _) => PendingError::new_err(message),
        (ErrorKind::Denied, _) => PyPermissionError::new_err(message),
        (ErrorKind::Cancelled, _) => PyKeyboardInterrupt::new_err(message),
        _ => PyRuntimeError::new_err(message),
    }
}

/// The exception for a failed exchange, which DLPack and the buffer protocol both fix.
#[cold]
pub fn buffer_error(error: Error) -> PyErr {
    match error.kind() {
        ErrorKind::NoMemory | ErrorKind::NeedsCopy => exception(error),
        _ => PyBufferError::new_err(error.message().to_owned()),
    }
}

/// Turns the core's results into Python's: `tensor.reshape(&shape).or_raise()?`.
pub trait OrRaise<T> {
    /// The value, or the [`exception`] for the error.
    fn or_raise(self) -> PyResult<T>;
}

impl<T> OrRaise<T> for dlferry::Result<T> {
    #[inline]
    fn or_raise(self) -> PyResult<T> {
        self.map_err(exception)
    }
}

/// The name of an object's type, for a message.
pub fn type_name(object: &Bound<'_, PyAny>) -> String {
    let name = object.get_type().fully_qualified_name();
    name.map_or_else(|_| "an unknown type".into(), |name| name.to_string())
}

/// A wrong type, or a wrong value, with the name of the argument that has it.
#[cold]
pub fn blamed(py: Python<'_>, error: PyErr, argument: impl std::fmt::Display) -> PyErr {
    let kind = error.get_type(py);
    match error.is_instance_of::<PyTypeError>(py) || kind.is(py.get_type::<PyValueError>()) {
        true => PyErr::from_type(kind, format!("{argument}: {}", error.value(py))),
        false => error,
    }
}
