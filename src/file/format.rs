//! The formats, and telling them apart by content.

use std::{fmt, path::Path, str::FromStr};

use super::npy;
use crate::error::{Error, Result, bail, error};

/// The most bytes in a safetensors header, as in its own library, and in a checkpoint's index.
pub(super) const MAX_JSON: usize = 100_000_000;

/// A file format.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Format {
    /// NumPy's single array.
    Npy,
    /// NumPy's zip archive of arrays.
    Npz,
    /// Safetensors, in one file or in shards.
    Safetensors,
    /// Torch7's serialisation.
    T7,
}

impl Format {
    /// The name, which is also the usual extension: `npy`, `npz`, `safetensors` or `t7`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Npy => "npy",
            Self::Npz => "npz",
            Self::Safetensors => "safetensors",
            Self::T7 => "t7",
        }
    }

    /// The format that a path's extension names, in any case. Only saving goes by it.
    pub fn from_extension(path: impl AsRef<Path>) -> Option<Self> {
        path.as_ref().extension()?.to_str()?.parse().ok()
    }

    /// The most bytes of metadata, as JSON, that can be saved in it. It is 0 for .npy.
    pub fn metadata_limit(self) -> usize {
        match self {
            Self::Npy => 0,
            Self::Npz => u16::MAX.into(),
            Self::Safetensors => MAX_JSON,
            Self::T7 => usize::MAX,
        }
    }

    /// The format of a file's bytes, or else what they seem to be.
    pub(super) fn detect(bytes: &[u8]) -> Result<Self> {
        let length = bytes.first_chunk().map(|&start| u64::from_le_bytes(start));
        let small = length.is_some_and(|length| (2..=MAX_JSON as u64).contains(&length));
        let opens = |text: &[u8]| text[..text.len().min(256)].trim_ascii().starts_with(b"{");
        let braced = bytes.get(8..).is_some_and(opens);
        Ok(match bytes {
            [] => bail!(Format, "the file is empty"),
            _ if bytes.starts_with(npy::MAGIC) => Self::Npy,
            _ if small && braced => Self::Safetensors,
            [b'P', b'K', 3, 4, ..] | [b'P', b'K', 5, 6, ..] | [b'P', b'K', 6, 6, ..] => Self::Npz,
            _ if is_t7(bytes) => Self::T7,
            // Its reader says that the header is too long.
            [_, _, _, _, _, _, _, _, b'{', b'"', ..] if bytes[..8].contains(&0) => {
                Self::Safetensors
            }
            _ if npy::MAGIC.starts_with(bytes) || small && bytes.len() == 8 => {
                bail!(Format, "truncated after {} bytes", bytes.len())
            }
            _ => return Err(stranger(bytes)),
        })
    }
}

/// Text without the mark that some editors put in front of it.
pub(super) fn without_bom(text: &[u8]) -> &[u8] {
    text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text)
}

/// A .t7 file has no magic number. It starts with an object numbered 1, or is one plain value.
fn is_t7(bytes: &[u8]) -> bool {
    let binary = [u32::from_le_bytes, u32::from_be_bytes].iter().any(|int| {
        let at = |position| Some(int(*bytes.get(position..)?.first_chunk()?) as usize);
        match (at(0), at(4)) {
            (Some(0), _) => bytes.len() == 4,
            (Some(1), _) => bytes.len() == 12,
            (Some(2), Some(len)) => bytes.len() == 8 + len,
            (Some(5), Some(0 | 1)) => bytes.len() == 8,
            (Some(3 | 4 | 7 | 8), Some(1) | None) => true,
            _ => false,
        }
    });
    let text = without_bom(bytes);
    let text = &text[..text.len().min(64)];
    let lines: Vec<_> = text
        .split(|&b| b == b'\n')
        .map(<[u8]>::trim_ascii)
        .collect();
    binary
        || matches!(
            lines[..],
            [b"3" | b"4" | b"7" | b"8", b"1", ..]
                | [b"0", b""]
                | [b"1" | b"5", _, b""]
                | [b"2", [b'0'..=b'9', ..], _, ..]
        )
}

/// Names what people are known to mistake for a tensor file.
fn stranger(bytes: &[u8]) -> Error {
    let text = without_bom(&bytes[..bytes.len().min(512)]).trim_ascii_start();
    let text = text.to_ascii_lowercase();
    let has = |word: &[u8]| text.windows(word.len()).any(|window| window == word);
    let what = match bytes {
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
        _ => {
            return error!(
                Format,
                "it is not a .npy, .npz, safetensors or .t7 file: it starts with \"{}\"",
                bytes[..bytes.len().min(16)].escape_ascii()
            );
        }
    };
    error!(Format, "it is {what}")
}

impl FromStr for Format {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        [Self::Npy, Self::Npz, Self::Safetensors, Self::T7]
            .into_iter()
            .find(|format| text.eq_ignore_ascii_case(format.name()))
            .ok_or_else(|| {
                error!(
                    Invalid,
                    "format {text:?} is unknown; expected npy, npz, safetensors or t7"
                )
            })
    }
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}
