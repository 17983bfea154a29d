//! Mapping and opening files.

use std::{io, path::PathBuf};

use dlferry::{
    ErrorKind,
    file::{self, Mode, OpenOptions, Reader},
};
use pyo3::{exceptions::PyValueError, prelude::*};

use crate::{
    args::{AnyDType, Dims},
    bundle,
    error::{OrRaise, exception},
    gil,
    tensor::{self, AnyTensor, PyTensor},
    wait,
};

/// A path as `open` takes it: text, bytes or a path object.
pub struct AnyPath(pub PathBuf);

impl FromPyObject<'_, '_> for AnyPath {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        let text = object
            .py()
            .import("os")?
            .call_method1("fsdecode", (object,))?;
        text.extract().map(Self)
    }
}

/// The exception for a failure on a file. What is missing there is a file, never a key.
pub fn file_error(error: dlferry::Error) -> PyErr {
    match (error.kind(), error.os_error()) {
        (ErrorKind::NotFound, None) => io::Error::new(io::ErrorKind::NotFound, error).into(),
        _ => exception(error),
    }
}

/// The default is private and writable, because PyTorch ignores the read-only flag.
fn mode(readonly: bool, shared: bool) -> PyResult<Mode> {
    match (readonly, shared) {
        (false, false) => Ok(Mode::Private),
        (true, false) => Ok(Mode::Read),
        (false, true) => Ok(Mode::Shared),
        (true, true) => Err(PyValueError::new_err(
            "readonly=True contradicts shared=True and create=True, which write to the file",
        )),
    }
}

/// The options that `open` and `load` share.
fn open_options(
    readonly: bool,
    shared: bool,
    copy: Option<bool>,
    aligned: Option<bool>,
    verify: bool,
    whole_rows: bool,
) -> PyResult<OpenOptions> {
    let mut options = OpenOptions::from(mode(readonly, shared)?);
    (options.copy, options.no_copy) = (copy == Some(true), copy == Some(false));
    options.unaligned = aligned == Some(false);
    options.unaligned_safetensors = aligned.is_none();
    (options.verify, options.whole_rows) = (verify, whole_rows);
    Ok(options)
}

/// Maps a headerless row-major file, from any byte `offset`. One extent may be -1.
///
/// Writes stay private to this process, unless `shared=True`. `create=True` makes a new, shared
/// file of zeros, and never replaces one. No header is read or written: for a .npy file, use `load`
/// or `create`.
#[pyfunction(signature = (
    path, dtype = AnyDType(dlferry::DType::UINT8), shape = None, *, offset = 0, readonly = false,
    shared = false, create = false
), text_signature = "(path, dtype='uint8', shape=None, *, offset=0, readonly=False, shared=False, \
    create=False)")]
#[allow(clippy::too_many_arguments, reason = "they are Python's keywords")]
fn map(
    py: Python<'_>,
    path: AnyPath,
    dtype: AnyDType,
    shape: Option<Dims>,
    offset: i64,
    readonly: bool,
    shared: bool,
    create: bool,
) -> PyResult<Bound<'_, PyTensor>> {
    let mode = mode(readonly, shared || create)?;
    let mode = if create { Mode::Create } else { mode };
    let offset = u64::try_from(offset)
        .map_err(|_| PyValueError::new_err(format!("offset is {offset}; expected at least 0")))?;
    let shape = shape.as_ref().map_or(&[-1][..], |shape| &shape.0);
    let mapped = py.detach(|| file::map(&path.0, mode, offset, dtype.0, shape));
    tensor::wrap(py, mapped.map_err(file_error)?)
}

/// Opens a .npy, .npz, safetensors, PyTorch, GGUF or .t7 file, or a sharded checkpoint, as a Bundle.
///
/// Only headers are read. Writes stay private to this process, unless `shared=True`. With
/// `copy=False`, a member that cannot be a view raises NeedsCopyError; with `copy=True`, every
/// member is a writable copy. A member that is not aligned to its element is a view in safetensors,
/// and a copy in other formats; `aligned=True` always copies it, and `aligned=False` never does.
/// `verify=True` reads all of an .npz or PyTorch file, and raises ValueError if a checksum is wrong.
/// `whole_rows=True` opens a .npy file that was cut short, for as many whole rows as it has.
#[pyfunction(signature = (
    path, *, readonly = false, shared = false, copy = None, aligned = None, verify = false,
    whole_rows = false
))]
#[allow(clippy::too_many_arguments, reason = "they are Python's keywords")]
fn open(
    py: Python<'_>,
    path: AnyPath,
    readonly: bool,
    shared: bool,
    copy: Option<bool>,
    aligned: Option<bool>,
    verify: bool,
    whole_rows: bool,
) -> PyResult<Bound<'_, PyAny>> {
    let options = open_options(readonly, shared, copy, aligned, verify, whole_rows)?;
    let open = || Reader::open_with_interrupt(&path.0, options, wait::signalled);
    let opened = wait::without_gil(py, || open().map(Reader::into_bundle))?;
    bundle::wrap(py, opened.map_err(file_error)?)
}

/// As `open`, from a file's contents in any contiguous buffer.
///
/// The members are writable copies, made when asked for. They are views of `data` instead with
/// `readonly=True`, with `shared=True` (so that writes reach it), or with `copy=False`.
#[pyfunction(signature = (
    data, /, *, readonly = false, shared = false, copy = None, aligned = None, verify = false,
    whole_rows = false
))]
#[allow(clippy::too_many_arguments, reason = "they are Python's keywords")]
fn open_bytes(
    py: Python<'_>,
    data: AnyTensor,
    readonly: bool,
    shared: bool,
    copy: Option<bool>,
    aligned: Option<bool>,
    verify: bool,
    whole_rows: bool,
) -> PyResult<Bound<'_, PyAny>> {
    let mut options = open_options(readonly, shared, copy, aligned, verify, whole_rows)?;
    // Memory has no copy-on-write, so a private member is either a copy or read-only.
    if options.mode == Mode::Private {
        (options.mode, options.copy) = (Mode::Read, !options.no_copy);
    }
    let opened = gil::detach_if_long(py, data.0.nbytes(), || file::open_bytes(&data.0, options));
    bundle::wrap(py, opened.or_raise()?)
}

/// Waits until the writes to a tensor's shared mapping are on the disk.
#[pyfunction(signature = (tensor, /))]
fn flush(py: Python<'_>, tensor: AnyTensor) -> PyResult<()> {
    py.detach(|| tensor.0.flush()).or_raise()
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(map, module)?)?;
    module.add_function(wrap_pyfunction!(open, module)?)?;
    module.add_function(wrap_pyfunction!(open_bytes, module)?)?;
    module.add_function(wrap_pyfunction!(flush, module)?)
}
