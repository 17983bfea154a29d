//! Strings on their way to C.

use std::ffi::CString;

/// A C string with all of `text`: a NUL in it is spelt out.
pub(super) fn to_c(text: &str) -> CString {
    CString::new(text.replace('\0', "\\0")).unwrap_or_default()
}

/// One of a list; NULL past its end.
#[cfg(feature = "remote")]
pub(super) fn text_at(texts: &[CString], index: usize) -> *const std::ffi::c_char {
    (texts.get(index)).map_or(std::ptr::null(), |text| text.as_ptr())
}
