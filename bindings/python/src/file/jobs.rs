//! Statistics, comparison and conversion, of paths, Bundles and tensors alike.

use std::ffi::CString;

use dlferry::{
    Bundle, Index, Scalar,
    file::{self, ConvertOptions, DiffOptions, Filter, Mode, Reader},
};
use pyo3::{
    exceptions::{PyUserWarning, PyValueError},
    prelude::*,
    types::{PyBytes, PyList, PyMapping, PyString, PyTuple},
};

use super::{
    open::{AnyPath, file_error},
    save::{self, ShardBytes},
};
use crate::{args::AnyDType, bulk, error::OrRaise, members::Members, tensor, tree::AnyTree, wait};

/// A Bundle, the path of a file, or a tensor or a tree.
struct Input(Py<Members>);

impl FromPyObject<'_, '_> for Input {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        if let Some(members) = Members::of(&object)? {
            return Ok(Self(members.unbind()));
        }
        let is_text = object.is_instance_of::<PyString>() || object.is_instance_of::<PyBytes>();
        let bundle = if is_text || object.hasattr("__fspath__")? {
            let AnyPath(path) = object.extract()?;
            let open =
                || Reader::open_with_interrupt(path, Mode::Read.unaligned(), wait::signalled);
            wait::without_gil(object.py(), open)?
                .map_err(file_error)?
                .into_bundle()
        } else {
            (object.extract::<AnyTree>()?.0.members())
                .and_then(Bundle::from_tensors)
                .or_raise()?
        };
        Py::new(object.py(), Members(bundle)).map(Self)
    }
}

impl Input {
    fn bundle(&self) -> &Bundle {
        &self.0.get().0
    }
}

/// One pattern, or several.
#[derive(Default)]
struct Patterns(Vec<String>);

impl FromPyObject<'_, '_> for Patterns {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        match object.is_instance_of::<PyString>() {
            true => Ok(Self(vec![bulk::string(&object)?])),
            false => bulk::collect(object.try_iter()?.map(|text| bulk::string(&text?))).map(Self),
        }
    }
}

/// An index, or its text.
struct Slice(Vec<Index>);

impl FromPyObject<'_, '_> for Slice {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        if object.is_none() {
            let doubt = "None could mean no slice or a new axis; give ... for the one, or (None,) for the other";
            return Err(PyValueError::new_err(doubt));
        }
        match object.is_instance_of::<PyString>() {
            true => file::parse_index(object.extract()?).or_raise().map(Self),
            false => tensor::index_entries(&object).map(Self),
        }
    }
}

fn filter(only: Option<Patterns>, exclude: Option<Patterns>) -> PyResult<Filter> {
    if only.as_ref().is_some_and(|only| only.0.is_empty()) {
        return Err(PyValueError::new_err(
            "only is empty, so no tensor is chosen",
        ));
    }
    Ok(Filter::new(
        &only.unwrap_or_default().0,
        &exclude.unwrap_or_default().0,
    ))
}

/// A tensor's statistics. NaN and infinities are counted, and are left out of the other figures, which are
/// None if no element is finite. A complex number counts as its magnitude.
#[pyclass(module = "dlferry", frozen, get_all)]
struct Stats {
    elements: u64,
    zeros: u64,
    nan: u64,
    inf: u64,
    min: Option<Py<PyAny>>,
    max: Option<Py<PyAny>>,
    mean: Option<f64>,
    /// Of the population, as NumPy's is by default.
    std: Option<f64>,
    /// The lowest value of each bin of the histogram, and then `max`.
    edges: Py<PyTuple>,
    counts: Py<PyTuple>,
}

/// As in `dlferry.Stats(a=1, b=2)`.
fn repr(object: &Bound<'_, PyAny>, fields: &str) -> PyResult<String> {
    let field = |name| Ok(format!("{name}={}", object.getattr(name)?.repr()?));
    let fields = bulk::collect(fields.split(' ').map(field))?.join(", ");
    Ok(format!("dlferry.{}({fields})", object.get_type().name()?))
}

#[pymethods]
impl Stats {
    fn __repr__(this: &Bound<'_, Self>) -> PyResult<String> {
        repr(this, "elements min max mean std zeros nan inf")
    }
}

/// Summarises a tensor, or the tensor `name` of a file or a Bundle, in bounded memory.
///
/// A file's only tensor needs no name. The histogram has at most `bins` bins.
#[pyfunction(signature = (source, /, name = None, *, bins = 10))]
fn stats(py: Python<'_>, source: Input, name: Option<&str>, bins: usize) -> PyResult<Stats> {
    let bundle = source.bundle();
    let Some(name) = name.or_else(|| bundle.names().next().filter(|_| bundle.len() == 1)) else {
        return Err(PyValueError::new_err(format!(
            "the source holds {} tensors; name one",
            bundle.len()
        )));
    };
    let found = wait::without_gil(py, || file::stats(bundle, name, bins))?.or_raise()?;
    let spread = found.spread.as_ref();
    let number = |scalar: &Scalar| {
        bulk::number(py, *scalar)
            .transpose()
            .map(|it| it.map(Bound::unbind))
    };
    let edges = spread
        .iter()
        .flat_map(|spread| spread.edges.iter().chain([&spread.max]));
    Ok(Stats {
        elements: found.elements,
        zeros: found.zeros,
        nan: found.nan,
        inf: found.infinite,
        min: spread.map_or(Ok(None), |spread| number(&spread.min))?,
        max: spread.map_or(Ok(None), |spread| number(&spread.max))?,
        mean: spread.map(|spread| spread.mean),
        std: spread.map(|spread| spread.deviation),
        edges: bulk::tuple(py, edges.map(number))?.unbind(),
        counts: bulk::tuple(py, spread.iter().flat_map(|spread| &spread.counts).map(Ok))?.unbind(),
    })
}

/// One way in which two files differ, or one thing that a conversion left out.
#[pyclass(module = "dlferry", frozen, get_all)]
struct Finding {
    /// "tensor", "skipped", "tree", "metadata", or "unreadable" for what could not be compared.
    subject: &'static str,
    /// The name of the tensor or the entry, the key of the metadata, or the place in the tree.
    name: String,
    /// What was found, for people.
    text: String,
    /// How many of a tensor's elements differ.
    elements: u64,
    /// The largest difference among those, apart from NaNs.
    largest: f64,
}

#[pymethods]
impl Finding {
    fn __repr__(this: &Bound<'_, Self>) -> PyResult<String> {
        repr(this, "subject name text")
    }
}

fn findings(py: Python<'_>, found: Vec<file::Finding>) -> PyResult<Bound<'_, PyList>> {
    let finding = |file::Finding {
                       subject,
                       name,
                       text,
                       elements,
                       largest,
                       ..
                   }| {
        Ok(Finding {
            subject: subject.name(),
            name,
            text,
            elements,
            largest,
        })
    };
    bulk::list(py, found.into_iter().map(finding))
}

/// Each way in which two files, Bundles, trees or tensors differ. They match if the list is empty.
///
/// Elements match if `|a - b| <= atol + rtol * |b|`. NaN matches NaN, unless `nan_differs`. `only` and
/// `exclude` are names or shell patterns. `first=True` stops at the first difference.
#[pyfunction(signature = (
    a, b, /, *, atol = 0.0, rtol = 0.0, nan_differs = false, ignore_dtype = false, metadata = false,
    first = false, only = None, exclude = None
))]
#[allow(clippy::too_many_arguments, reason = "they are Python's keywords")]
fn diff(
    py: Python<'_>,
    a: Input,
    b: Input,
    atol: f64,
    rtol: f64,
    nan_differs: bool,
    ignore_dtype: bool,
    metadata: bool,
    first: bool,
    only: Option<Patterns>,
    exclude: Option<Patterns>,
) -> PyResult<Bound<'_, PyList>> {
    let mut options = DiffOptions::default();
    (options.atol, options.rtol, options.nan_differs) = (atol, rtol, nan_differs);
    (options.ignore_dtype, options.metadata, options.first) = (ignore_dtype, metadata, first);
    options.filter = filter(only, exclude)?;
    let found = wait::without_gil(py, || file::diff(a.bundle(), b.bundle(), &options))?;
    findings(py, found.or_raise()?)
}

/// Writes the tensors of a file or a Bundle, or of a list of them, as one file, in bounded memory.
///
/// The metadata and a tree go with them where the format allows. It warns of what it left out, and returns
/// that. `slice` is the part of each tensor to take, as `np.s_[:10, ::2]` or as text. `concat=True` joins the
/// inputs' tensors of one name along their first axis. `name` is for a single tensor, and `only` and `exclude`
/// are names or shell patterns. `strip_prefix` is taken off the names that have it.
/// The other options are those of `save`, and the format may also be "raw".
#[pyfunction(signature = (
    inputs, output, /, *, dtype = None, cast_all = false, only = None, exclude = None, slice = Slice(Vec::new()),
    concat = false, name = None, strip_prefix = None,
    format = None, metadata = None, compress = false, sync = true,
    overwrite = true, shard_bytes = None
))]
#[allow(clippy::too_many_arguments, reason = "they are Python's keywords")]
fn convert<'py>(
    inputs: &Bound<'py, PyAny>,
    output: AnyPath,
    dtype: Option<AnyDType>,
    cast_all: bool,
    only: Option<Patterns>,
    exclude: Option<Patterns>,
    slice: Slice,
    concat: bool,
    name: Option<String>,
    strip_prefix: Option<String>,
    format: Option<&str>,
    metadata: Option<&Bound<'_, PyMapping>>,
    compress: bool,
    sync: bool,
    overwrite: bool,
    shard_bytes: Option<ShardBytes>,
) -> PyResult<Bound<'py, PyList>> {
    let (py, mut options) = (inputs.py(), ConvertOptions::default());
    options.save = save::options(format, metadata, compress)?;
    (options.save.dtype, options.save.cast_all) = (dtype.map(|dtype| dtype.0), cast_all);
    (options.save.sync, options.save.overwrite) = (sync, overwrite);
    options.save.shard_bytes = shard_bytes.map(|size| size.0);
    (options.filter, options.name, options.concat) = (filter(only, exclude)?, name, concat);
    (options.slice, options.strip_prefix) = (slice.0, strip_prefix);
    let inputs: Vec<Input> =
        match inputs.is_instance_of::<PyList>() || inputs.is_instance_of::<PyTuple>() {
            true => bulk::collect(inputs.try_iter()?.map(|input| input?.extract()))?,
            false => vec![inputs.extract()?],
        };
    let bundles = bulk::collect(inputs.iter().map(|input| Ok(input.bundle())))?;
    let notes = wait::without_gil(py, || file::convert(&bundles, &output.0, &options))?
        .map_err(file_error)?;
    if let [first, rest @ ..] = &notes[..] {
        let more = if rest.is_empty() {
            String::new()
        } else {
            format!("; and {} more, which the result lists", rest.len())
        };
        let text = CString::new(format!("{}{more}", first.text))?;
        PyErr::warn(py, &py.get_type::<PyUserWarning>(), &text, 1)?;
    }
    findings(py, notes)
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Stats>()?;
    module.add_class::<Finding>()?;
    module.add_function(wrap_pyfunction!(stats, module)?)?;
    module.add_function(wrap_pyfunction!(diff, module)?)?;
    module.add_function(wrap_pyfunction!(convert, module)?)
}
