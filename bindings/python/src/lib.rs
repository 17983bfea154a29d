//! The extension module `dlferry._native`, which the Python package `dlferry` wraps.
//!
//! Each feature is a Rust module with a `register` function, a line in `native`, and a stub
//! `dlferry/_native/<feature>.pyi`. What features share is in `args` (arguments), `error`
//! (exceptions), `tensor::wrap` and `bundle::wrap` (results), `bulk` (large values) and `gil` (long work).
//! `protocol` exchanges the core's tensors with other libraries, and `tensor` builds on it.
//!
//! Python may be free-threaded. To hold the GIL then means only to be attached, and excludes no other thread.

mod args;
mod asynchronous;
mod bulk;
mod bundle;
#[cfg(feature = "cli")]
mod cli;
#[cfg(thread_exit_unwinds)]
mod daemon;
mod declared;
mod dtype;
mod error;
mod file;
mod gil;
mod kind;
mod members;
mod protocol;
#[cfg(feature = "remote")]
mod remote;
mod store;
mod tensor;
mod tree;
mod wait;

use pyo3::{prelude::*, types::PyTuple};

/// Adds the submodule `dlferry._native.<name>`, which `register` fills.
fn submodule(
    parent: &Bound<'_, PyModule>,
    name: &str,
    register: fn(&Bound<'_, PyModule>) -> PyResult<()>,
) -> PyResult<()> {
    let py = parent.py();
    let path = format!("dlferry._native.{name}");
    let module = PyModule::new(py, &path)?;
    register(&module)?;
    module.delattr("__all__")?;
    py.import("sys")?
        .getattr("modules")?
        .set_item(path, &module)?;
    parent.setattr(name, module)
}

#[pymodule(name = "_native", gil_used = false)]
fn native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    #[cfg(links_stable_abi)]
    protocol::vectorcall::look_up(module.py())?;
    let features = [
        cfg!(feature = "files").then_some("files"),
        cfg!(feature = "remote").then_some("remote"),
        cfg!(feature = "cli").then_some("cli"),
    ];
    let features: Vec<_> = features.into_iter().flatten().collect();
    module.setattr("FEATURES", PyTuple::new(module.py(), features)?)?;
    module.setattr("VERSION", dlferry::VERSION)?;
    submodule(module, "tensor", tensor::register)?;
    submodule(module, "bundle", bundle::register)?;
    submodule(module, "file", file::register)?;
    submodule(module, "asynchronous", asynchronous::register)?;
    submodule(module, "store", store::register)?;
    #[cfg(feature = "remote")]
    submodule(module, "remote", remote::register)?;
    #[cfg(feature = "files")]
    {
        submodule(module, "save", file::save::register)?;
        submodule(module, "append", file::append::register)?;
        submodule(module, "draft", file::draft::register)?;
        submodule(module, "jobs", file::jobs::register)?;
    }
    #[cfg(feature = "cli")]
    submodule(module, "cli", cli::register)?;
    Ok(())
}
