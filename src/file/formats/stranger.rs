//! Naming what people are known to mistake for a tensor file.

use crate::file::core::without_bom;

/// What a file of no known format is, going by its first bytes.
pub(super) fn describe(head: &[u8]) -> Option<&'static str> {
    let text = without_bom(head).trim_ascii_start().to_ascii_lowercase();
    let has = |word: &[u8]| text.windows(word.len()).any(|window| window == word);
    Some(match head {
        _ if text.starts_with(b"version https://git-lfs") => {
            "a Git LFS pointer, not the file that it stands for; fetch that with `git lfs pull`"
        }
        _ if text.starts_with(b"<") && has(b"html") => {
            "an HTML page; the download probably failed or needs a login"
        }
        [0x80, 2..=5, ..] => {
            "a Python pickle, which is never loaded because that can run code; convert it to \
             safetensors"
        }
        [0x1f, 0x8b, ..] => "compressed with gzip; decompress it first",
        [0x89, b'H', b'D', b'F', ..] => "HDF5, which is not supported",
        [b'G', b'G', b'U', b'F', ..] => "GGUF, which is not supported",
        [0xff, 0xfe, ..] | [0xfe, 0xff, ..] => "UTF-16 text, not a tensor file",
        _ if text.starts_with(b"{") => "JSON, not a tensor file",
        _ => return None,
    })
}
