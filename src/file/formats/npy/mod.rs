//! NumPy's .npy: a header, and the elements of one array.

mod dict;
pub(super) mod header;

use super::spec::{Likeness, Spec};
#[cfg(feature = "files")]
use crate::file::{
    core::json::Metadata,
    encode::{Encoder, Outgoing, interleave},
};
use crate::{
    error::Result,
    file::core::{Block, Contents, Source},
};

pub(super) const SPEC: Spec = Spec {
    read: Some(read),
    #[cfg(feature = "files")]
    encode: Some(encode),
    ..Spec::new(".npy", probe)
};

fn probe(head: &[u8], _: &Source) -> Likeness {
    match head {
        _ if head.starts_with(header::MAGIC) => Likeness::Certain,
        _ if header::MAGIC.starts_with(head) => Likeness::Truncated,
        _ => Likeness::None,
    }
}

fn read(source: &mut Source) -> Result<Contents> {
    let len = source.len();
    let (_, end) = header::span(&source.bytes(0..len.min(12))?)?;
    let start = source.bytes(0..len.min(end.max(12)))?.into_owned();
    let block = |range, dtype| Ok(Block::plain(source, range, dtype));
    Ok(Contents {
        members: vec![(String::new(), header::parse(&start, len as u64, block)?)],
        metadata: "{}".into(),
    })
}

#[cfg(feature = "files")]
fn encode<'a>(tensors: Vec<Outgoing<'a>>, _: &Metadata, _: bool) -> Result<Encoder<'a>> {
    let [tensor] = <[_; 1]>::try_from(tensors).map_err(|all| {
        crate::error::error!(Invalid, "npy holds one tensor, not {}; use npz", all.len())
    })?;
    let header = header::of(tensor.dtype, &tensor.shape)?;
    let tensors = vec![(header.len(), tensor)];
    Ok(interleave(header, tensors))
}
