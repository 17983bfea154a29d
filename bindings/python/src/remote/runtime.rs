//! Finding this interpreter's ONNX Runtime without importing it, which would load a second copy of
//! the library, and NumPy.

use std::{
    env::{
        self,
        consts::{DLL_PREFIX, DLL_SUFFIX},
    },
    path::PathBuf,
    sync::atomic::{AtomicBool, Ordering},
};

use dlferry::remote;
use pyo3::prelude::*;

use crate::{error::OrRaise, file::AnyPath};

fn in_pip_package(py: Python<'_>) -> PyResult<Option<PathBuf>> {
    let spec = (py.import("importlib.util")?).call_method1("find_spec", ("onnxruntime",))?;
    let name = format!("{DLL_PREFIX}onnxruntime{DLL_SUFFIX}");
    for folder in spec.getattr("submodule_search_locations")?.try_iter()? {
        let folder = folder?.extract::<PathBuf>()?.join("capi");
        let mut files = folder.read_dir().into_iter().flatten().flatten();
        let found =
            files.find(|file| (file.file_name().as_encoded_bytes()).starts_with(name.as_bytes()));
        if let Some(file) = found {
            return Ok(Some(file.path()));
        }
    }
    Ok(None)
}

/// Loads the pip package's library, unless the user has chosen one. If that fails, the core
/// searches the other usual places when a plan runs, and reports what is wrong.
pub fn prefer_pip_package(py: Python<'_>) {
    static LOADED: AtomicBool = AtomicBool::new(false);
    if !LOADED.load(Ordering::Relaxed)
        && env::var_os("ORT_DYLIB_PATH").is_none_or(|path| path.is_empty())
        && let Ok(Some(path)) = in_pip_package(py)
        && py.detach(|| remote::load_runtime(Some(&path))).is_ok()
    {
        LOADED.store(true, Ordering::Relaxed);
    }
}

/// Loads ONNX Runtime now rather than when a plan first runs, and returns its version.
///
/// Without a path it is the library that ORT_DYLIB_PATH names, or the one in this interpreter's
/// onnxruntime package, or the first in the usual places. Once one is loaded, it stays.
#[pyfunction]
#[pyo3(signature = (path=None))]
pub fn load_runtime(py: Python<'_>, path: Option<AnyPath>) -> PyResult<&'static str> {
    if path.is_none() {
        prefer_pip_package(py);
    }
    let path = path.map(|path| path.0);
    py.detach(|| remote::load_runtime(path.as_deref()))
        .or_raise()
}
