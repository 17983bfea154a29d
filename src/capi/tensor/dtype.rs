//! The names of dtypes.

use std::{
    ffi::{CStr, c_char},
    ptr,
};

use crate::{
    DType,
    capi::{args, desc::dlf_dtype, status::dlf_status},
};

/// Reads a dtype in NumPy's or PyTorch's spelling: "float32", "torch.half", "<f4".
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dlf_dtype_parse(name: *const c_char, out: *mut dlf_dtype) -> dlf_status {
    // SAFETY: the header's rules cover both pointers.
    unsafe {
        args::output_value(out, || {
            Ok(args::text(name, "name")?.parse::<DType>()?.to_raw())
        })
    }
}

/// The name of a dtype, such as "float32", or NULL if it has none.
#[unsafe(no_mangle)]
pub extern "C" fn dlf_dtype_name(dtype: dlf_dtype) -> *const c_char {
    DType::from_raw(dtype)
        .c_name()
        .map_or(ptr::null(), CStr::as_ptr)
}
