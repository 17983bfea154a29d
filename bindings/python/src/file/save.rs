//! Saving tensors, to a file or to bytes.

use std::{
    mem,
    time::{Duration, Instant},
};

use dlferry::{
    Error, ErrorKind,
    file::{self, SaveOptions},
};
use pyo3::{
    exceptions::{PyTypeError, PyValueError},
    ffi,
    prelude::*,
    types::{PyBool, PyMapping, PyString},
};

use super::open::{AnyPath, file_error};
use crate::{
    args::AnyDType,
    bulk,
    error::{OrRaise, type_name},
    members::Members,
    tree::AnyTree,
};

/// How often a save takes the GIL, to let Ctrl-C stop it.
const SIGNAL_INTERVAL: Duration = Duration::from_millis(100);

/// A number of bytes, or text such as "10MB".
pub struct ShardBytes(pub u64);

impl FromPyObject<'_, '_> for ShardBytes {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        if object.is_instance_of::<PyString>() {
            return file::parse_size(object.extract()?).map(Self).or_raise();
        }
        let size: i64 = object.extract()?;
        let negative =
            |_| PyValueError::new_err(format!("shard_bytes is {size}; it must be at least 1"));
        size.try_into().map(Self).map_err(negative)
    }
}

/// Adds the metadata of a Bundle: `kept`, or for True the `tensors` themselves.
fn keep(
    options: &mut SaveOptions,
    kept: Option<&Bound<'_, PyAny>>,
    tensors: &Bound<'_, PyAny>,
) -> PyResult<()> {
    let source = match kept.map(|kept| (kept, kept.cast::<PyBool>())) {
        Some((_, Ok(flag))) if flag.is_true() => tensors,
        Some((bundle, Err(_))) => bundle,
        _ => return Ok(()),
    };
    let Some(members) = Members::of(source)? else {
        return Err(PyTypeError::new_err(format!(
            "keep_metadata needs an opened file, not {}; give it the Bundle",
            type_name(source)
        )));
    };
    options.keep_metadata(&members.get().0).or_raise()
}

pub fn options(
    format: Option<&str>,
    metadata: Option<&Bound<'_, PyMapping>>,
    compress: bool,
) -> PyResult<SaveOptions> {
    let mut options = SaveOptions::default();
    options.format = format.map(str::parse).transpose().or_raise()?;
    options.compress = compress;
    options.metadata = metadata.map(bulk::json).transpose()?;
    Ok(options)
}

/// Saves a mapping of names to tensors, a tree or one tensor, in the format of the path's extension.
///
/// If the save fails or is killed, what was at the path stays whole, unless that file is itself
/// mounted. With `sync=False` that does not hold across a power cut. `compress` is for .npz.
/// `shard_bytes` is for .safetensors, and writes `<path>.index.json` with shards of at most that size,
/// which may be text such as "5GB".
///
/// A floating-point `dtype` applies to the floating-point tensors, or with `cast_all` to all. Any other
/// applies to all. `keep_metadata` is an opened file whose metadata is saved too, or True if `tensors` is one.
#[pyfunction(signature = (
    path, tensors, *, format = None, metadata = None, compress = false, sync = true,
    overwrite = true, shard_bytes = None, dtype = None, cast_all = false, keep_metadata = None
))]
#[allow(clippy::too_many_arguments, reason = "they are Python's keywords")]
fn save(
    path: AnyPath,
    tensors: &Bound<'_, PyAny>,
    format: Option<&str>,
    metadata: Option<&Bound<'_, PyMapping>>,
    compress: bool,
    sync: bool,
    overwrite: bool,
    shard_bytes: Option<ShardBytes>,
    dtype: Option<AnyDType>,
    cast_all: bool,
    keep_metadata: Option<&Bound<'_, PyAny>>,
) -> PyResult<()> {
    let mut options = options(format, metadata, compress)?;
    (options.sync, options.overwrite) = (sync, overwrite);
    options.shard_bytes = shard_bytes.map(|size| size.0);
    (options.dtype, options.cast_all) = (dtype.map(|dtype| dtype.0), cast_all);
    keep(&mut options, keep_metadata, tensors)?;
    let mut named = tensors.extract::<AnyTree>()?.0.members().or_raise()?;
    let (mut checked, mut interrupt) = (Instant::now(), None);
    let progress = |done, total| {
        if checked.elapsed() >= SIGNAL_INTERVAL || done == total {
            interrupt = Python::try_attach(|py| py.check_signals().err()).flatten();
            checked = Instant::now();
        }
        match interrupt {
            Some(_) => Err(Error::new(ErrorKind::Cancelled, "the save was interrupted")),
            None => Ok(()),
        }
    };
    // `named` keeps the tensors, so that their owners are released with the GIL held.
    let entries = named.iter_mut().map(|(name, t)| (mem::take(name), &*t));
    let outcome =
        (tensors.py()).detach(|| file::save_with_progress(&path.0, entries, &options, progress));
    outcome.map_err(|error| interrupt.unwrap_or_else(|| file_error(error)))
}

/// As `save`, and returns the file's contents.
#[pyfunction(signature = (
    tensors, format = "safetensors", *, metadata = None, compress = false, dtype = None, cast_all = false,
    keep_metadata = None
))]
fn save_bytes<'py>(
    tensors: &Bound<'py, PyAny>,
    format: &str,
    metadata: Option<&Bound<'_, PyMapping>>,
    compress: bool,
    dtype: Option<AnyDType>,
    cast_all: bool,
    keep_metadata: Option<&Bound<'_, PyAny>>,
) -> PyResult<Bound<'py, PyAny>> {
    let (py, mut options) = (tensors.py(), options(Some(format), metadata, compress)?);
    (options.dtype, options.cast_all) = (dtype.map(|dtype| dtype.0), cast_all);
    keep(&mut options, keep_metadata, tensors)?;
    let mut named = tensors.extract::<AnyTree>()?.0.members().or_raise()?;
    let entries = named.iter_mut().map(|(name, t)| (mem::take(name), &*t));
    let saved = py
        .detach(|| file::save_bytes(entries, &options))
        .or_raise()?;
    // SAFETY: the tensor is contiguous, and nothing else has it. A failed call sets an exception.
    unsafe {
        let bytes = ffi::PyBytes_FromStringAndSize(saved.data().cast(), saved.numel() as isize);
        Bound::from_owned_ptr_or_err(py, bytes)
    }
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(save, module)?)?;
    module.add_function(wrap_pyfunction!(save_bytes, module)?)
}
