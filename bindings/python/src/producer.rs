//! How each type hands over its tensors, found once per type, and the calls that ask it to.

use std::{cell::RefCell, ffi::c_void, ptr};

use dlferry::{DLManagedTensorVersioned, Tensor};
use dlpark::ffi::{DLPackExchangeAPI, DLPackExchangeAPIHeader, DLPackVersion};
use pyo3::{
    exceptions::PyBufferError,
    ffi, intern,
    prelude::*,
    sync::PyOnceLock,
    types::{PyDict, PyTuple, PyType},
};

unsafe extern "C" {
    // Python 3.11 exports it too, but the stable ABI lists it, and PyO3 declares it, from 3.12.
    fn PyObject_VectorcallMethod(
        name: *mut ffi::PyObject,
        args: *const *mut ffi::PyObject,
        nargsf: usize,
        kwnames: *mut ffi::PyObject,
    ) -> *mut ffi::PyObject;
}

type Exchange = unsafe extern "C" fn(*mut c_void, *mut *mut DLManagedTensorVersioned) -> i32;

/// What is known of a type.
#[derive(Clone, Copy)]
pub struct Producer {
    /// The export function of DLPack's C exchange API, if it stands for the type's `__dlpack__`.
    exchange: Option<Exchange>,
    /// Whether it is a `torch.Tensor`, whose memory may not hold its values.
    pub is_torch: bool,
}

/// The types seen last. Each is kept alive, so that no other type can get its address.
struct Cache(RefCell<[Option<(Py<PyType>, Producer)>; 16]>);

// SAFETY: it is used under the GIL, and no Python code runs while it is borrowed.
unsafe impl Sync for Cache {}

static CACHE: Cache = Cache(RefCell::new([const { None }; 16]));

impl Producer {
    #[inline]
    pub fn of(object: &Bound<'_, PyAny>) -> PyResult<Self> {
        let class = object.get_type_ptr().cast();
        for (seen, producer) in CACHE.0.borrow().iter().map_while(Option::as_ref) {
            if seen.as_ptr() == class {
                return Ok(*producer);
            }
        }
        Self::learn(object.get_type())
    }

    #[cold]
    fn learn(class: Bound<'_, PyType>) -> PyResult<Self> {
        let (mut exchange, mut overridden, mut is_torch) = (None, false, false);
        for base in class.mro() {
            let own = base.getattr("__dict__")?;
            if !overridden && let Ok(api) = own.get_item("__dlpack_c_exchange_api__") {
                exchange = exchange_function(&api);
                overridden = true;
            }
            overridden |= own.contains("__dlpack__")?;
            is_torch |= base.cast::<PyType>()?.fully_qualified_name()? == "torch.Tensor";
        }
        // Other subclasses redefine any operation through `__torch_function__`.
        let name = class.fully_qualified_name()?;
        if is_torch && name != "torch.Tensor" && name != "torch.nn.parameter.Parameter" {
            exchange = None;
        }
        let producer = Self { exchange, is_torch };
        let evicted = {
            let mut cache = CACHE.0.borrow_mut();
            cache.rotate_right(1);
            cache[0].replace((class.unbind(), producer))
        };
        drop(evicted);
        Ok(producer)
    }

    /// The object's tensor through the C exchange API, if that works and it is on the CPU: the API
    /// does not order streams. On any failure, `__dlpack__` gives the better exception.
    #[inline]
    pub fn exchange(self, object: &Bound<'_, PyAny>) -> Option<Tensor> {
        let export = self.exchange?;
        let mut managed = ptr::null_mut();
        // SAFETY: the function belongs to the object's type, and gives a tensor that we then own.
        unsafe {
            if export(object.as_ptr().cast(), &mut managed) != 0 {
                ffi::PyErr_Clear();
                return None;
            }
            let tensor = Tensor::import(managed).ok()?;
            tensor.device().is_cpu().then_some(tensor)
        }
    }
}

/// Finds the table of our major version among those that a capsule offers.
fn exchange_function(api: &Bound<'_, PyAny>) -> Option<Exchange> {
    let name = c"dlpack_exchange_api".as_ptr();
    // SAFETY: a capsule of this name holds a chain of tables that last as long as the process.
    unsafe {
        if ffi::PyCapsule_IsValid(api.as_ptr(), name) == 0 {
            return None;
        }
        let mut header: *mut DLPackExchangeAPIHeader =
            ffi::PyCapsule_GetPointer(api.as_ptr(), name).cast();
        while header.as_ref()?.version.major != DLPackVersion::CURRENT.major {
            header = (*header).prev_api;
        }
        (*header.cast::<DLPackExchangeAPI>()).managed_tensor_from_py_object_no_sync
    }
}

/// Refuses a PyTorch tensor whose memory does not hold its values, or that autograd is tracking.
/// The exchange API checks none of this, and `__dlpack__` misses negation.
#[inline]
pub fn check_torch(object: &Bound<'_, PyAny>, tensor: &Tensor) -> PyResult<()> {
    let py = object.py();
    let (is_integer, is_complex) = match tensor.dtype().code() {
        0 | 1 | 6 => (true, false),
        code => (false, code == 5),
    };
    let problem = if !is_integer && object.getattr(intern!(py, "requires_grad"))?.is_truthy()? {
        "requires grad; pass tensor.detach()"
    } else if is_complex && object.call_method0(intern!(py, "is_conj"))?.is_truthy()? {
        "is conjugated lazily; pass tensor.resolve_conj()"
    } else if call0(object, intern!(py, "is_neg"))?.is_truthy()? {
        "is negated lazily; pass tensor.resolve_neg()"
    } else {
        return Ok(());
    };
    Err(PyBufferError::new_err(format!(
        "the PyTorch tensor {problem}"
    )))
}

/// Calls a method without making a bound method or a tuple.
#[inline]
fn call0<'py>(object: &Bound<'py, PyAny>, name: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
    // SAFETY: there is one argument, which is alive, and the result is a new reference.
    unsafe {
        let result = PyObject_VectorcallMethod(name.as_ptr(), &object.as_ptr(), 1, ptr::null_mut());
        Bound::from_owned_ptr_or_err(object.py(), result)
    }
}

/// The value and the name of the argument `max_version`.
#[inline]
fn max_version(py: Python<'_>) -> PyResult<&'static (Py<PyTuple>, Py<PyTuple>)> {
    static ARGUMENT: PyOnceLock<(Py<PyTuple>, Py<PyTuple>)> = PyOnceLock::new();
    ARGUMENT.get_or_try_init(py, || {
        let DLPackVersion { major, minor } = DLPackVersion::CURRENT;
        let value = PyTuple::new(py, [major, minor])?;
        let names = PyTuple::new(py, [intern!(py, "max_version")])?;
        Ok((value.unbind(), names.unbind()))
    })
}

/// `object.__dlpack__(max_version=..., stream=stream, copy=copy)`, less the arguments that are
/// `None`.
#[inline]
pub fn call_dlpack<'py>(
    object: &Bound<'py, PyAny>,
    stream: Option<i64>,
    copy: Option<bool>,
) -> PyResult<Bound<'py, PyAny>> {
    let py = object.py();
    let method = intern!(py, "__dlpack__");
    let (version, names) = max_version(py)?;
    if stream.is_none() && copy.is_none() {
        let args = [object.as_ptr(), version.as_ptr()];
        // SAFETY: one positional argument and one named are alive; the result is a new reference.
        return unsafe {
            let result =
                PyObject_VectorcallMethod(method.as_ptr(), args.as_ptr(), 1, names.as_ptr());
            Bound::from_owned_ptr_or_err(py, result)
        };
    }
    let keywords = stream_keyword(py, stream)?;
    keywords.set_item(intern!(py, "max_version"), version)?;
    if copy.is_some() {
        keywords.set_item(intern!(py, "copy"), copy)?;
    }
    object.call_method(method, (), Some(&keywords))
}

/// `__dlpack__` as it was before DLPack 1.
pub fn call_legacy_dlpack<'py>(
    object: &Bound<'py, PyAny>,
    stream: Option<i64>,
) -> PyResult<Bound<'py, PyAny>> {
    let py = object.py();
    let keywords = stream_keyword(py, stream)?;
    object.call_method(intern!(py, "__dlpack__"), (), Some(&keywords))
}

fn stream_keyword(py: Python<'_>, stream: Option<i64>) -> PyResult<Bound<'_, PyDict>> {
    let keywords = PyDict::new(py);
    if stream.is_some() {
        keywords.set_item(intern!(py, "stream"), stream)?;
    }
    Ok(keywords)
}
