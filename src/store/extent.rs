//! What an object's extent holds: the data, then the metadata, then a directory.
//!
//! The directory describes a bundle's members, or a tensor whose shape does not fit its record. So
//! an ordinary tensor takes no more of the capacity than its elements do.

use super::{
    PutOptions,
    format::{ALIGN, EVICTABLE, INLINE_RANK, KIND_BUNDLE, KIND_TENSOR, PADDED, Record},
    index::Hashed,
    lock::Table,
};
use crate::{
    DType, Flags, MAX_RANK,
    error::{Error, Result, error},
};

/// A row-major tensor in an extent.
pub(super) struct Member {
    pub name: String,
    pub offset: u64,
    pub dtype: DType,
    pub flags: Flags,
    pub shape: Vec<i64>,
}

/// Appends a member's entry to a directory.
pub(super) fn encode(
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
    directory.extend([padded(flags), shape.len() as u8, 0, 0]);
    directory.extend(shape.iter().flat_map(|extent| extent.to_le_bytes()));
    directory.extend(name.as_bytes());
}

fn padded(flags: Flags) -> u8 {
    if flags.contains(Flags::SUBBYTE_PADDED) {
        PADDED
    } else {
        0
    }
}

pub(super) fn flags_of(padded: bool) -> Flags {
    if padded {
        Flags::SUBBYTE_PADDED
    } else {
        Flags::NONE
    }
}

fn decode_one(rest: &mut &[u8]) -> Option<Member> {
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
    (shape.len() <= MAX_RANK).then(|| Member {
        name: name.into(),
        offset,
        dtype,
        flags: flags_of(flags & PADDED != 0),
        shape,
    })
}

pub(super) fn decode(mut directory: &[u8]) -> Result<Vec<Member>> {
    let mut members = Vec::new();
    while !directory.is_empty() {
        members.push(decode_one(&mut directory).ok_or_else(bad_directory)?);
    }
    Ok(members)
}

pub(super) fn bad_directory() -> Error {
    error!(
        Format,
        "the store is damaged: an object's directory cannot be read"
    )
}

/// Where an object's parts are. Each lies in backed memory.
#[derive(Clone, Copy)]
pub(super) struct Extent {
    pub offset: u64,
    pub data_size: u64,
    pub metadata_size: u64,
    pub directory_size: u64,
}

impl Extent {
    /// The bytes in use.
    #[inline]
    pub fn len(&self) -> u64 {
        (self.data_size.saturating_add(self.metadata_size)).saturating_add(self.directory_size)
    }
}

impl Table<'_> {
    #[inline]
    pub fn extent(&self, record: &Record) -> Result<Extent> {
        let extent = Extent {
            offset: record.offset.get(),
            data_size: record.data_size.get(),
            metadata_size: record.metadata_size.get(),
            directory_size: record.directory_size.get(),
        };
        if extent.offset.saturating_add(extent.len()) > self.region.backed() {
            return Err(self.damaged("an object lies outside the data"));
        }
        Ok(extent)
    }
}

/// All of a new object but its data.
pub(super) struct Blueprint<'a> {
    pub key: Hashed<'a>,
    /// The bytes to allocate.
    pub size: u64,
    data_size: u64,
    nbytes: u64,
    metadata: &'a [u8],
    directory: Vec<u8>,
    kind: u8,
    flags: u8,
    dtype: u32,
    shape: &'a [i64],
}

impl<'a> Blueprint<'a> {
    #[inline]
    fn new(key: Hashed<'a>, data_size: u64, directory: Vec<u8>, options: &PutOptions<'a>) -> Self {
        let len = data_size.saturating_add((options.metadata.len() + directory.len()) as u64);
        Self {
            key,
            size: len
                .max(1)
                .checked_next_multiple_of(ALIGN)
                .unwrap_or(u64::MAX),
            data_size,
            nbytes: data_size,
            metadata: options.metadata,
            directory,
            kind: KIND_TENSOR,
            flags: if options.evictable { EVICTABLE } else { 0 },
            dtype: 0,
            shape: &[],
        }
    }

    /// A tensor with a valid shape, whose elements take `nbytes`.
    #[inline]
    pub fn tensor(
        key: Hashed<'a>,
        dtype: DType,
        flags: Flags,
        shape: &'a [i64],
        nbytes: u64,
        options: &PutOptions<'a>,
    ) -> Self {
        let mut directory = Vec::new();
        if shape.len() > INLINE_RANK {
            encode(&mut directory, "", 0, dtype, flags, shape);
        }
        let mut blueprint = Self::new(key, nbytes, directory, options);
        blueprint.flags |= padded(flags);
        blueprint.dtype = dtype.to_raw();
        blueprint.shape = shape;
        blueprint
    }

    /// A bundle of `count` members, which hold `nbytes` and span `data_size`.
    pub fn bundle(
        key: Hashed<'a>,
        count: u32,
        nbytes: u64,
        data_size: u64,
        directory: Vec<u8>,
        options: &PutOptions<'a>,
    ) -> Self {
        Self {
            kind: KIND_BUNDLE,
            dtype: count,
            nbytes,
            ..Self::new(key, data_size, directory, options)
        }
    }

    #[inline]
    pub fn write_record(&self, record: &Record, offset: u64) {
        let key = self.key.text.as_bytes();
        record.hash.set(self.key.hash);
        record.sequence.set(0);
        record.offset.set(offset);
        record.size.set(self.size);
        record.data_size.set(self.data_size);
        record.metadata_size.set(self.metadata.len() as u64);
        record.directory_size.set(self.directory.len() as u64);
        record.dtype.set(self.dtype);
        let traits = [
            self.kind,
            self.flags,
            self.shape.len() as u8,
            key.len() as u8,
        ];
        record.traits.set(u32::from_le_bytes(traits));
        record.nbytes.set(self.nbytes);
        for (field, &extent) in record.shape.iter().zip(self.shape) {
            field.set(extent.cast_unsigned());
        }
        record.key.set(key);
    }

    /// Writes the metadata and the directory.
    ///
    /// # Safety
    /// `start` is that of a writable extent of `self.size` bytes, which nothing else uses.
    #[inline]
    pub unsafe fn write_trailer(&self, start: *mut u8) {
        let mut at = self.data_size as usize;
        for part in [self.metadata, &self.directory] {
            if !part.is_empty() {
                // SAFETY: the size includes both parts, after the data.
                unsafe {
                    start
                        .add(at)
                        .copy_from_nonoverlapping(part.as_ptr(), part.len())
                };
                at += part.len();
            }
        }
    }
}
