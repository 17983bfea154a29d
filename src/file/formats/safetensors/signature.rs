//! Recognising safetensors, which has no magic number, by a length that is followed by a brace.

use crate::file::{core::Source, formats::spec::Likeness};

/// The most bytes in a safetensors header, as in its own library, and in a checkpoint's index.
pub(crate) const MAX_JSON: usize = 100_000_000;

pub(super) fn probe(head: &[u8], _: &Source) -> Likeness {
    let Some((&length, text)) = head.split_first_chunk() else {
        return Likeness::None;
    };
    let small = (2..=MAX_JSON as u64).contains(&u64::from_le_bytes(length));
    match &text[..text.len().min(256)] {
        [] if small => Likeness::Truncated,
        text if small && text.trim_ascii().starts_with(b"{") => Likeness::Certain,
        // The header is too long.
        [b'{', b'"', ..] if length.contains(&0) => Likeness::Faint,
        _ => Likeness::None,
    }
}
