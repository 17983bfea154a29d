//! The `dlferry` command, so that a wheel has it without a second copy of the library.

use std::ffi::OsString;

use pyo3::prelude::*;

/// Runs a command line, whose first word is the program's name, and gives the exit status.
#[pyfunction]
fn run(py: Python<'_>, arguments: Vec<OsString>) -> u8 {
    py.detach(|| dlferry::cli::run(arguments))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(run, module)?)
}
