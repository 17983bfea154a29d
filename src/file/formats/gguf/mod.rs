//! GGUF: typed metadata, a list of tensors, and their data, which is mostly quantised.

#[cfg(feature = "files")]
mod cursor;
#[cfg(feature = "files")]
mod header;
#[cfg(feature = "files")]
mod quants;
#[cfg(feature = "files")]
mod types;
#[cfg(feature = "files")]
mod values;

use super::spec::{Likeness, Spec};
#[cfg(feature = "files")]
pub(crate) use header::{OTHER_PARTS, Part, read_part};

pub(crate) const MAGIC: &[u8] = b"GGUF";

pub(super) const SPEC: Spec = Spec {
    marks: &[MAGIC],
    #[cfg(feature = "files")]
    read: Some(header::read),
    ..Spec::new(".gguf", |head, _| match head {
        _ if head.starts_with(MAGIC) => Likeness::Certain,
        _ if MAGIC.starts_with(head) => Likeness::Truncated,
        _ => Likeness::None,
    })
};
