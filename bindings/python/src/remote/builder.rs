//! `dlferry.PlanBuilder`.

use dlferry::{
    Tensor, heap,
    remote::{Attribute, Dim, PlanBuilder, onnx_element_type},
};
use pyo3::{
    exceptions::{PyMemoryError, PyTypeError},
    prelude::*,
    types::{PyDict, PyFloat, PyInt, PyList, PyString, PyTuple},
};

use super::{convert::Texts, plan::PyPlan};
use crate::{
    args::AnyDType,
    bulk,
    dtype::PyDType,
    error::{OrRaise, type_name},
    tensor,
};

/// An extent, the name of a dynamic axis, or None or -1 for any.
struct AnyDim(Dim);

impl FromPyObject<'_, '_> for AnyDim {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        Ok(Self(match object.cast::<PyString>() {
            Ok(name) => Dim::Named(bulk::string(&name)?),
            Err(_) => object.extract::<Option<i64>>()?.map_or(Dim::Any, Dim::from),
        }))
    }
}

struct AnyDims(Vec<Dim>);

impl FromPyObject<'_, '_> for AnyDims {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        // PyO3 allocates for whatever length the sequence claims.
        heap::need(object.len().unwrap_or(0).saturating_mul(size_of::<Dim>())).or_raise()?;
        let dims = object.extract::<Vec<AnyDim>>()?;
        Ok(Self(dims.into_iter().map(|dim| dim.0).collect()))
    }
}

fn numbers_in<T: for<'a, 'py> FromPyObject<'a, 'py, Error = PyErr>>(
    list: &Bound<'_, PyAny>,
) -> PyResult<Vec<T>> {
    bulk::collect(list.try_iter()?.map(|item| item?.extract()))
}

/// What an [`Attribute`] borrows from. The Python type chooses the ONNX one.
enum Setting {
    Plain(Attribute<'static>),
    Text(String),
    Tensor(Tensor),
    Ints(Vec<i64>),
    Floats(Vec<f32>),
    Texts(Texts),
}

impl Setting {
    fn read(name: &str, value: &Bound<'_, PyAny>) -> PyResult<Self> {
        let refuse = || {
            PyTypeError::new_err(format!(
                "the attribute {name:?} is {}; expected an int, a float, a string, a list of one \
                 of those, a tensor, or a DType that ONNX has",
                type_name(value)
            ))
        };
        let numbers = value.py().import("numbers")?;
        let is = |class| value.is_instance(&numbers.getattr(class)?);
        if value.is_instance_of::<PyInt>() || is("Integral")? {
            Ok(Self::Plain(Attribute::Int(value.extract()?)))
        } else if value.is_instance_of::<PyFloat>() || is("Real")? {
            Ok(Self::Plain(Attribute::Float(value.extract()?)))
        } else if value.is_instance_of::<PyString>() {
            bulk::string(value).map(Self::Text)
        } else if let Ok(dtype) = value.cast::<PyDType>() {
            let code = onnx_element_type(dtype.get().0).ok_or_else(refuse)?;
            Ok(Self::Plain(Attribute::Int(code.into())))
        } else if value.is_instance_of::<PyList>() || value.is_instance_of::<PyTuple>() {
            // A lack of memory is no reason to try the next type.
            let unless_full = |error: PyErr| match error.is_instance_of::<PyMemoryError>(value.py())
            {
                true => Err(error),
                false => Ok(()),
            };
            (numbers_in(value).map(Self::Ints))
                .or_else(|error| {
                    unless_full(error).and_then(|()| numbers_in(value).map(Self::Floats))
                })
                .or_else(|error| unless_full(error).and_then(|()| value.extract().map(Self::Texts)))
                .or_else(|error| unless_full(error).and(Err(refuse())))
        } else {
            (tensor::elements_of(value).map(Self::Tensor)).map_err(|_| refuse())
        }
    }

    fn texts(&self) -> PyResult<Vec<&str>> {
        match self {
            Self::Texts(texts) => texts.as_strs(),
            _ => Ok(Vec::new()),
        }
    }

    fn attribute<'a>(&'a self, texts: &'a [&'a str]) -> Attribute<'a> {
        match self {
            Self::Plain(attribute) => *attribute,
            Self::Text(text) => Attribute::Text(text),
            Self::Tensor(tensor) => Attribute::Tensor(tensor),
            Self::Ints(list) => Attribute::Ints(list),
            Self::Floats(list) => Attribute::Floats(list),
            Self::Texts(_) => Attribute::Texts(texts),
        }
    }
}

/// Builds a plan from inputs, named state and ONNX operators. Each value has a name, and is defined
/// once, before it is used. Every step returns the builder.
#[pyclass(name = "PlanBuilder", module = "dlferry")]
pub struct PyPlanBuilder(PlanBuilder);

type This<'py> = PyRefMut<'py, PyPlanBuilder>;

#[pymethods]
impl PyPlanBuilder {
    #[new]
    fn new(name: &str) -> PyResult<Self> {
        PlanBuilder::new(name).map(Self).or_raise()
    }

    /// Chooses the version of a domain's operators: by default 20 for the standard one, else 1.
    #[pyo3(signature = (version, domain=""))]
    fn opset<'py>(
        mut this: PyRefMut<'py, Self>,
        version: i64,
        domain: &str,
    ) -> PyResult<This<'py>> {
        this.0.opset(domain, version).or_raise()?;
        Ok(this)
    }

    /// Adds the next input. A dynamic axis is a name, or None.
    fn input<'py>(
        mut this: PyRefMut<'py, Self>,
        name: &str,
        dtype: AnyDType,
        shape: AnyDims,
    ) -> PyResult<This<'py>> {
        this.0.input(name, dtype.0, &shape.0).or_raise()?;
        Ok(this)
    }

    /// Adds a copy of a tensor, which travels with the plan.
    fn state<'py>(
        mut this: PyRefMut<'py, Self>,
        name: &str,
        value: &Bound<'_, PyAny>,
    ) -> PyResult<This<'py>> {
        let value = tensor::elements_of(value)?;
        this.0.state(name, &value).or_raise()?;
        Ok(this)
    }

    /// Adds an ONNX operator, such as "Add" or "ai.onnx.ml.Scaler". An empty name leaves out an
    /// optional input or output.
    #[pyo3(signature = (operator, inputs, outputs, /, **attributes))]
    fn op<'py>(
        mut this: PyRefMut<'py, Self>,
        operator: &str,
        inputs: Texts,
        outputs: Texts,
        attributes: Option<&Bound<'py, PyDict>>,
    ) -> PyResult<This<'py>> {
        let settings = bulk::collect(attributes.into_iter().flatten().map(|(name, value)| {
            let name = bulk::string(&name)?;
            Ok((Setting::read(&name, &value)?, name))
        }))?;
        let texts = bulk::collect(settings.iter().map(|entry| entry.0.texts()))?;
        let attributes = bulk::collect(
            (settings.iter().zip(&texts))
                .map(|((setting, name), texts)| Ok((name.as_str(), setting.attribute(texts)))),
        )?;
        (this.0)
            .op(
                operator,
                &inputs.as_strs()?,
                &outputs.as_strs()?,
                &attributes,
            )
            .or_raise()?;
        Ok(this)
    }

    /// Adds all that another plan does, on the values named `inputs`, and gives its outputs these new names.
    #[pyo3(signature = (plan, inputs, outputs, /))]
    fn call<'py>(
        mut this: PyRefMut<'py, Self>,
        plan: &Bound<'_, PyPlan>,
        inputs: Texts,
        outputs: Texts,
    ) -> PyResult<This<'py>> {
        this.0
            .call(&plan.get().0, &inputs.as_strs()?, &outputs.as_strs()?)
            .or_raise()?;
        Ok(this)
    }

    /// Makes a value the next output. A declared dtype and shape show in the signature.
    #[pyo3(signature = (name, dtype=None, shape=None))]
    fn output<'py>(
        mut this: PyRefMut<'py, Self>,
        name: &str,
        dtype: Option<AnyDType>,
        shape: Option<AnyDims>,
    ) -> PyResult<This<'py>> {
        let (dtype, shape) = (dtype.map(|dtype| dtype.0), shape.map(|dims| dims.0));
        this.0.output(name, dtype, shape.as_deref()).or_raise()?;
        Ok(this)
    }

    /// The plan so far.
    #[pyo3(signature = (*, tags=Texts::default()))]
    fn build(&self, tags: Texts) -> PyResult<PyPlan> {
        let plan = self.0.build().and_then(|plan| plan.with_tags(tags.0));
        plan.map(PyPlan).or_raise()
    }
}
