//! .npy files, and telling formats apart.

#![no_main]

use dlferry_fuzz::files::{check_bytes, seed_samples};

libfuzzer_sys::fuzz_target!(init: seed_samples("files", ".npy"), |input: &[u8]| {
    check_bytes(input);
    check_bytes(&with_length(input));
});

/// The input with a header that ends at its first newline, so that the dict can change in length.
fn with_length(input: &[u8]) -> Vec<u8> {
    let rest = input.get(10..).unwrap_or_default();
    let len = rest.iter().take_while(|&&byte| byte != b'\n').count() as u16;
    [
        &b"\x93NUMPY\x01\0"[..],
        &len.wrapping_add(1).to_le_bytes(),
        rest,
    ]
    .concat()
}
