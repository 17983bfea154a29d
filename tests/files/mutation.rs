//! Damaged copies of every sample neither panic nor hang, and give nothing from outside the file.
//!
//! `DLFERRY_MUTATIONS` sets how many are made of each sample.

use std::{env, fs, panic::catch_unwind};

use dlferry::{
    ErrorKind, Origin, Result, Tensor,
    file::{self, Graph, Mode, Reader},
};
use fastrand::Rng;

use crate::{data, listing, options, samples::expected, tensor_of};

fn mutate(content: &mut Vec<u8>, rng: &mut Rng) {
    const NUMBERS: [i64; 10] = [0, 1, 2, 3, 4, -1, 65, i32::MAX as i64, i64::MAX, i64::MIN];
    const WORDS: [&str; 10] = [
        "-1",
        "0",
        "9223372036854775807",
        "1e9",
        ",",
        "(",
        "[",
        "\"",
        "\n",
        "\\",
    ];
    for _ in 0..rng.usize(1..4) {
        let len = content.len();
        if len == 0 {
            return;
        }
        // The structure is mostly at the two ends.
        let at = match rng.u8(..4) {
            0 => rng.usize(..len.min(200)),
            1 => len - 1 - rng.usize(..len.min(200)),
            _ => rng.usize(..len),
        };
        let number = NUMBERS[rng.usize(..NUMBERS.len())].to_le_bytes();
        let (removed, added) = match rng.u8(..8) {
            0 => (1, vec![content[at] ^ 1 << rng.u8(..8)]),
            1 => (1, vec![rng.u8(..)]),
            2 => (4, number[..4].into()),
            3 => (8, number.into()),
            4 => (rng.usize(1..9), Vec::new()),
            5 => {
                let word = WORDS[rng.usize(..WORDS.len())];
                (word.len() * rng.usize(..2), word.into())
            }
            6 => (
                8,
                content[rng.usize(..len)..]
                    .iter()
                    .take(8)
                    .copied()
                    .collect(),
            ),
            _ => (1, vec![rng.u8(b'0'..=b'9')]),
        };
        content.splice(at..len.min(at + removed), added);
    }
}

/// A refusal is fine, unless it blames the library.
fn allow<T>(result: Result<T>) -> Option<T> {
    result
        .inspect_err(|error| assert_ne!(error.kind(), ErrorKind::Internal, "{error}"))
        .ok()
}

fn assert_inside(tensor: &Tensor, file: &Tensor) {
    if tensor.numel() == 0 || tensor.origin() == Origin::Allocated || tensor.dtype().bits() < 8 {
        return;
    }
    let size = tensor.dtype().size() as i128;
    let reaches = tensor.shape().iter().zip(tensor.strides());
    let reaches =
        reaches.map(|(&extent, &stride)| i128::from(extent - 1) * i128::from(stride) * size);
    let first = tensor.data().addr() as i128 - file.data().addr() as i128;
    assert!(first + reaches.clone().filter(|&reach| reach < 0).sum::<i128>() >= 0);
    assert!(first + reaches.filter(|&reach| reach > 0).sum::<i128>() + size <= file.numel().into());
}

fn exercise(content: &[u8]) -> bool {
    let file = tensor_of(content);
    if let Some(graph) = allow(Graph::open_bytes(&file, Mode::Read))
        && let Some(saved) = allow(graph.save_bytes(&options(|_| {})))
    {
        let again = Graph::open_bytes(&saved, Mode::Read).unwrap();
        assert_eq!(again.nodes().len(), graph.nodes().len());
    }
    let Some(reader) = allow(Reader::open_bytes(&file, Mode::Read.unaligned())) else {
        return false;
    };
    let metadata: &serde_json::value::RawValue = serde_json::from_str(reader.metadata()).unwrap();
    assert!(metadata.get().starts_with('{'));
    for name in reader.names() {
        allow(reader.get(name)).inspect(|tensor| assert_inside(tensor, &file));
        let pieces = allow(reader.pieces(name, 50)).into_iter().flatten();
        pieces.take(3).for_each(|piece| drop(allow(piece)));
    }
    allow(reader.read_all(None));
    true
}

fn rounds() -> u64 {
    env::var("DLFERRY_MUTATIONS").map_or(200, |text| text.parse().unwrap())
}

fn mutations(sample: &str, mut check: impl FnMut(&[u8]) -> bool) -> usize {
    let original = fs::read(data(sample)).unwrap();
    let opened = (0..rounds()).filter(|&seed| {
        let mut content = original.clone();
        mutate(
            &mut content,
            &mut Rng::with_seed(seed << 20 | original.len() as u64),
        );
        catch_unwind(std::panic::AssertUnwindSafe(|| check(&content)))
            .unwrap_or_else(|_| panic!("{sample}, seed {seed}"))
    });
    opened.count()
}

#[test]
fn damaged_files_are_read_or_refused() {
    for folder in ["files", "t7"] {
        let names = expected(folder)
            .into_iter()
            .map(|(name, _)| format!("{folder}/{name}"));
        let small = names.filter(|name| data(name).metadata().unwrap().len() < 6000);
        let opened: usize = small.map(|name| mutations(&name, exercise)).sum();
        assert!(
            opened as u64 > rounds(),
            "the damage is too heavy to get past the headers"
        );
    }
}

#[test]
fn damaged_checkpoints_are_read_or_refused() {
    for name in ["legacy.pt", "training.pt", "tiny.gguf"] {
        assert!(mutations(&format!("checkpoints/{name}"), exercise) > 0);
    }
}

#[test]
fn damaged_classes_with_forms_of_their_own_are_read_or_refused() {
    for name in ["t7/multi_gpu.t7", "t7/tds.t7", "t7/tds_ascii.t7"] {
        assert!(mutations(name, exercise) > 0, "{name}");
    }
}

#[test]
fn damaged_bzip2_and_lzma_are_read_or_refused() {
    assert!(mutations("files/recompressed.npz", exercise) > 0);
}

#[test]
fn a_damaged_index_is_read_or_refused() {
    let folder = tempfile::tempdir().unwrap();
    for name in listing(data("files/checkpoint"))
        .iter()
        .filter(|name| !name.ends_with("json"))
    {
        fs::copy(
            data("files/checkpoint").join(name),
            folder.path().join(name),
        )
        .unwrap();
    }
    let index = folder.path().join("model.safetensors.index.json");
    let opened = mutations("files/checkpoint/model.safetensors.index.json", |content| {
        fs::write(&index, content).unwrap();
        let bundle = allow(file::open(&index, Mode::Read));
        bundle
            .inspect(|bundle| {
                bundle
                    .names()
                    .for_each(|name| drop(allow(bundle.get(name))))
            })
            .is_some()
    });
    assert!(opened > 0);
}
