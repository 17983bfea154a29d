//! `dlferry.Plan`.

use dlferry::{
    heap,
    remote::{Plan, RunOptions},
};
use pyo3::{
    buffer::PyBuffer,
    prelude::*,
    types::{PyBytes, PyDict, PyList, PyMapping, PyString, PyTuple},
};

use super::{
    arguments::{arrange, tensor_of},
    convert::{Texts, printed, returned},
    runtime,
    signature::PySignature,
};
use crate::{
    args::Timeout,
    bulk,
    error::OrRaise,
    file::{AnyPath, file_error},
    tensor,
    wait::{exchange, signalled},
};

/// An ONNX graph with its state. Calling it runs it here, and returns its output, or a tuple of
/// them. `bytes(plan)` is the contents of its ONNX file.
#[pyclass(name = "Plan", module = "dlferry", frozen, weakref)]
pub struct PyPlan(pub Plan);

#[pymethods]
impl PyPlan {
    /// Reads an ONNX model from a path, or from bytes that hold it.
    #[staticmethod]
    #[pyo3(signature = (source, /, tags=Texts::default()))]
    fn load(source: &Bound<'_, PyAny>, tags: Texts) -> PyResult<Self> {
        let py = source.py();
        let plan = if let Ok(bytes) = source.cast::<PyBytes>() {
            let model = bytes.as_bytes();
            py.detach(|| Plan::from_bytes(model))
        } else if let Ok(buffer) = PyBuffer::<u8>::get(source) {
            let mut model = heap::filled(0, buffer.item_count()).or_raise()?;
            buffer.copy_to_slice(py, &mut model)?;
            py.detach(|| Plan::from_bytes(&model))
        } else {
            let AnyPath(path) = source.extract()?;
            py.detach(|| Plan::load(path))
        };
        Self(plan.map_err(file_error)?).with_tags(tags)
    }

    #[getter]
    fn signature(&self) -> PyResult<PySignature> {
        PySignature::new(self.0.signature())
    }

    /// The tags that a pointer to this plan inherits, sorted.
    #[getter]
    fn tags<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(py, self.0.tags())
    }

    /// The same plan with these tags in place of its own.
    #[pyo3(signature = (tags, /))]
    fn with_tags(&self, tags: Texts) -> PyResult<Self> {
        self.0.with_tags(tags.0).map(Self).or_raise()
    }

    /// The SHA-256 of `bytes(plan)` in hexadecimal, by which a worker that holds data knows it.
    #[getter]
    fn sha256(&self, py: Python<'_>) -> &str {
        py.detach(|| self.0.sha256())
    }

    /// The signature, the hash, the state and every operator, as lines for someone to review.
    fn listing<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyString>> {
        bulk::str(py, &py.detach(|| self.0.listing()).or_raise()?)
    }

    /// A new dict of the plan's named tensors, which are read-only.
    #[getter]
    fn state<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let (state, dict) = (py.detach(|| self.0.state()).or_raise()?, PyDict::new(py));
        for name in state.names() {
            dict.set_item(
                bulk::str(py, name)?,
                tensor::wrap(py, state.get(name).or_raise()?)?,
            )?;
        }
        Ok(dict)
    }

    /// The same plan with copies of these in place of some of its state. Each is cast to the dtype that it had.
    #[pyo3(signature = (state=None, /, **named))]
    fn with_state(
        &self,
        py: Python<'_>,
        state: Option<Bound<'_, PyMapping>>,
        named: Option<Bound<'_, PyDict>>,
    ) -> PyResult<Self> {
        let (all, named) = (
            PyDict::new(py),
            named.as_ref().map(PyDictMethods::as_mapping),
        );
        state
            .iter()
            .chain(named)
            .try_for_each(|some| all.update(some))?;
        let all = bulk::collect(
            all.iter()
                .map(|(name, value)| Ok((bulk::string(&name)?, tensor::elements_of(&value)?))),
        )?;
        let all = bulk::collect(all.iter().map(|(name, value)| Ok((name.as_str(), value))))?;
        py.detach(|| self.0.with_state(&all)).map(Self).or_raise()
    }

    #[pyo3(signature = (*inputs, **named))]
    fn __call__<'py>(
        this: &Bound<'py, Self>,
        inputs: &Bound<'py, PyTuple>,
        named: Option<&Bound<'py, PyDict>>,
    ) -> PyResult<Bound<'py, PyAny>> {
        run(this, inputs, named, &[], RunOptions::new())
    }

    /// As calling the plan, in a way that Ctrl-C or a `timeout` ends, after the current operator.
    ///
    /// `out` is a tensor for the first output to go into, or a sequence with one or None for each. `threads` is how
    /// many the run may use, and 0 is one for each core.
    #[pyo3(
        signature = (*inputs, out=None, threads=0, timeout=Timeout(None), **named),
        text_signature = "($self, /, *inputs, out=None, threads=0, timeout=None, **named)"
    )]
    fn run<'py>(
        this: &Bound<'py, Self>,
        inputs: &Bound<'py, PyTuple>,
        out: Option<Bound<'py, PyAny>>,
        threads: u32,
        timeout: Timeout,
        named: Option<&Bound<'py, PyDict>>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let out = match out {
            Some(all) if all.is_instance_of::<PyTuple>() || all.is_instance_of::<PyList>() => {
                all.extract()?
            }
            one => vec![one],
        };
        run(
            this,
            inputs,
            named,
            &out,
            RunOptions::new()
                .threads(threads)
                .timeout(timeout.0)
                .interrupt(signalled),
        )
    }

    fn __bytes__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyBytes>> {
        bulk::bytes(py, self.0.as_bytes())
    }

    fn __reduce__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        let load = py.get_type::<Self>().getattr("load")?;
        (load, (self.__bytes__(py)?, self.0.tags())).into_pyobject(py)
    }

    fn __repr__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyString>> {
        printed(py, format_args!("<Plan {}>", self.0.signature()))
    }
}

fn run<'py>(
    plan: &Bound<'py, PyPlan>,
    inputs: &Bound<'py, PyTuple>,
    named: Option<&Bound<'py, PyDict>>,
    out: &[Option<Bound<'py, PyAny>>],
    options: RunOptions<'static>,
) -> PyResult<Bound<'py, PyAny>> {
    let (py, core) = (plan.py(), &plan.get().0);
    let given = arrange(core.signature(), inputs, named)?;
    let input = |(index, object): (usize, &Option<_>)| {
        object
            .as_ref()
            .map(|object| tensor_of(core.signature(), index, object))
            .transpose()
    };
    let inputs = match bulk::collect(given.iter().enumerate().map(input)) {
        Ok(inputs) => inputs,
        // A placeholder of a trace takes the plan in, and a pointer has it called at its location.
        Err(error) => {
            let taker = given
                .iter()
                .flatten()
                .find_map(|object| object.getattr("_call_plan").ok());
            return taker
                .filter(|_| out.iter().all(Option::is_none))
                .ok_or(error)?
                .call1((plan, given));
        }
    };
    let targets = bulk::collect(
        out.iter()
            .map(|target| target.as_ref().map(tensor::writable_view).transpose()),
    )?;
    let (inputs, targets) = (
        Vec::from_iter(inputs.iter().map(Option::as_ref)),
        Vec::from_iter(targets.iter().map(Option::as_ref)),
    );
    runtime::prefer_pip_package(py);
    let outputs = exchange(py, || core.run_with_gaps(&inputs, &options.out(&targets)))?;
    let wrap = |(index, output)| match out.get(index) {
        Some(Some(given)) => Ok(Bound::clone(given)),
        _ => tensor::wrap(py, output).map(Bound::into_any),
    };
    returned(
        py,
        bulk::collect(outputs.into_iter().enumerate().map(wrap))?,
    )
}
