//! Safetensors files, and a checkpoint's index beside sound shards.

#![no_main]

use std::{fs, path::PathBuf, sync::LazyLock};

use dlferry::file::{Mode, Reader};
use dlferry_fuzz::{
    allow,
    files::{check, check_bytes, seed_samples},
    samples, scratch, seed,
};
use serde_json::value::RawValue;

static INDEX: LazyLock<PathBuf> = LazyLock::new(|| {
    let folder = scratch();
    for (name, content) in samples("files/checkpoint") {
        fs::write(folder.join(name), content).unwrap();
    }
    folder.join("model.safetensors.index.json")
});

libfuzzer_sys::fuzz_target!(init: seeds(), |input: &[u8]| run(input));

fn seeds() {
    seed_samples("files", ".safetensors");
    seed_samples("files/checkpoint", ".json");
    let index = r#"{"metadata":{"a":1},"weight_map":{"x":"model-00001-of-00003.safetensors"}}"#;
    let wide = [0xfeff].into_iter().chain(index.encode_utf16());
    seed("utf16", wide.flat_map(u16::to_le_bytes).collect::<Vec<_>>());
}

fn run(input: &[u8]) {
    if input.get(7) == Some(&0) && input[0] != 0xff {
        check_bytes(input);
        with_length(&input[8..]).inspect(|file| check_bytes(file));
    } else {
        fs::write(&*INDEX, input).unwrap();
        allow(Reader::open(&*INDEX, Mode::Read)).inspect(check);
    }
}

/// A file whose header ends where its JSON does, so that the JSON can change in length.
fn with_length(rest: &[u8]) -> Option<Vec<u8>> {
    let mut values = serde_json::Deserializer::from_slice(rest).into_iter::<&RawValue>();
    values.next()?.ok()?;
    let end = values.byte_offset();
    let len = end + rest[end..].iter().take_while(|&&byte| byte == b' ').count();
    Some([&len.to_le_bytes(), rest].concat())
}
