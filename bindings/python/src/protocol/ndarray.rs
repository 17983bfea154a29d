//! NumPy arrays, read from their C struct, which takes half the time of `__dlpack__`.
//!
//! The fields here are those that NumPy's headers inline into every extension, and are the same in
//! NumPy 1 and 2. Any other version, subclass, type or layout goes through `__dlpack__`.

use std::{
    ffi::{c_int, c_void},
    slice,
};

use arrayvec::ArrayVec;
use dlferry::{DType, Desc, Flags, MAX_RANK, Origin, Tensor};
use pyo3::{ffi, prelude::*, types::PyType};

use crate::gil::Reference;

/// The start of `PyArrayObject_fields`.
#[repr(C)]
struct Array {
    head: ffi::PyObject,
    data: *mut c_void,
    ndim: c_int,
    shape: *const i64,
    strides: *const i64,
    base: *mut ffi::PyObject,
    descr: *const Descr,
    flags: c_int,
}

/// The start of `PyArray_Descr`.
#[repr(C)]
struct Descr {
    head: ffi::PyObject,
    scalar_type: *mut ffi::PyObject,
    kind: u8,
    letter: u8,
    byte_order: u8,
    flags: u8,
    number: c_int,
}

const WRITEABLE: c_int = 0x400;

/// The type of an `NPY_TYPES` value.
#[inline]
fn dtype_of(number: c_int) -> Option<DType> {
    const LONG_BITS: u8 = std::ffi::c_long::BITS as u8;
    Some(match number {
        0 => DType::BOOL,
        1 => DType::INT8,
        2 => DType::UINT8,
        3 => DType::INT16,
        4 => DType::UINT16,
        5 => DType::INT32,
        6 => DType::UINT32,
        7 => DType::new(DType::INT8.code(), LONG_BITS, 1),
        8 => DType::new(DType::UINT8.code(), LONG_BITS, 1),
        9 => DType::INT64,
        10 => DType::UINT64,
        11 => DType::FLOAT32,
        12 => DType::FLOAT64,
        14 => DType::COMPLEX64,
        15 => DType::COMPLEX128,
        23 => DType::FLOAT16,
        _ => return None,
    })
}

/// Whether `class` is `numpy.ndarray` itself, in a version whose struct is known.
pub fn is_known(class: &Bound<'_, PyType>) -> PyResult<bool> {
    if class.fully_qualified_name()? != "numpy.ndarray" {
        return Ok(false);
    }
    let numpy = class.py().import("numpy")?;
    let version: String = numpy.getattr("__version__")?.extract()?;
    Ok(class.is(numpy.getattr("ndarray")?) && matches!(version.split('.').next(), Some("1" | "2")))
}

/// A view of an array of a plain type.
///
/// # Safety
/// The object's type [`is_known`].
#[inline]
pub unsafe fn import(object: &Bound<'_, PyAny>) -> Option<Tensor> {
    // SAFETY: the object is an array, and no Python code runs to change it while it is read.
    let (array, descr) = unsafe {
        let array = &*object.as_ptr().cast::<Array>();
        (array, &*array.descr)
    };
    let dtype = dtype_of(descr.number).filter(|_| descr.byte_order != b'>')?;
    let (shape, byte_strides) = match array.ndim as usize {
        0 => (&[][..], &[][..]),
        // SAFETY: an array with axes has an extent and a stride for each.
        ndim => unsafe {
            (
                slice::from_raw_parts(array.shape, ndim),
                slice::from_raw_parts(array.strides, ndim),
            )
        },
    };
    let shift = dtype.size().trailing_zeros();
    let mut strides = ArrayVec::<i64, MAX_RANK>::new();
    for &stride in byte_strides {
        if stride.trailing_zeros() < shift {
            return None;
        }
        strides.try_push(stride >> shift).ok()?;
    }
    let mut desc = Desc::new(array.data, dtype, shape);
    desc.strides = Some(&strides);
    if array.flags & WRITEABLE == 0 {
        desc.flags = Flags::READ_ONLY;
    }
    let owner = Reference::new(object.clone());
    // SAFETY: the array keeps its memory alive, and NumPy does not resize one that is referenced.
    unsafe { Tensor::adopt(&desc, None, Origin::Imported, owner) }.ok()
}
