//! The end of an extent, which describes a bundle's members, or a tensor whose shape does not fit
//! its record. So an ordinary tensor takes no more of the capacity than its elements do.

use super::record::PADDED;
use crate::{
    DType, Flags, MAX_RANK,
    error::{Error, Result, error},
};

/// A row-major tensor in an extent.
pub(crate) struct DirectoryEntry<'a> {
    pub name: &'a str,
    pub offset: u64,
    pub dtype: DType,
    pub flags: Flags,
    pub shape: Vec<i64>,
}

pub(super) fn append(
    directory: &mut Vec<u8>,
    name: &str,
    offset: u64,
    dtype: DType,
    flags: Flags,
    shape: &[i64],
) {
    directory.extend(offset.to_le_bytes());
    directory.extend((name.len() as u64).to_le_bytes());
    directory.extend(dtype.to_raw().to_le_bytes());
    directory.extend([encode_flags(flags), shape.len() as u8, 0, 0]);
    directory.extend(shape.iter().flat_map(|extent| extent.to_le_bytes()));
    directory.extend(name.as_bytes());
}

fn split_off_entry<'a>(rest: &mut &'a [u8]) -> Option<DirectoryEntry<'a>> {
    fn take<const N: usize>(rest: &mut &[u8]) -> Option<[u8; N]> {
        rest.split_off(..N)?.try_into().ok()
    }
    let offset = u64::from_le_bytes(take(rest)?);
    let name_len = u64::from_le_bytes(take(rest)?);
    let dtype = DType::from_raw(u32::from_le_bytes(take(rest)?));
    let [flags, ndim, _, _] = take(rest)?;
    let shape = (0..ndim).map(|_| take(rest).map(i64::from_le_bytes));
    let shape = shape.collect::<Option<Vec<_>>>()?;
    let name = str::from_utf8(rest.split_off(..name_len as usize)?).ok()?;
    (shape.len() <= MAX_RANK).then_some(DirectoryEntry {
        name,
        offset,
        dtype,
        flags: decode_flags(flags & PADDED != 0),
        shape,
    })
}

/// What a record or an entry keeps of a tensor's flags.
#[inline]
pub(crate) fn encode_flags(flags: Flags) -> u8 {
    u8::from(flags.contains(Flags::SUBBYTE_PADDED)) * PADDED
}

#[inline]
pub(crate) fn decode_flags(padded: bool) -> Flags {
    match padded {
        true => Flags::SUBBYTE_PADDED,
        false => Flags::NONE,
    }
}

pub(crate) fn decode(mut directory: &[u8]) -> Result<Vec<DirectoryEntry<'_>>> {
    let mut entries = Vec::new();
    while !directory.is_empty() {
        entries.push(split_off_entry(&mut directory).ok_or_else(unreadable)?);
    }
    Ok(entries)
}

/// The shape of a tensor that has a directory.
pub(crate) fn shape(directory: &[u8]) -> Result<Vec<i64>> {
    Ok(decode(directory)?.pop().ok_or_else(unreadable)?.shape)
}

fn unreadable() -> Error {
    error!(
        Format,
        "the store is damaged: an object's directory cannot be read"
    )
}
