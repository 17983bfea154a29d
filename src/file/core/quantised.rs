//! Values that are stored in groups of a few bits each, with a scale for each group.

use std::{ffi::CString, mem::MaybeUninit, ops::Range};

use super::source::Source;
use crate::{
    copy::Converter,
    error::{Result, error},
};

/// The stored bytes that are read at once. They stay in the cache until they are decoded.
const STEP: usize = 64 << 10;

/// The most bytes of one group, once it is decoded.
const LARGEST: usize = 1024;

#[derive(Clone)]
pub(crate) struct Quantised {
    /// Such as `Q4_K`.
    pub name: CString,
    /// Where the groups lie.
    pub range: Range<usize>,
    /// The shape of those bytes.
    pub shape: Vec<i64>,
    /// Turns a group into float32, or says why nothing does.
    pub decoder: Result<Converter, &'static str>,
}

impl Quantised {
    pub fn decoder(&self) -> Result<Converter> {
        self.decoder.map_err(|cause| {
            let name = self.name.to_string_lossy();
            error!(
                Unsupported,
                "it is {name}, {cause}; only its raw blocks can be read"
            )
        })
    }

    /// Writes all of `target`, with the bytes of the decoded values from `position` on.
    pub(super) fn read(
        &self,
        source: &Source,
        mut position: usize,
        mut target: &mut [MaybeUninit<u8>],
    ) -> Result<()> {
        let (decoder, mut stored) = (self.decoder()?, Vec::new());
        while !target.is_empty() {
            let (group, inside) = (position / decoder.to, position % decoder.to);
            let whole = match inside {
                0 => (target.len() / decoder.to).min(STEP / decoder.from),
                _ => 0,
            };
            let start = self.range.start + group * decoder.from;
            stored.clear();
            source.append(start..start + whole.max(1) * decoder.from, &mut stored)?;
            let len = match whole {
                0 => target.len().min(decoder.to - inside),
                _ => whole * decoder.to,
            };
            let (part, rest) = target.split_at_mut(len);
            if whole == 0 {
                let values = &mut [MaybeUninit::uninit(); LARGEST][..decoder.to];
                decoder.run(values, &stored)?;
                part.copy_from_slice(&values[inside..inside + len]);
            } else {
                decoder.run(part, &stored)?;
            }
            (position, target) = (position + len, rest);
        }
        Ok(())
    }
}
