//! Every sample file gives what its folder's expected.json says, however it is read.

use std::fs;

use dlferry::{
    Error, Tensor,
    file::{self, Entry, Format, Mode, Reader, SaveOptions},
};
use serde_json::{Map, Value, json};
use sha2::{Digest, Sha256};

use crate::{bytes, data};

pub fn expected(folder: &str) -> Map<String, Value> {
    serde_json::from_slice(&fs::read(data(folder).join("expected.json")).unwrap()).unwrap()
}

fn sha256(bytes: &[u8]) -> String {
    Sha256::digest(bytes)
        .iter()
        .map(|byte| format!("{byte:02x}"))
        .collect()
}

/// The cause must be in the message itself, and not only in the file's name.
fn assert_refused(error: &Error, expected: &Value, file: &str) {
    let message = error.message().replace(file, "").to_lowercase();
    assert!(
        message.contains(expected["refuse"].as_str().unwrap()),
        "{file}: {error}"
    );
}

fn check_members(reader: &Reader, members: &Value, file: &str) {
    let members = members.as_object().unwrap();
    let mut names: Vec<_> = reader.names().collect();
    names.sort_unstable();
    assert_eq!(names, members.keys().collect::<Vec<_>>(), "{file}");
    for (name, expected) in members {
        if expected.get("refuse").is_some() {
            assert_refused(&reader.get(name).unwrap_err(), expected, file);
            assert_refused(&reader.describe(name).unwrap_err(), expected, file);
            continue;
        }
        let (tensor, info) = (reader.get(name).unwrap(), reader.describe(name).unwrap());
        let mut found = json!({
            "dtype": tensor.dtype().to_string(),
            "shape": tensor.shape(),
            "sha256": sha256(&bytes(&tensor)),
        });
        if expected.get("strides").is_some() {
            found["strides"] = json!(tensor.strides());
        }
        assert_eq!(&found, expected, "{file}: {name}");
        assert_eq!((info.dtype, &*info.shape), (tensor.dtype(), tensor.shape()));
        assert_eq!(info.strides, tensor.strides());
        let read = reader.read(name, None).unwrap();
        assert_eq!(sha256(&bytes(&read)), expected["sha256"], "{file}: {name}");
        for len in [7, 1000] {
            let pieces = reader.pieces(name, len).unwrap();
            let joined: Vec<u8> = pieces.flat_map(|piece| bytes(&piece.unwrap())).collect();
            assert_eq!(sha256(&joined), expected["sha256"], "{file}: {name}");
        }
    }
}

/// The file opened in each way that there is.
fn readers(file: &str) -> Vec<Result<Reader, Error>> {
    let modes = [Mode::Read.into(), Mode::Private.into(), Mode::Read.copy()];
    let mut readers = Vec::from(modes.map(|mode| Reader::open(data(file), mode)));
    if !file.ends_with(".json") {
        let content = [&[0][..], &fs::read(data(file)).unwrap()].concat();
        let len = content.len() as i64;
        let content = Tensor::from_vec(content, &[len]).unwrap();
        let unaligned = content.slice(0, 1, len, 1).unwrap();
        readers.push(Reader::open_bytes(&unaligned, Mode::Read));
    }
    readers
}

#[test]
fn numpy_and_safetensors_samples_match() {
    for (name, expected) in expected("files") {
        for reader in readers(&format!("files/{name}")) {
            match expected.get("refuse") {
                Some(_) => assert_refused(&reader.unwrap_err(), &expected, &name),
                None => check_members(&reader.unwrap(), &expected, &name),
            }
        }
    }
}

fn check_sharing(reader: &Reader, expected: &Value, file: &str) {
    let listed = |a: &str, b: &str| {
        let pairs = ["shared_storage", "same_object"].map(|key| expected[key].as_array().unwrap());
        (pairs.into_iter().flatten()).any(|pair| *pair == json!([a, b]) || *pair == json!([b, a]))
    };
    for a in reader.names() {
        for b in reader.names().filter(|&b| b != a) {
            let (first, second) = (reader.get(a).unwrap(), reader.get(b).unwrap());
            let shared = first.numel() != 0 && first.same_storage(&second);
            assert_eq!(shared, listed(a, b), "{file}: {a} and {b}");
        }
    }
}

fn check_t7(reader: &Reader, expected: &Value, file: &str) {
    assert_eq!(reader.format(), Format::T7);
    check_members(reader, &expected["tensors"], file);
    check_sharing(reader, expected, file);
    let mut scalars: Map<String, Value> = serde_json::from_str(reader.metadata()).unwrap();
    scalars.retain(|path, _| !path.ends_with("__class__"));
    assert_eq!(Value::Object(scalars), expected["scalars"], "{file}");
}

#[test]
fn torch7_samples_match() {
    for (name, expected) in expected("t7") {
        for reader in readers(&format!("t7/{name}")) {
            match expected.get("refuse") {
                Some(_) => assert_refused(&reader.unwrap_err(), &expected, &name),
                None => check_t7(&reader.unwrap(), &expected, &name),
            }
        }
    }
}

#[test]
fn torch7_samples_survive_a_trip_through_a_graph() {
    for (name, mut expected) in expected("t7") {
        let Ok(graph) = file::Graph::open(data("t7").join(&name), Mode::Read) else {
            assert_eq!(name, "truncated.t7");
            continue;
        };
        let saved = graph.save_bytes(&SaveOptions::default()).unwrap();
        let reader = Reader::open_bytes(&saved, Mode::Read.no_copy()).unwrap();
        // A view that is alone on its storage is saved without the rest of it.
        for (path, tensor) in expected["tensors"].as_object_mut().unwrap() {
            if name == "narrowed.t7" || name == "checkpoint_ascii.t7" {
                tensor["strides"] = json!(reader.describe(path).unwrap().strides);
            }
        }
        check_t7(&reader, &expected, &name);
    }
}

#[test]
fn every_sample_converts_to_every_format_that_holds_its_dtype() {
    let names = ["files", "t7"].map(|folder| {
        expected(folder)
            .into_iter()
            .map(move |(name, _)| data(folder).join(name))
    });
    let mut converted = 0;
    for reader in names
        .into_iter()
        .flatten()
        .flat_map(|path| Reader::open(path, Mode::Read))
    {
        for name in reader.names().filter(|name| reader.describe(name).is_ok()) {
            for format in [Format::Npy, Format::Npz, Format::Safetensors, Format::T7] {
                let mut options = SaveOptions::default();
                options.format = Some(format);
                match file::save_bytes([Entry::member(&reader, name).unwrap()], &options) {
                    Err(error) => assert!(error.message().contains("cannot hold"), "{error}"),
                    Ok(saved) => {
                        let copy = file::open_bytes(&saved, Mode::Read.no_copy()).unwrap();
                        let tensor = copy.get(copy.names().next().unwrap()).unwrap();
                        assert_eq!(bytes(&tensor), bytes(&reader.get(name).unwrap()));
                        converted += 1;
                    }
                }
            }
        }
    }
    assert!(converted > 600, "{converted}");
}

#[test]
fn class_names_are_in_the_metadata() {
    let model = file::open(data("t7/model.t7"), Mode::Read).unwrap();
    let metadata: Value = serde_json::from_str(model.metadata()).unwrap();
    assert_eq!(metadata["__class__"], "nn.Sequential");
    assert_eq!(metadata["modules.1.__class__"], "nn.Linear");
}
