//! Finding this interpreter's ONNX Runtime without importing it, which would load a second copy of
//! the library, and NumPy.

use std::{
    path::PathBuf,
    sync::atomic::{AtomicBool, Ordering},
};

use dlferry::remote;
use pyo3::prelude::*;

use crate::{error::OrRaise, file::AnyPath};

fn pip_package(py: Python<'_>) -> PyResult<PathBuf> {
    let spec = (py.import("importlib.util")?).call_method1("find_spec", ("onnxruntime",))?;
    let folders = spec.getattr("submodule_search_locations")?;
    folders.get_item(0)?.extract()
}

/// Loads the pip package's library, unless the user has chosen one. If that fails, the core
/// searches the other usual places when a plan runs, and reports what is wrong.
pub fn prefer_pip_package(py: Python<'_>) {
    static LOADED: AtomicBool = AtomicBool::new(false);
    if !LOADED.load(Ordering::Relaxed) {
        let package = pip_package(py).ok();
        let loaded = py.detach(|| remote::prefer_runtime_package(package.as_deref()));
        LOADED.store(loaded, Ordering::Relaxed);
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
