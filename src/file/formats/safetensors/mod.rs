//! Safetensors: a length, a JSON header, and the members' bytes with no gap between them.

#[cfg(feature = "files")]
mod header;

use super::spec::{Likeness, Spec};
use crate::file::core::{MAX_JSON, Source};
#[cfg(feature = "files")]
pub(crate) use header::{check_keys, has_our_layout};

pub(super) const SPEC: Spec = Spec {
    has_extension: true,
    marks: &[b"\"dtype\"", b"\"__metadata__\""],
    #[cfg(feature = "files")]
    read: Some(header::read),
    #[cfg(feature = "files")]
    encode: Some(header::encode),
    #[cfg(feature = "files")]
    declare: Some(|tensors, metadata| Ok(header::lay_out(tensors, metadata)?.0)),
    metadata_limit: MAX_JSON,
    ..Spec::new("safetensors", probe)
};

/// There is no magic number, only a length that is followed by a brace.
fn probe(head: &[u8], _: &Source) -> Likeness {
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
