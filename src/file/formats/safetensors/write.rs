//! Writing one safetensors file.

use std::cmp::Reverse;

use super::{
    read::{self, DTYPES, METADATA_KEY},
    signature::MAX_JSON,
};
use crate::{
    DType,
    error::{Result, bail},
    file::{
        core::{
            check_size,
            json::{self, Metadata},
        },
        encode::{Encoder, Outgoing, interleave},
    },
};

/// The part of a member's description that does not depend on its place.
fn describe(tensor: &Outgoing<'_>) -> Result<String> {
    let (mut dtype, mut shape) = (tensor.dtype, tensor.shape.clone());
    // The format counts 4-bit elements, where PyTorch counts pairs of them.
    if let (DType::FLOAT4_E2M1FN_X2, Some(last)) = (dtype, shape.last_mut()) {
        (dtype, *last) = (DType::FLOAT4_E2M1FN, last.saturating_mul(2));
    }
    let Some((name, _)) = DTYPES.iter().find(|(_, known)| *known == dtype) else {
        bail!(Unsupported, "safetensors cannot hold {dtype}");
    };
    if tensor.name == METADATA_KEY {
        bail!(Invalid, "that name is reserved in safetensors");
    }
    read::dtype_of(name, &shape, tensor.nbytes() as usize).or_else(|_| {
        bail!(
            Unsupported,
            "safetensors cannot hold {dtype} of shape {shape:?}, which ends inside a byte"
        )
    })?;
    let shape = format!("{shape:?}").replace(' ', "");
    Ok(format!(r#""dtype":"{name}","shape":{shape}"#))
}

pub(super) fn encode<'a>(
    tensors: Vec<Outgoing<'a>>,
    metadata: &Metadata,
    _: bool,
) -> Result<Encoder<'a>> {
    // No gaps are allowed, so the sizes that keep the next member aligned go first. The header
    // keeps the caller's order.
    let mut placed: Vec<_> = tensors.into_iter().enumerate().collect();
    placed.sort_by_key(|(_, tensor)| Reverse(tensor.nbytes().trailing_zeros().min(6)));
    let (mut records, mut end) = (vec![String::new(); placed.len()], 0);
    for (position, tensor) in &placed {
        let description = describe(tensor).map_err(|error| tensor.blame(error))?;
        let (name, start) = (json::quote(&tensor.name), end);
        end += tensor.nbytes();
        records[*position] = format!(r#"{name}:{{{description},"data_offsets":[{start},{end}]}}"#);
    }
    if !metadata.entries.is_empty() {
        records.insert(
            0,
            format!(r#""{METADATA_KEY}":{}"#, metadata.text_of_strings()),
        );
    }
    let mut header = [&[0; 8][..], b"{", records.join(",").as_bytes(), b"}"].concat();
    header.resize(header.len().next_multiple_of(64), b' ');
    let len = header.len() - 8;
    check_size("the safetensors header would have", len, MAX_JSON)?;
    header[..8].copy_from_slice(&(len as u64).to_le_bytes());
    let tensors = placed.into_iter().map(|(_, tensor)| (8 + len, tensor));
    Ok(interleave(header, tensors.collect()))
}
