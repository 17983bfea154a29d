//! Locations, pointers, plans and workers.
//!
//! Nothing here waits with the GIL held, and no finalizer waits at all.

mod builder;
mod exit;
mod location;
mod plan;
mod pointer;
mod runtime;
mod signature;
mod waiting;
mod worker;

use pyo3::{
    exceptions::PyTypeError,
    prelude::*,
    types::{PyString, PyTuple},
};

/// Any iterable of strings, except a string, whose characters were not meant.
#[derive(Default)]
struct Texts(Vec<String>);

impl Texts {
    fn as_strs(&self) -> Vec<&str> {
        self.0.iter().map(String::as_str).collect()
    }
}

impl FromPyObject<'_, '_> for Texts {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        if object.is_instance_of::<PyString>() {
            return Err(PyTypeError::new_err(format!(
                "expected a list of strings, not one string; write [{}]",
                object.repr()?
            )));
        }
        let items = object.try_iter()?.map(|item| item?.extract());
        items.collect::<PyResult<_>>().map(Self)
    }
}

/// A call's results as a Python function returns them: one alone, and several as a tuple.
fn returned<'py, T: pyo3::PyTypeInfo>(
    py: Python<'py>,
    results: Vec<Bound<'py, T>>,
) -> PyResult<Bound<'py, PyAny>> {
    match results.as_slice() {
        [only] => Ok(only.as_any().clone()),
        _ => Ok(PyTuple::new(py, results)?.into_any()),
    }
}

/// Text as Python writes it.
fn quoted(py: Python<'_>, text: &str) -> PyResult<String> {
    Ok(PyString::new(py, text).repr()?.to_string())
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<builder::PyPlanBuilder>()?;
    module.add_class::<location::PyLocation>()?;
    module.add_class::<plan::PyPlan>()?;
    module.add_class::<pointer::PyInfo>()?;
    module.add_class::<pointer::PyPointer>()?;
    module.add_class::<signature::PyPort>()?;
    module.add_class::<signature::PySignature>()?;
    module.add_class::<worker::PyWorker>()?;
    module.add_function(wrap_pyfunction!(runtime::load_runtime, module)?)?;
    let at_exit = wrap_pyfunction!(exit::wind_down, module)?;
    (module.py().import("atexit")?).call_method1("register", (at_exit,))?;
    Ok(())
}
