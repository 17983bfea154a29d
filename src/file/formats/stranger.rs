//! Naming what people are known to mistake for a tensor file.

use crate::file::core::without_bom;

/// What a file starts with while it is overwritten in place. Zeros would be a .t7 file's nil.
pub(in crate::file) const UNFINISHED: &[u8] = b"dlferry has not finished saving this file.\n";

/// What a file of no known format is, going by its first bytes.
pub(crate) fn describe(head: &[u8]) -> Option<&'static str> {
    let text = without_bom(head).trim_ascii_start().to_ascii_lowercase();
    let has = |word: &[u8]| text.windows(word.len()).any(|window| window == word);
    Some(match head {
        _ if text.starts_with(b"version https://git-lfs") => {
            "a Git LFS pointer, not the file that it stands for; fetch that with `git lfs pull`"
        }
        _ if text.starts_with(b"<") && has(b"html") => {
            "an HTML page; the download probably failed or needs a login"
        }
        _ if head.starts_with(UNFINISHED) => {
            "half-written: a save to it is running, or was stopped"
        }
        [0x80, 2..=5, ..] => {
            "a Python pickle that torch.save did not write; save its tensors with that, or as \
             safetensors"
        }
        _ if head
            .get(257..)
            .is_some_and(|rest| rest.starts_with(b"ustar")) =>
        {
            "a tar archive; unpack it, or if an early PyTorch wrote it, save it again with a later one"
        }
        [0x1f, 0x8b, ..] => "compressed with gzip; decompress it first",
        [b'B', b'Z', b'h', _, b'1', b'A', b'Y', ..] => "compressed with bzip2; decompress it first",
        [0xfd, b'7', b'z', b'X', b'Z', ..] => "compressed with xz; decompress it first",
        [0x28, 0xb5, 0x2f, 0xfd, ..] => "compressed with Zstandard; decompress it first",
        [0x89, b'H', b'D', b'F', ..] => "HDF5, which is not supported",
        [0xff, 0xfe, ..] | [0xfe, 0xff, ..] => "UTF-16 text, not a tensor file",
        _ if text.starts_with(b"{") => "JSON, not a tensor file",
        _ => return None,
    })
}

/// Whether [`describe`] names it by more than bare elements might start with by chance.
pub(super) fn is_certain(head: &[u8]) -> bool {
    let text = without_bom(head).trim_ascii_start();
    let is_text =
        || (text.iter()).all(|byte| !byte.is_ascii_control() || byte.is_ascii_whitespace());
    describe(head).is_some()
        && match (head, text) {
            // What a pickle starts with: a frame, a number, a class, a dict, a list or a tuple.
            ([0x80, _, rest @ ..], _) => {
                rest.first().is_some_and(|op| b"\x95\x8ac}](".contains(op))
            }
            ([0x1f, _, rest @ ..], _) => matches!(rest, [8, 0..32, ..]),
            ([0xff | 0xfe, ..], _) => false,
            (_, [b'{', rest @ ..]) => rest.trim_ascii_start().starts_with(b"\"") && is_text(),
            _ => true,
        }
}
