//! Raw entry points for the two calls that every exchange makes: `from_dlpack` and `__dlpack__`.
//!
//! Each serves its usual arguments itself, and passes any others to the PyO3 function that it
//! replaces, which owns the signature, the documentation and the errors.

use std::{ffi::CString, ptr};

use pyo3::{
    ffi::{self, PyObject},
    prelude::*,
    sync::PyOnceLock,
    types::{PyBool, PyString, PyTuple},
};

use super::class::{Object, PyTensor, wrap};
use crate::{
    gil,
    protocol::{
        exchange,
        export::{self, Request},
        import,
        vectorcall::PyObject_Vectorcall,
    },
};

/// The functions replaced, and the keywords of `__dlpack__` as callers intern them.
struct General {
    from_dlpack: Py<PyAny>,
    dlpack: Py<PyAny>,
    keywords: [Py<PyString>; 4],
}

static GENERAL: PyOnceLock<General> = PyOnceLock::new();

/// Runs `body` for a caller in C.
///
/// # Safety
/// This thread holds the GIL.
#[inline(always)]
unsafe fn enter(body: impl for<'py> FnOnce(Python<'py>, &General) -> Object<'py>) -> *mut PyObject {
    let run = |py: Python<'_>| {
        let general = GENERAL
            .get(py)
            .expect("it is set before these are installed");
        body(py, general).map(Bound::into_ptr)
    };
    // SAFETY: the caller holds the GIL.
    unsafe { gil::enter(run) }.unwrap_or(ptr::null_mut())
}

unsafe extern "C" fn from_dlpack(
    _module: *mut PyObject,
    args: *const *mut PyObject,
    nargs: isize,
    kwnames: *mut PyObject,
) -> *mut PyObject {
    // SAFETY: Python calls this with the GIL, and with `nargs` live arguments.
    unsafe {
        enter(|py, general| {
            if nargs == 1 && kwnames.is_null() {
                let source = Borrowed::from_ptr(py, *args);
                if !source.is_exact_instance_of::<PyTensor>() {
                    let tensor = import::foreign(&source, None, None)?;
                    return wrap(py, tensor).map(Bound::into_any);
                }
            }
            let function = general.from_dlpack.as_ptr();
            let result = PyObject_Vectorcall(function, args, nargs as usize, kwnames);
            Bound::from_owned_ptr_or_err(py, result)
        })
    }
}

/// Reads the keywords of `__dlpack__`, if they are usual ones.
#[inline(always)]
fn usual_request<'a, 'py: 'a>(
    general: &General,
    keywords: impl Iterator<Item = (Borrowed<'a, 'py, PyAny>, Borrowed<'a, 'py, PyAny>)>,
) -> Option<Request> {
    let [_, copy, _, max_version] = &general.keywords;
    let mut request = Request::default();
    for (name, value) in keywords {
        if value.is_none() {
            general.keywords.iter().find(|known| name.is(*known))?;
        } else if name.is(max_version) {
            let version = value
                .cast_exact::<PyTuple>()
                .ok()
                .filter(|v| v.len() == 2)?;
            let major = version.get_borrowed_item(0).ok()?;
            request.versioned = major.extract::<i64>().ok()? >= 1;
        } else if name.is(copy) {
            request.copy = Some(value.cast_exact::<PyBool>().ok()?.is_true());
        } else {
            return None;
        }
    }
    Some(request)
}

unsafe extern "C" fn dlpack(
    this: *mut PyObject,
    args: *const *mut PyObject,
    nargs: isize,
    kwnames: *mut PyObject,
) -> *mut PyObject {
    // SAFETY: Python calls this with the GIL, after checking that `this` is a tensor. `args` holds
    // `nargs` live arguments, and then one for each name in the tuple `kwnames`.
    unsafe {
        enter(|py, general| {
            let this = Borrowed::from_ptr(py, this).cast_unchecked::<PyTensor>();
            let count = match kwnames.is_null() {
                true => 0,
                false => ffi::Py_SIZE(kwnames),
            };
            let keywords = (0..count).map(|i| {
                let name = Borrowed::from_ptr(py, ffi::PyTuple_GetItem(kwnames, i));
                (name, Borrowed::from_ptr(py, *args.offset(i)))
            });
            if nargs == 0
                && let Some(request) = usual_request(general, keywords)
            {
                return export::dlpack(py, &this.get().tensor, &request);
            }
            let mut all = vec![this.as_ptr()];
            all.extend((0..nargs + count).map(|i| *args.offset(i)));
            let function = general.dlpack.as_ptr();
            let result = PyObject_Vectorcall(function, all.as_ptr(), nargs as usize + 1, kwnames);
            Bound::from_owned_ptr_or_err(py, result)
        })
    }
}

/// A definition of `entry` with the name and the documentation of `general`. Python needs it for
/// as long as the process lives.
fn definition(
    general: &Bound<'_, PyAny>,
    entry: ffi::PyCFunctionFastWithKeywords,
) -> PyResult<*mut ffi::PyMethodDef> {
    let name = general.getattr("__name__")?;
    let signature = general.getattr("__text_signature__")?;
    let doc = format!("{name}{signature}\n--\n\n{}", general.getattr("__doc__")?);
    Ok(Box::into_raw(Box::new(ffi::PyMethodDef {
        ml_name: CString::new(name.to_string())?.into_raw(),
        ml_meth: ffi::PyMethodDefPointer {
            PyCFunctionFastWithKeywords: entry,
        },
        ml_flags: ffi::METH_FASTCALL | ffi::METH_KEYWORDS,
        ml_doc: CString::new(doc)?.into_raw(),
    })))
}

/// Replaces the module's `from_dlpack`, and `Tensor.__dlpack__`, and offers the C exchange API.
pub fn install(module: &Bound<'_, PyModule>) -> PyResult<()> {
    let py = module.py();
    let class = py.get_type::<PyTensor>();
    let keyword = |name| PyString::intern(py, name).unbind();
    let general = GENERAL.get_or_try_init(py, || {
        PyResult::Ok(General {
            from_dlpack: module.getattr("from_dlpack")?.unbind(),
            dlpack: class.getattr("__dlpack__")?.unbind(),
            keywords: ["dl_device", "copy", "stream", "max_version"].map(keyword),
        })
    })?;
    let function = definition(general.from_dlpack.bind(py), from_dlpack)?;
    let method = definition(general.dlpack.bind(py), dlpack)?;
    let name = module.name()?;
    // SAFETY: the definitions are never freed, and each call gives a new reference or an error.
    let (function, method) = unsafe {
        let function = ffi::PyCFunction_NewEx(function, module.as_ptr(), name.as_ptr());
        let function = Bound::from_owned_ptr_or_err(py, function)?;
        let method = ffi::PyDescr_NewMethod(class.as_type_ptr(), method);
        (function, Bound::from_owned_ptr_or_err(py, method)?)
    };
    module.setattr("from_dlpack", function)?;
    class.setattr(
        "__dlpack_c_exchange_api__",
        exchange::table::<PyTensor>(py)?,
    )?;
    class.setattr("__dlpack__", method)
}
