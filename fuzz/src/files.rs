//! Checks that hold for a file of any format.

use dlferry::{
    DType, Tensor,
    file::{self, Format, Mode, Reader, SaveOptions},
};
use serde_json::value::RawValue;

use crate::{allow, elements, read, samples, seed, tensor_of};

/// Shared tables let a small file list very many members.
const MOST_MEMBERS: usize = 32;

/// Seeds the corpus with the samples in a folder whose names have an extension.
pub fn seed_samples(folder: &str, extension: &str) {
    for (name, content) in samples(folder) {
        if name.ends_with(extension) {
            seed(&name, content);
        }
    }
}

/// Options for saving in a format.
pub fn saving(format: Format) -> SaveOptions {
    let mut options = SaveOptions::default();
    options.format = Some(format);
    options
}

/// Opens a file's bytes, and checks what opened.
pub fn check_bytes(content: &[u8]) {
    let read = Mode::Read;
    let mode = [read.into(), read.unaligned(), read.copy(), read.verify()][content.len() % 4];
    if let Some(reader) = allow(Reader::open_bytes(&tensor_of(content), mode)) {
        check(&reader);
    }
}

/// Members are as described, the same whole, in pieces and read, and the same after a save.
pub fn check(reader: &Reader) {
    let metadata: &RawValue = serde_json::from_str(reader.metadata()).unwrap();
    assert!(metadata.get().starts_with('{'));
    let mut members = Vec::new();
    for name in reader.names().take(MOST_MEMBERS) {
        let Some(tensor) = allow(reader.get(name)) else {
            continue;
        };
        let info = reader.describe(name).unwrap();
        // A name that is not listed is followed through a .t7 file's tables.
        allow(reader.describe(&format!("a.{name}")));
        assert_eq!((info.dtype, &*info.shape), (tensor.dtype(), tensor.shape()));
        if let Some(expected) = read(&tensor) {
            // Pieces verify a checksum, which a view does not.
            match pieces(reader, name, tensor.numel() as usize / 3 + 1) {
                Some(found) => assert_eq!(found, expected, "pieces of {name:?}"),
                None => assert!(matches!(reader.format(), Format::Npz | Format::PyTorch)),
            }
            if let Some(read) = allow(reader.read(name, None)) {
                assert_eq!(elements(&read), expected, "a read of {name:?}");
            }
            members.push((name, tensor, expected));
        }
    }
    for index in 0..reader.skipped().len().min(MOST_MEMBERS) {
        if let Some(bytes) = allow(reader.skipped_bytes(index)) {
            assert_eq!((bytes.dtype(), bytes.ndim()), (DType::UINT8, 1));
            read(&bytes);
        }
    }
    if reader.is_tree() && reader.len() <= MOST_MEMBERS {
        allow(reader.unpack());
    }
    check_saved(reader.format(), &members);
}

fn pieces(reader: &Reader, name: &str, len: usize) -> Option<Vec<u8>> {
    let mut found = Vec::new();
    for piece in allow(reader.pieces(name, len))? {
        found.extend(elements(&allow(piece)?));
    }
    Some(found)
}

fn check_saved(format: Format, members: &[(&str, Tensor, Vec<u8>)]) {
    let entries = members.iter().map(|(name, tensor, _)| (*name, tensor));
    let Some(saved) = allow(file::save_bytes(entries, &saving(format))) else {
        return;
    };
    let again = file::open_bytes(&saved, Mode::Read).unwrap();
    assert_eq!(again.len(), members.len());
    for (name, tensor, expected) in members {
        let found = again.get(name).unwrap();
        assert_eq!(found.dtype(), tensor.dtype());
        assert_eq!(&elements(&found), expected, "{name:?} after a save");
        // Torch7 keeps no shape for a tensor without elements.
        assert!(found.shape() == tensor.shape() || format == Format::T7 && found.numel() == 0);
    }
}
