//! The methods of `dlferry.Location`, and the pointers that they give.

mod class;
mod pointer;

use std::{ffi::CString, time::Duration};

use dlferry::remote::{Location, LocationOptions, SendOptions};
use pyo3::{
    exceptions::PyRuntimeWarning,
    prelude::*,
    types::{PyDict, PyList, PyTuple},
};

pub use self::{
    class::PyLocation,
    pointer::{PyInfo, PyPointer},
};
use super::{
    arguments::arrange,
    convert::{Texts, quoted},
    exit::Held,
    plan::PyPlan,
};
use crate::{
    args::Timeout,
    bulk,
    tree::AnyTree,
    wait::{exchange, signalled},
};

#[pymethods]
impl PyLocation {
    #[new]
    #[pyo3(signature = (name, url=None, *, owner=None, timeout=None, lease=None))]
    fn new(
        py: Python<'_>,
        name: String,
        url: Option<String>,
        owner: Option<String>,
        timeout: Option<Timeout>,
        lease: Option<Timeout>,
    ) -> PyResult<Self> {
        let mut options = LocationOptions::new().interrupt(signalled);
        if let Some(owner) = owner {
            options = options.owner(owner);
        }
        if let Some(Timeout(limit)) = timeout {
            options = options.network_timeout(limit.unwrap_or(Duration::MAX));
        }
        if let Some(Timeout(lease)) = lease {
            options = options.lease(lease.unwrap_or(Duration::MAX));
        }
        let location = exchange(py, || Location::open(url.as_deref(), &name, &options))?;
        let opened = Self(Held::new(py, location));
        if let Some(warning) = opened.warning() {
            let category = py.get_type::<PyRuntimeWarning>();
            PyErr::warn(py, &category, &CString::new(warning)?, 1)?;
        }
        Ok(opened)
    }

    #[getter]
    fn name(&self) -> &str {
        self.core().name()
    }

    /// The server's URL without credentials; None inside this process.
    #[getter]
    fn url(&self) -> Option<&str> {
        self.core().url()
    }

    /// The RuntimeWarning that opening gave, such as that the server evicts objects; usually None.
    #[getter]
    fn warning(&self) -> Option<&str> {
        self.core().warning()
    }

    /// This client's name.
    #[getter]
    fn owner(&self) -> &str {
        self.core().owner()
    }

    /// Copies a tensor, a tree or a plan to the location, and returns its pointer.
    ///
    /// With `garbage_collect=False` it is published: it stays until it is deleted.
    #[pyo3(signature = (value, /, *, tags=Texts::default(), garbage_collect=true))]
    fn send(
        this: &Bound<'_, Self>,
        value: &Bound<'_, PyAny>,
        tags: Texts,
        garbage_collect: bool,
    ) -> PyResult<PyPointer> {
        let (py, core) = (this.py(), this.get().core());
        let options = SendOptions::new().tags(tags.0).keep(!garbage_collect);
        let pointer = if let Ok(plan) = value.cast::<PyPlan>() {
            let plan = &plan.get().0;
            exchange(py, || core.send_plan(plan, &options))?
        } else {
            let AnyTree(tree) = value.extract()?;
            exchange(py, || core.send_tree(&tree, &options))?
        };
        Ok(PyPointer::new(this, pointer))
    }

    /// A pointer to the object with this id. It owns nothing, unless `garbage_collect` is set.
    #[pyo3(signature = (id, /, *, garbage_collect=false))]
    fn pointer(this: &Bound<'_, Self>, id: String, garbage_collect: bool) -> PyResult<PyPointer> {
        let core = this.get().core();
        let pointer = exchange(this.py(), || core.pointer(&id, garbage_collect))?;
        Ok(PyPointer::new(this, pointer))
    }

    /// Pointers to the objects that have all these tags, oldest first. They own nothing.
    #[pyo3(signature = (*tags))]
    fn search<'py>(this: &Bound<'py, Self>, tags: Texts) -> PyResult<Bound<'py, PyList>> {
        let (core, tags) = (this.get().core(), tags.as_strs()?);
        let found = exchange(this.py(), || core.search(&tags))?;
        let wrap = |pointer| Ok(PyPointer::new(this, pointer));
        bulk::list(this.py(), found.into_iter().map(wrap))
    }

    /// Calls a plan that is here as its pointer would be called. It is sent on its first call.
    #[pyo3(signature = (plan, /, *inputs, **named))]
    fn call<'py>(
        this: &Bound<'py, Self>,
        plan: &Bound<'py, PyPlan>,
        inputs: &Bound<'py, PyTuple>,
        named: Option<&Bound<'py, PyDict>>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let plan = &plan.get().0;
        pointer::call_at(this, plan, &arrange(plan.signature(), inputs, named)?)
    }

    /// The URL with its user and options but no password, the network timeout and the lease.
    fn _settings(&self) -> (Option<&str>, f64, f64) {
        let (url, network, lease) = self.core().settings();
        (url, network.as_secs_f64(), lease.as_secs_f64())
    }

    /// Deletes the objects that this client owns. Its pointers raise ConnectionError afterwards.
    fn close(&self, py: Python<'_>) -> PyResult<()> {
        exchange(py, || {
            self.core().close();
            Ok(())
        })
    }

    fn __enter__(this: Bound<'_, Self>) -> Bound<'_, Self> {
        this
    }

    #[pyo3(signature = (*_exception))]
    fn __exit__(&self, py: Python<'_>, _exception: &Bound<'_, PyTuple>) -> PyResult<()> {
        self.close(py)
    }

    fn __repr__(&self, py: Python<'_>) -> PyResult<String> {
        let name = quoted(py, self.name())?;
        Ok(match self.url() {
            Some(url) => format!("Location({name}, url={})", quoted(py, url)?),
            None => format!("Location({name})"),
        })
    }
}
