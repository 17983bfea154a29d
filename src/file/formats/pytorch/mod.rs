//! What `torch.save` writes: a pickle, whose tensors refer to storages that lie outside it.
//!
//! `archive` and `stream` are the two containers. `pickle` reads the instructions into objects, and
//! calls nothing that they name. `tree` then shows those objects as a tree, whose leaves `tensors`
//! and `arrays` find in the file.

#[cfg(feature = "files")]
mod archive;
#[cfg(feature = "files")]
mod arrays;
#[cfg(feature = "files")]
mod objects;
#[cfg(feature = "files")]
mod pickle;
#[cfg(feature = "files")]
mod shapes;
#[cfg(feature = "files")]
mod stream;
#[cfg(feature = "files")]
mod tensors;
#[cfg(feature = "files")]
mod tree;

use super::spec::{Likeness, Spec};
use crate::file::core::Source;

/// The number that the older form starts with, as pickle's protocols write it.
const MAGIC: [&[u8]; 2] = [
    b"\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19",
    b"L119547037146038801333356L",
];

const ZIP: &[u8] = b"PK\x03\x04";

pub(super) const SPEC: Spec = Spec {
    marks: &[ZIP, MAGIC[0], MAGIC[1]],
    #[cfg(feature = "files")]
    read: Some(|source| match source.head()?.starts_with(ZIP) {
        true => archive::read(source),
        false => stream::read(source),
    }),
    #[cfg(feature = "files")]
    verify: |source| match source.head()?.starts_with(ZIP) {
        true => archive::verify(source),
        false => Ok(()),
    },
    ..Spec::new(".pt", probe)
};

#[cfg_attr(not(feature = "files"), allow(unused_variables))]
fn probe(head: &[u8], source: &Source) -> Likeness {
    // The protocol and a frame may come first.
    let is_stream = [0, 2, 11].iter().any(|&at| {
        let rest = head.get(at..).unwrap_or_default();
        (at == 0 || head.starts_with(&[0x80])) && MAGIC.iter().any(|magic| rest.starts_with(magic))
    });
    match () {
        () if is_stream => Likeness::Certain,
        #[cfg(feature = "files")]
        () if head.starts_with(ZIP) && archive::is_one(source) => Likeness::Certain,
        () => Likeness::None,
    }
}
