//! Statuses, objects and values of ONNX Runtime's C interface.

use std::{
    ffi::{CStr, c_void},
    ptr,
};

use ort_sys::{OrtApi, OrtLoggingLevel, OrtStatusPtr, OrtValue};

use super::permit::Permit;
use crate::{
    DType,
    error::{Error, ErrorKind, Result, bail, error},
    plan::onnx::schema,
};

/// Failures come back as statuses, so they need not be printed too.
pub const QUIET: i32 = OrtLoggingLevel::ORT_LOGGING_LEVEL_FATAL as i32;

/// Calls a function of the interface, whose failure is an error of the given kind.
macro_rules! ort {
    ($api:expr, $kind:ident, $function:ident($($argument:expr),*)) => {
        super::api::check($api, ($api.$function)($($argument),*), crate::ErrorKind::$kind)
    };
}
pub(super) use ort;

/// Turns a status into a result, and frees it.
///
/// # Safety
/// The status has just come from `api`.
pub unsafe fn check(api: &OrtApi, status: OrtStatusPtr, kind: ErrorKind) -> Result<()> {
    if status.0.is_null() {
        return Ok(());
    }
    // SAFETY: the status is live, and its message is copied before it is freed.
    unsafe {
        let text = CStr::from_ptr((api.GetErrorMessage)(status.0)).to_string_lossy();
        // It quotes names from the model, which may hold anything.
        let message = format!(
            "ONNX Runtime: {}",
            text.trim().replace(char::is_control, " ")
        );
        (api.ReleaseStatus)(status.0);
        Err(Error::new(kind, message))
    }
}

/// An object of ONNX Runtime's, or NULL.
pub struct Owned<T> {
    pub raw: *mut T,
    pub release: unsafe extern "system" fn(*mut T),
}

// SAFETY: none of these objects belongs to a thread.
unsafe impl<T> Send for Owned<T> {}
// SAFETY: only sessions and run options are shared, for the calls that are made for it.
unsafe impl<T> Sync for Owned<T> {}

impl<T> Owned<T> {
    pub fn null(release: unsafe extern "system" fn(*mut T)) -> Self {
        Self {
            raw: ptr::null_mut(),
            release,
        }
    }
}

impl<T> Drop for Owned<T> {
    fn drop(&mut self) {
        if !self.raw.is_null()
            && let Ok(_permit) = Permit::get()
        {
            // SAFETY: we own the object, and this is the function that frees its type.
            unsafe { (self.release)(self.raw) };
        }
    }
}

/// The compact elements of a value. `data` is NULL if there are none.
pub struct RawTensor {
    pub dtype: DType,
    pub shape: Vec<i64>,
    pub data: *mut c_void,
}

impl RawTensor {
    /// # Safety
    /// `value` is NULL or a live value of `api`'s.
    pub unsafe fn of(api: &OrtApi, value: *mut OrtValue) -> Result<Self> {
        let mut info = Owned::null(api.ReleaseTensorTypeAndShapeInfo);
        let (mut is_tensor, mut code, mut rank, mut data) = (0, 0i32, 0, ptr::null_mut());
        // SAFETY: the value is live and is found to be a tensor, and each output has its room.
        unsafe {
            if !value.is_null() {
                ort!(api, Unsupported, IsTensor(value, &raw mut is_tensor))?;
            }
            if is_tensor == 0 {
                bail!(Unsupported, "an output of the plan is not a tensor");
            }
            let (place, code_place) = (&raw mut info.raw, (&raw mut code).cast());
            ort!(api, Unsupported, GetTensorTypeAndShape(value, place))?;
            ort!(api, Internal, GetTensorElementType(info.raw, code_place))?;
            let dtype = schema::dtype_of(code).ok_or_else(|| {
                error!(
                    Unsupported,
                    "an output has ONNX element type {code}, which a plan cannot give"
                )
            })?;
            ort!(api, Internal, GetDimensionsCount(info.raw, &raw mut rank))?;
            let mut shape = vec![0; rank];
            let extents = shape.as_mut_ptr();
            ort!(api, Internal, GetDimensions(info.raw, extents, rank))?;
            if !shape.contains(&0) {
                ort!(api, Internal, GetTensorMutableData(value, &raw mut data))?;
            }
            Ok(Self { dtype, shape, data })
        }
    }
}
