//! Torch7's .t7: one Lua value, which may be a graph of tables, tensors and storages.
//!
//! `parse` finds the encoding, in which `records` reads the file into a list of objects. `paths`
//! then shows that list as a bundle, and `nodes` as the graph that it is. Nothing recurses,
//! so depth cannot overflow the stack.

mod classes;
mod cursor;
mod elements;
#[cfg(feature = "files")]
mod fields;
#[cfg(feature = "files")]
mod keys;
mod nodes;
mod objects;
mod parse;
#[cfg(feature = "files")]
mod passed;
#[cfg(feature = "files")]
mod paths;
mod records;
#[cfg(feature = "files")]
mod routes;
mod tags;
#[cfg(feature = "files")]
mod write;

use super::spec::{Likeness, Spec};
use crate::file::core::Source;
pub use nodes::Node;
#[cfg(feature = "files")]
pub(crate) use {nodes::read_nodes, write::encode_nodes};

pub(super) const SPEC: Spec = Spec {
    has_extension: true,
    marks: &[b"torch."],
    #[cfg(feature = "files")]
    read: Some(paths::read),
    #[cfg(feature = "files")]
    encode: Some(write::encode),
    metadata_limit: usize::MAX,
    ..Spec::new(".t7", probe)
};

/// A .t7 file has no magic number. It starts with an object numbered 1, or is one plain value.
fn probe(head: &[u8], source: &Source) -> Likeness {
    let binary = [u32::from_le_bytes, u32::from_be_bytes].iter().any(|int| {
        let at = |position| Some(int(*head.get(position..)?.first_chunk()?) as usize);
        match (at(0), at(4)) {
            (Some(0), _) => source.len() == 4,
            (Some(1), _) => source.len() == 12,
            (Some(2), Some(len)) => source.len() == 8 + len,
            (Some(5), Some(0 | 1)) => source.len() == 8,
            (Some(3 | 4 | 7 | 8), Some(1) | None) => true,
            _ => false,
        }
    });
    match binary || parse::is_ascii(head, source) {
        true => Likeness::Likely,
        false => Likeness::None,
    }
}
