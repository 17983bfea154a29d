//! Strings and records on their way to C.

use std::ffi::CString;

/// A C string with all of `text`: a NUL in it is spelt out.
pub(super) fn to_c(text: &str) -> CString {
    CString::new(text.replace('\0', "\\0")).unwrap_or_default()
}

/// A string, or NULL for none.
#[cfg(feature = "remote")]
pub(super) fn or_null(text: Option<&CString>) -> *const std::ffi::c_char {
    text.map_or(std::ptr::null(), |text| text.as_ptr())
}

/// A record for C, and what owns the memory that it points to. C is given only the record's address.
///
/// cbindgen:ignore
#[repr(C)]
pub(super) struct Lent<T, Owner> {
    pub record: T,
    pub owner: Owner,
}

impl<T, Owner> Lent<T, Owner> {
    /// Gives the record away, until C frees it as a `Self`.
    pub fn into_raw(record: T, owner: Owner) -> *mut T {
        Box::into_raw(Box::new(Self { record, owner })).cast()
    }
}
