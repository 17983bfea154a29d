//! PyTorch's files in both forms. An input that is neither is taken for the pickle inside the older one.

#![no_main]

use dlferry_fuzz::{
    files::{check_bytes, seed_samples},
    samples, seed,
};

const START: &[u8] = b"\x80\x02\x8a\x0al\xfc\x9cF\xf9 j\xa8P\x19.\x80\x02M\xe9\x03.N.";

libfuzzer_sys::fuzz_target!(init: seeds(), |input: &[u8]| {
    match input.starts_with(b"PK") || input.starts_with(&START[..6]) {
        true => check_bytes(input),
        false => check_bytes(&[START, input, b"]."].concat()),
    }
});

fn seeds() {
    seed_samples("checkpoints", ".pt");
    for (name, content) in samples("checkpoints") {
        // An archive's pickle is its first file, and the machine stops at its end.
        if let Some(start) = content.windows(3).position(|bytes| bytes == b"\x80\x02}") {
            seed(&format!("pickle-{name}"), &content[start..]);
        }
    }
    let pickles: [&[u8]; 4] = [
        b"]q\x00h\x00a.",
        b"N\x85q\x00h\x00\x86q\x00h\x00\x86q\x00h\x00\x86.",
        b"\x80\x04\x8c\x01m\x8c\x01C\x93)\x81}(\x8c\x01a\x8f(K\x01\x90\x8c\x01bC\x02xyub.",
        b"(cposix\nsystem\nL12L\nI01\nG?\xf0\0\0\0\0\0\0\x8a\x09123456789o.",
    ];
    for (at, pickle) in pickles.iter().enumerate() {
        seed(&at.to_string(), pickle);
    }
}
