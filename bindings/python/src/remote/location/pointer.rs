//! `dlferry.Pointer`.

use dlferry::{
    heap,
    remote::{Kind, Operand, Plan, Pointer, Signature, State},
};
use pyo3::{
    exceptions::PyValueError,
    prelude::*,
    types::{PyDict, PyString, PyTuple},
};

use super::class::PyLocation;
use crate::{
    args::Timeout,
    bulk, bundle,
    dtype::PyDType,
    error::OrRaise,
    kind,
    remote::{
        arguments::{arrange, tensor_of},
        convert::{Undelivered, printed, quoted, returned},
        plan::PyPlan,
        runtime,
        signature::{PySignature, axes},
    },
    tensor,
    wait::exchange,
};

/// What a location says about an object, without its data.
#[pyclass(name = "Info", module = "dlferry.remote", frozen, get_all)]
pub struct PyInfo {
    /// "pending", "ready" or "failed".
    state: &'static str,
    /// Why it failed, if it did.
    error: Option<String>,
    /// The client that sent it, called for it, or last changed whether it is collected.
    owner: String,
    /// Whether it stays until it is deleted.
    published: bool,
    /// The size of its elements or of its model; 0 unless it is ready.
    nbytes: u64,
}

#[pymethods]
impl PyInfo {
    fn __repr__(&self, py: Python<'_>) -> PyResult<String> {
        let (state, nbytes, owner) = (self.state, self.nbytes, quoted(py, &self.owner)?);
        let terms = if self.published { "published" } else { "owned" };
        Ok(format!(
            "<Info {state}, {nbytes} bytes, {terms} by {owner}>"
        ))
    }
}

/// Refers to a tensor or a plan at a location. A plan's pointer is called with pointers, tensors,
/// numbers and trees of them, and returns at once with a pointer to its output, or a tuple of them.
///
/// A `timeout` is the seconds to wait for a result's call, or for a transfer that has stopped
/// moving; None has no limit.
#[pyclass(name = "Pointer", module = "dlferry", frozen, weakref)]
pub struct PyPointer {
    pub core: Pointer,
    location: Py<PyLocation>,
    taken: Undelivered<Py<PyAny>>,
    moved: Undelivered<Box<Self>>,
}

impl PyPointer {
    pub fn new(location: &Bound<'_, PyLocation>, pointer: Pointer) -> Self {
        Self {
            core: pointer,
            location: location.clone().unbind(),
            taken: Undelivered::new(),
            moved: Undelivered::new(),
        }
    }

    fn plan_signature(&self, py: Python<'_>) -> PyResult<&Signature> {
        if let (Kind::Plan, None) = (self.core.kind(), self.core.signature()) {
            // The plan is damaged, and this says how.
            self.wait(py, Timeout(None))?;
        }
        (self.core.signature())
            .ok_or_else(|| PyValueError::new_err(format!("{} is a tensor, not a plan", self.id())))
    }
}

/// Makes a call, without the GIL, on pointers, tensors and numbers.
fn with_operands<T: Send>(
    location: &Bound<'_, PyLocation>,
    signature: &Signature,
    given: &[Option<Bound<'_, PyAny>>],
    call: impl Send + FnOnce(&[Option<Operand<'_>>]) -> dlferry::Result<T>,
) -> PyResult<T> {
    let plain = |(index, object): (usize, &Option<Bound<'_, PyAny>>)| {
        let object = object
            .as_ref()
            .filter(|object| !object.is_exact_instance_of::<PyPointer>());
        object
            .map(|object| tensor_of(signature, index, object))
            .transpose()
    };
    let tensors = bulk::collect(given.iter().enumerate().map(plain))?;
    let operands = Vec::from_iter(given.iter().zip(&tensors).map(
        |(object, tensor)| match tensor {
            Some(tensor) => Some(tensor.into()),
            None => Some((&object.as_ref()?.cast_exact::<PyPointer>().ok()?.get().core).into()),
        },
    ));
    if !location.get().core().abilities().has_outside_workers {
        runtime::prefer_pip_package(location.py());
    }
    exchange(location.py(), || call(&operands))
}

fn pointers<'py>(
    location: &Bound<'py, PyLocation>,
    results: Vec<Pointer>,
) -> PyResult<Bound<'py, PyAny>> {
    let wrap = |result| Bound::new(location.py(), PyPointer::new(location, result));
    returned(location.py(), bulk::collect(results.into_iter().map(wrap))?)
}

/// Calls a plan that is here at a location, on inputs in its order.
pub fn call_at<'py>(
    location: &Bound<'py, PyLocation>,
    plan: &Plan,
    given: &[Option<Bound<'py, PyAny>>],
) -> PyResult<Bound<'py, PyAny>> {
    let core = location.get().core();
    pointers(
        location,
        with_operands(location, plan.signature(), given, |inputs| {
            core.call_with_gaps(plan, inputs)
        })?,
    )
}

#[pymethods]
impl PyPointer {
    /// The object's id at its location.
    #[getter]
    fn id(&self) -> &str {
        self.core.id()
    }

    /// "tensor", "plan" or "result".
    #[getter]
    fn kind(&self) -> &'static str {
        self.core.kind().name()
    }

    /// The name of the client that holds this pointer.
    #[getter]
    fn owner(&self) -> &str {
        self.core.owner()
    }

    #[getter]
    fn location(&self) -> &Py<PyLocation> {
        &self.location
    }

    /// The object's tags, sorted.
    #[getter]
    fn tags<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(py, self.core.tags())
    }

    /// A tensor's element type. A result's is None until `wait` or `get`.
    #[getter]
    fn dtype(&self) -> Option<PyDType> {
        self.core.dtype().map(PyDType)
    }

    /// A tensor's shape. A result's is None until `wait` or `get`.
    #[getter]
    fn shape<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyTuple>>> {
        let shape = self.core.shape();
        shape.map(|shape| PyTuple::new(py, shape)).transpose()
    }

    /// A plan's signature.
    #[getter]
    fn signature(&self) -> PyResult<Option<PySignature>> {
        self.core.signature().map(PySignature::new).transpose()
    }

    /// Whether the object goes with this pointer. Setting it to True makes this client the owner,
    /// and setting it to False publishes the object.
    #[getter]
    fn garbage_collect(&self) -> bool {
        self.core.garbage_collect()
    }

    #[setter]
    fn set_garbage_collect(&self, py: Python<'_>, collect: bool) -> PyResult<()> {
        exchange(py, || self.core.set_garbage_collect(collect))
    }

    /// Asks the location about the object now, without waiting for its call.
    fn info(&self, py: Python<'_>) -> PyResult<PyInfo> {
        let info = exchange(py, || self.core.info())?;
        let (state, error) = match info.state {
            State::Ready => ("ready", None),
            State::Failed(error) => ("failed", Some(error.message().to_owned())),
            _ => ("pending", None),
        };
        Ok(PyInfo {
            state,
            error,
            owner: info.owner,
            published: info.published,
            nbytes: info.nbytes,
        })
    }

    /// Waits until the object is ready, and raises its call's failure, without getting it.
    #[pyo3(signature = (timeout=Timeout(None)), text_signature = "($self, timeout=None)")]
    fn wait(&self, py: Python<'_>, timeout: Timeout) -> PyResult<()> {
        exchange(py, || self.core.wait(timeout.0))
    }

    /// A copy of the tensor, or of a tree as a Bundle. It stays at its location.
    ///
    /// With `out`, a tensor of its shape, it fills and returns that. `kind`, which is Tensor or Bundle, refuses
    /// the other.
    #[pyo3(
        signature = (timeout=Timeout(None), *, out=None, kind=None),
        text_signature = "($self, timeout=None, *, out=None, kind=None)"
    )]
    fn get<'py>(
        &self,
        py: Python<'py>,
        timeout: Timeout,
        out: Option<Bound<'py, PyAny>>,
        kind: Option<kind::Kind>,
    ) -> PyResult<Bound<'py, PyAny>> {
        if let Some(out) = out {
            let target = tensor::writable_view(&out)?;
            return exchange(py, || self.core.get_into(&target, timeout.0)).map(|()| out);
        }
        match kind.map_or(self.core.is_bundle(), |it| it == kind::Kind::Bundle) {
            true => bundle::wrap(py, exchange(py, || self.core.get_bundle(timeout.0))?),
            false => {
                tensor::wrap(py, exchange(py, || self.core.get(timeout.0))?).map(Bound::into_any)
            }
        }
    }

    /// Gets it and deletes it at its location. Of several takers one succeeds.
    #[pyo3(signature = (timeout=Timeout(None)), text_signature = "($self, timeout=None)")]
    fn take(&self, py: Python<'_>, timeout: Timeout) -> PyResult<Py<PyAny>> {
        let take = || match self.core.is_bundle() {
            true => bundle::wrap(py, exchange(py, || self.core.take_bundle(timeout.0))?),
            false => {
                tensor::wrap(py, exchange(py, || self.core.take(timeout.0))?).map(Bound::into_any)
            }
        };
        self.taken
            .deliver(py, |_| true, || take().map(Bound::unbind))
    }

    /// Whether it refers to a tree. Its kind is then "tensor", but it has no dtype or shape.
    #[getter]
    fn is_bundle(&self) -> bool {
        self.core.is_bundle()
    }

    /// A copy of the plan, which stays at its location.
    fn fetch(&self, py: Python<'_>) -> PyResult<PyPlan> {
        exchange(py, || self.core.fetch()).map(PyPlan)
    }

    /// Moves the object, through this process, and returns its pointer at the other location.
    #[pyo3(
        signature = (to, /, timeout=Timeout(None)),
        text_signature = "($self, to, /, timeout=None)"
    )]
    fn r#move(&self, to: &Bound<'_, PyLocation>, timeout: Timeout) -> PyResult<Self> {
        let (py, location) = (to.py(), to.get().core());
        let transfer = || {
            let moved = exchange(py, || self.core.move_to(location, timeout.0))?;
            Ok(Box::new(Self::new(to, moved)))
        };
        Ok(*self.moved.deliver(py, |it| it.location.is(to), transfer)?)
    }

    /// Deletes the object, whoever owns it. Calls that are already queued on it still run.
    fn delete(&self, py: Python<'_>) -> PyResult<()> {
        exchange(py, || self.core.delete())
    }

    /// The name of the worker that holds the tensor, if one does. Only allowed plans can then use it.
    #[getter]
    fn holder(&self) -> Option<&str> {
        self.core.holder()
    }

    /// The dtype and the axes. It waits only for a result whose plan does not declare them.
    fn _layout<'py>(&self, py: Python<'py>) -> PyResult<(PyDType, Bound<'py, PyTuple>)> {
        let (dtype, dims) = exchange(py, || self.core.layout())?;
        Ok((PyDType(dtype), axes(py, &dims)?))
    }

    /// Calls a plan that is here on inputs in its order, among which is this pointer.
    fn _call_plan<'py>(
        &self,
        plan: &Bound<'py, PyPlan>,
        inputs: Vec<Option<Bound<'py, PyAny>>>,
    ) -> PyResult<Bound<'py, PyAny>> {
        call_at(self.location.bind(plan.py()), &plan.get().0, &inputs)
    }

    #[pyo3(signature = (*inputs, **named))]
    fn __call__<'py>(
        &self,
        inputs: &Bound<'py, PyTuple>,
        named: Option<&Bound<'py, PyDict>>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let (location, signature) = (
            self.location.bind(inputs.py()),
            self.plan_signature(inputs.py())?,
        );
        let given = arrange(signature, inputs, named)?;
        pointers(
            location,
            with_operands(location, signature, &given, |inputs| {
                self.core.call_with_gaps(inputs, false)
            })?,
        )
    }

    /// Calls this plan and gets its output, or a tuple of them. If all is small, that is one round trip.
    #[pyo3(signature = (*inputs, timeout=Timeout(None), **named), text_signature = "($self, /, *inputs, timeout=None, **named)")]
    fn run<'py>(
        &self,
        inputs: &Bound<'py, PyTuple>,
        timeout: Timeout,
        named: Option<&Bound<'py, PyDict>>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let (py, signature) = (inputs.py(), self.plan_signature(inputs.py())?);
        let given = arrange(signature, inputs, named)?;
        let outputs = with_operands(self.location.bind(py), signature, &given, |inputs| {
            self.core.run_with_gaps(inputs, timeout.0)
        })?;
        returned(
            py,
            bulk::collect(outputs.into_iter().map(|output| tensor::wrap(py, output)))?,
        )
    }

    fn __repr__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyString>> {
        let contents = match (self.core.signature(), self.core.dtype(), self.core.shape()) {
            (Some(signature), ..) => heap::text(format_args!(": {signature}")).or_raise()?,
            (_, Some(dtype), Some(shape)) => format!(": {dtype}{shape:?}"),
            _ if self.core.is_bundle() => ": a bundle".into(),
            _ => String::new(),
        };
        let location = quoted(py, self.location.get().core().name())?;
        printed(
            py,
            format_args!("<Pointer {} at {location}{contents}>", self.id()),
        )
    }
}
