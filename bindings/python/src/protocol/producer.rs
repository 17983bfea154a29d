//! How each type hands over its tensors, found once per type, and the calls that ask it to.

use std::{cell::RefCell, ffi::CStr, ptr};

use dlferry::Tensor;
use dlpark::ffi::{DLPackExchangeAPI, DLPackExchangeAPIHeader, DLPackVersion};
use pyo3::{
    exceptions::PyTypeError,
    ffi, intern,
    prelude::*,
    sync::PyOnceLock,
    types::{PyDict, PyTuple, PyType},
};

use super::{ndarray, torch, vectorcall::PyObject_VectorcallMethod};
use crate::gil;

/// The name of the capsule that holds a type's C exchange API.
pub static EXCHANGE_API: &CStr = c"dlpack_exchange_api";

/// What is known of a type.
#[derive(Clone, Copy)]
pub struct Producer {
    /// DLPack's C exchange API, if it stands for the type's `__dlpack__`.
    exchange: Option<&'static DLPackExchangeAPI>,
    pub family: Family,
}

/// The libraries that need more than the protocol.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Family {
    /// Exactly `numpy.ndarray`, with a struct that we can read.
    NumPy,
    Torch,
    TensorFlow,
    /// A variable of TensorFlow, whose `read_value()` is a tensor.
    Variable,
    /// A variable of Keras, whose `value` is its backend's.
    Keras,
    /// `numpy.ma.MaskedArray`, whose exports leave out the mask.
    Masked,
    /// NumPy's datetime and timedelta scalars, whose buffers claim to be eight separate bytes.
    Time,
    Other,
}

/// The types seen last. Each is kept alive, so that no other type can get its address.
struct Cache(RefCell<[Option<Entry>; 16]>);

type Entry = (Py<PyType>, Producer);

// SAFETY: it is used under the GIL, and no Python code runs while it is borrowed.
#[cfg(not(Py_GIL_DISABLED))]
unsafe impl Sync for Cache {}

impl Cache {
    const fn new() -> Self {
        Self(RefCell::new([const { None }; 16]))
    }

    #[cfg(not(Py_GIL_DISABLED))]
    #[inline]
    fn with<T>(_py: Python<'_>, look: impl FnOnce(&Self) -> Option<T>) -> Option<T> {
        static CACHE: Cache = Cache::new();
        look(&CACHE)
    }

    /// Each thread has its own, until it exits. A lock would make all imports take turns.
    #[cfg(Py_GIL_DISABLED)]
    #[inline]
    fn with<T>(_py: Python<'_>, look: impl FnOnce(&Self) -> Option<T>) -> Option<T> {
        thread_local!(static CACHE: Cache = const { Cache::new() });
        CACHE.try_with(look).ok()?
    }
}

impl Producer {
    #[inline]
    pub fn of(object: &Bound<'_, PyAny>) -> PyResult<Self> {
        let class = object.get_type_ptr().cast();
        let known = Cache::with(object.py(), |cache| {
            let seen = cache.0.borrow();
            let mut entries = seen.iter().map_while(Option::as_ref);
            Some(entries.find(|entry| entry.0.as_ptr() == class)?.1)
        });
        match known {
            Some(producer) => Ok(producer),
            None => gil::counted(object.py(), || Self::learn(object.get_type())),
        }
    }

    #[cold]
    fn learn(class: Bound<'_, PyType>) -> PyResult<Self> {
        let (mut exchange, mut overridden) = (None, false);
        let mut family = match ndarray::is_known(&class)? {
            true => Family::NumPy,
            false => Family::Other,
        };
        for base in class.mro() {
            let own = base.getattr("__dict__")?;
            if !overridden && let Ok(api) = own.get_item("__dlpack_c_exchange_api__") {
                exchange = exchange_table(&api);
                overridden = true;
            }
            overridden |= own.contains("__dlpack__")?;
            let name = base.cast::<PyType>()?.fully_qualified_name()?;
            match &*name.to_string_lossy() {
                "torch.Tensor" => family = Family::Torch,
                "tensorflow.python.framework.ops.EagerTensor" => family = Family::TensorFlow,
                "tensorflow.python.ops.variables.Variable" => family = Family::Variable,
                "keras.src.backend.common.variables.Variable" => family = Family::Keras,
                "numpy.ma.MaskedArray" | "numpy.ma.core.MaskedArray" => family = Family::Masked,
                "numpy.datetime64" | "numpy.timedelta64" => family = Family::Time,
                _ => {}
            }
        }
        match &*class.fully_qualified_name()?.to_string_lossy() {
            "torch.Tensor" | "torch.nn.parameter.Parameter" => {}
            // Other subclasses redefine any operation through `__torch_function__`.
            _ if family == Family::Torch => exchange = None,
            _ => {}
        }
        let producer = Self { exchange, family };
        let evicted = Cache::with(class.py(), |cache| {
            let mut cache = cache.0.borrow_mut();
            cache.rotate_right(1);
            cache[0].replace((class.unbind(), producer))
        });
        // Freeing a class can run Python code, so the cache is let go first.
        drop(evicted);
        Ok(producer)
    }

    /// Whether the type has a C exchange API. In PyTorch's family, only its own types do.
    pub fn is_plain(self) -> bool {
        self.exchange.is_some()
    }

    /// The object's tensor without a call to `__dlpack__`, which gives the better exception on any
    /// failure. The C exchange API does not order streams, so it serves for the CPU alone.
    ///
    /// # Safety
    /// This is the producer [`of`](Self::of) the object.
    #[inline]
    pub unsafe fn shortcut(self, object: &Bound<'_, PyAny>) -> Option<Tensor> {
        if self.family == Family::NumPy {
            // SAFETY: `learn` checked the object's type.
            return unsafe { ndarray::import(object) };
        }
        let exchange = self.exchange?;
        if self.family == Family::Torch {
            // SAFETY: `learn` keeps the table only for PyTorch's own types.
            return unsafe { torch::import(object, exchange.dltensor_from_py_object_no_sync?) };
        }
        let export = exchange.managed_tensor_from_py_object_no_sync?;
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
fn exchange_table(api: &Bound<'_, PyAny>) -> Option<&'static DLPackExchangeAPI> {
    let name = EXCHANGE_API.as_ptr();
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
        header.cast::<DLPackExchangeAPI>().as_ref()
    }
}

/// The value of the argument `max_version`, and the names of that and of `stream`.
#[inline]
pub fn max_version(py: Python<'_>) -> PyResult<&'static (Py<PyTuple>, Py<PyTuple>)> {
    static ARGUMENT: PyOnceLock<(Py<PyTuple>, Py<PyTuple>)> = PyOnceLock::new();
    ARGUMENT.get_or_try_init(py, || {
        let DLPackVersion { major, minor } = DLPackVersion::CURRENT;
        let value = PyTuple::new(py, [major, minor])?;
        let names = PyTuple::new(py, [intern!(py, "max_version"), intern!(py, "stream")])?;
        Ok((value.unbind(), names.unbind()))
    })
}

/// `object.__dlpack__(max_version=..., stream=stream, copy=copy)`, less a `copy` that is `None`.
///
/// The stream is always named: PyTorch's default is not `None` but -1, which orders nothing.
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
        // SAFETY: one positional argument and two named are alive; the result is a new reference.
        return unsafe {
            let args = [object.as_ptr(), version.as_ptr(), ffi::Py_None()];
            let result =
                PyObject_VectorcallMethod(method.as_ptr(), args.as_ptr(), 1, names.as_ptr());
            Bound::from_owned_ptr_or_err(py, result)
        };
    }
    let keywords = PyDict::new(py);
    keywords.set_item(intern!(py, "stream"), stream)?;
    keywords.set_item(intern!(py, "max_version"), version)?;
    if copy.is_some() {
        keywords.set_item(intern!(py, "copy"), copy)?;
    }
    object.call_method(method, (), Some(&keywords))
}

/// An unknown keyword is a plain TypeError. A subclass is the producer's own refusal.
pub fn lacks_keyword(py: Python<'_>, error: &PyErr) -> bool {
    error.get_type(py).is(py.get_type::<PyTypeError>())
}
