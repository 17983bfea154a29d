//! `dlferry.Worker`.

use std::{sync::Arc, time::Duration};

use dlferry::remote::{Allowance, Event, Worker, WorkerOptions};
use pyo3::{exceptions::PyTypeError, prelude::*, types::PyTuple};

use super::{
    convert::{Texts, quoted},
    exit,
    location::{PyLocation, PyPointer},
    plan::PyPlan,
    runtime,
};
use crate::{
    args::Timeout,
    bulk,
    error::type_name,
    tensor::AnyTensor,
    wait::{exchange, without_gil},
};

/// Runs a location's calls on a thread of this process, until it is stopped or the process exits.
///
/// A call that takes more than `time_limit` seconds fails. `threads` is how many one call may use,
/// and 0 is one for each core. `log` is called with each line of the log, on the worker's threads.
#[pyclass(name = "Worker", module = "dlferry", frozen, weakref)]
pub struct PyWorker(Arc<Worker>, Py<PyLocation>);

/// Leave for a plan to take a held tensor as the `input` of that name, by default its first, for `max_calls` calls.
#[pyclass(name = "Allowance", module = "dlferry.remote", frozen)]
pub struct PyAllowance(Allowance);

#[pymethods]
impl PyAllowance {
    #[new]
    #[pyo3(signature = (plan, /, *, input=None, max_calls=None))]
    fn new(plan: &Bound<'_, PyPlan>, input: Option<String>, max_calls: Option<u64>) -> Self {
        let core = &plan.get().0;
        let allowance = input
            .into_iter()
            .fold(plan.py().detach(|| Allowance::new(core)), Allowance::input);
        Self(max_calls.into_iter().fold(allowance, Allowance::max_calls))
    }
}

fn report(log: &Py<PyAny>, event: &Event<'_>) {
    // A line that an exit cut short could keep the lock of a stream, which Python must then flush.
    if exit::is_exiting() {
        return;
    }
    Python::try_attach(|py| {
        if let Err(error) = log.call1(py, (event.to_string(),)) {
            error.write_unraisable(py, Some(log.bind(py)));
        }
    });
}

#[pymethods]
impl PyWorker {
    #[new]
    #[pyo3(signature = (
        location, *, time_limit=Timeout(Some(Duration::from_secs(600))), cached_plans=16, threads=0,
        log=None
    ))]
    fn new(
        location: &Bound<'_, PyLocation>,
        time_limit: Timeout,
        cached_plans: usize,
        threads: u32,
        log: Option<Bound<'_, PyAny>>,
    ) -> PyResult<Self> {
        let (py, core) = (location.py(), location.get().core());
        let mut options = (WorkerOptions::new().time_limit(time_limit.0))
            .cached_plans(cached_plans)
            .threads(threads);
        if let Some(log) = log {
            if !log.is_callable() {
                return Err(PyTypeError::new_err(format!(
                    "log is {}; expected a function of one string, such as print",
                    type_name(&log)
                )));
            }
            let log = log.unbind();
            options = options.log(move |event| report(&log, event));
        }
        runtime::prefer_pip_package(py);
        let worker = Arc::new(exchange(py, || Worker::start(core, &options))?);
        exit::employ(py, &worker);
        Ok(Self(worker, location.clone().unbind()))
    }

    /// The name that the worker has in the errors of its calls.
    #[getter]
    fn name(&self) -> &str {
        self.0.name()
    }

    /// How many calls it has run, failed ones included.
    #[getter]
    fn calls(&self) -> u64 {
        self.0.calls()
    }

    /// Keeps a tensor in this process, with no copy, for the plans in `allow`, and returns its pointer.
    ///
    /// The location gets only its tags, dtype and shape. Each of `allow` is an Allowance, or a Plan that may take it as
    /// its first input. From then on the worker runs only allowed plans. What those give may reveal the data.
    #[pyo3(signature = (value, /, *, tags=Texts::default(), allow=Vec::new()), text_signature = "($self, value, /, *, tags=(), allow=())")]
    fn hold(
        &self,
        py: Python<'_>,
        value: AnyTensor,
        tags: Texts,
        allow: Vec<Bound<'_, PyAny>>,
    ) -> PyResult<PyPointer> {
        let allowance = |entry: &Bound<'_, PyAny>| match (
            entry.cast::<PyAllowance>(),
            entry.cast::<PyPlan>(),
        ) {
            (Ok(allowance), _) => Ok(allowance.get().0.clone()),
            (_, Ok(plan)) => Ok(PyAllowance::new(plan, None, None).0),
            _ => Err(PyTypeError::new_err(format!(
                "allow takes Plans and Allowances, not {}; fetch a plan's pointer, and review it",
                type_name(entry)
            ))),
        };
        let (tags, allowed) = (tags.as_strs()?, bulk::collect(allow.iter().map(allowance))?);
        let pointer = exchange(py, || self.0.hold(&value.0, &tags, &allowed))?;
        Ok(PyPointer::new(self.1.bind(py), pointer))
    }

    /// Allows one more plan on a held tensor, in place of any allowance for the same plan and input.
    #[pyo3(signature = (held, plan, /, *, input=None, max_calls=None))]
    fn allow(
        &self,
        held: &PyPointer,
        plan: &Bound<'_, PyPlan>,
        input: Option<String>,
        max_calls: Option<u64>,
    ) -> PyResult<()> {
        let allowance = PyAllowance::new(plan, input, max_calls).0;
        exchange(plan.py(), || self.0.allow(&held.core, &allowance))
    }

    /// Ends every allowance of a plan on a held tensor. A call that is running goes on.
    #[pyo3(signature = (held, plan, /))]
    fn revoke(&self, py: Python<'_>, held: &PyPointer, plan: &PyPlan) -> PyResult<()> {
        exchange(py, || self.0.revoke(&held.core, &plan.0))
    }

    /// Stops holding a tensor. The calls that wait for it fail.
    #[pyo3(signature = (held, /))]
    fn withdraw(&self, py: Python<'_>, held: &PyPointer) -> PyResult<()> {
        exchange(py, || self.0.withdraw(&held.core))
    }

    /// Asks the worker to stop after its current call, waits up to `timeout` seconds for that, and
    /// returns whether it has stopped.
    #[pyo3(signature = (timeout=Timeout(None)), text_signature = "($self, timeout=None)")]
    fn stop(&self, py: Python<'_>, timeout: Timeout) -> PyResult<bool> {
        let stopped = without_gil(py, || self.0.stop(timeout.0))?;
        if stopped {
            exit::dismiss(py, &self.0);
        }
        Ok(stopped)
    }

    fn __enter__(this: Bound<'_, Self>) -> Bound<'_, Self> {
        this
    }

    #[pyo3(signature = (*_exception))]
    fn __exit__(&self, py: Python<'_>, _exception: &Bound<'_, PyTuple>) -> PyResult<()> {
        self.stop(py, Timeout(None)).map(drop)
    }

    fn __repr__(&self, py: Python<'_>) -> PyResult<String> {
        let name = quoted(py, self.name())?;
        Ok(format!("<Worker {name}, {} calls>", self.calls()))
    }
}
