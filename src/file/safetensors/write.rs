//! Writing one safetensors file.

use std::cmp::Reverse;

use super::{DTYPES, METADATA_KEY};
use crate::{
    DType,
    error::{Result, bail},
    file::{
        format::MAX_JSON,
        json::{self, Metadata},
        save::{Entry, Output, Progress},
    },
};

/// One file, checked and laid out.
pub(in crate::file) struct Layout<'a> {
    header: Vec<u8>,
    /// In the order of their data.
    entries: Vec<Entry<'a>>,
}

/// The part of a member's description that does not depend on its place.
fn describe(entry: &Entry<'_>) -> Result<String> {
    let (mut dtype, mut shape) = (entry.dtype(), entry.shape().to_vec());
    // The format counts 4-bit elements, where PyTorch counts pairs of them.
    if let (DType::FLOAT4_E2M1FN_X2, Some(last)) = (dtype, shape.last_mut()) {
        (dtype, *last) = (DType::FLOAT4_E2M1FN, last.saturating_mul(2));
    }
    let Some((name, _)) = DTYPES.iter().find(|(_, known)| *known == dtype) else {
        bail!(Unsupported, "safetensors cannot hold {dtype}");
    };
    if entry.name() == METADATA_KEY {
        bail!(Invalid, "that name is reserved in safetensors");
    }
    super::describe(name, shape.clone(), entry.nbytes() as usize).or_else(|_| {
        bail!(
            Unsupported,
            "safetensors cannot hold {dtype} of shape {shape:?}, which ends inside a byte"
        )
    })?;
    let shape = format!("{shape:?}").replace(' ', "");
    Ok(format!(r#""dtype":"{name}","shape":{shape}"#))
}

pub(super) fn check_size(what: &str, len: usize) -> Result<()> {
    if len > MAX_JSON {
        bail!(
            Limit,
            "the {what} would have {len} bytes; the limit is {MAX_JSON}"
        );
    }
    Ok(())
}

impl<'a> Layout<'a> {
    pub fn plan(entries: Vec<Entry<'a>>, metadata: &Metadata) -> Result<Self> {
        // No gaps are allowed, so the sizes that keep the next member aligned go first. The header
        // keeps the caller's order.
        let mut placed: Vec<_> = entries.into_iter().enumerate().collect();
        placed.sort_by_key(|(_, entry)| Reverse(entry.nbytes().trailing_zeros().min(6)));
        let (mut records, mut end) = (vec![String::new(); placed.len()], 0);
        for (position, entry) in &placed {
            let description = describe(entry).map_err(|error| entry.blame(error))?;
            let (name, start) = (json::quote(entry.name()), end);
            end += entry.nbytes();
            records[*position] =
                format!(r#"{name}:{{{description},"data_offsets":[{start},{end}]}}"#);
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
        check_size("safetensors header", len)?;
        header[..8].copy_from_slice(&(len as u64).to_le_bytes());
        let entries = placed.into_iter().map(|(_, entry)| entry).collect();
        Ok(Self { header, entries })
    }

    pub fn write(self, output: &Output, progress: &mut Progress<'_>) -> Result<()> {
        let data: u64 = self.entries.iter().map(Entry::nbytes).sum();
        output.reserve(self.header.len() as u64 + data)?;
        output.put(&self.header)?;
        for entry in self.entries {
            entry.write(progress, |bytes| output.put(bytes))?;
        }
        Ok(())
    }
}
