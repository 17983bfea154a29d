//! A new object, measured and laid out before the lock is taken.

use super::{
    directory,
    geometry::ALIGN,
    key::HashedKey,
    record::{EVICTABLE, INLINE_RANK, KIND_BUNDLE, KIND_TENSOR, Record},
};
use crate::{DType, Flags, Tensor};

/// All of a new object but its data.
pub(crate) struct ObjectSpec<'a> {
    pub key: HashedKey<'a>,
    data_size: u64,
    nbytes: u64,
    metadata: &'a [u8],
    directory: Vec<u8>,
    kind: u8,
    flags: u8,
    /// A tensor's dtype, or a bundle's number of members.
    dtype: u32,
    shape: &'a [i64],
}

fn aligned(len: u64) -> u64 {
    len.checked_next_multiple_of(ALIGN).unwrap_or(u64::MAX)
}

impl<'a> ObjectSpec<'a> {
    /// An object with no tensor yet.
    #[inline]
    pub fn new(key: HashedKey<'a>, metadata: &'a [u8], evictable: bool) -> Self {
        Self {
            key,
            data_size: 0,
            nbytes: 0,
            metadata,
            directory: Vec::new(),
            kind: KIND_BUNDLE,
            flags: if evictable { EVICTABLE } else { 0 },
            dtype: 0,
            shape: &[],
        }
    }

    /// Makes it one tensor with a valid shape, whose elements take `nbytes`.
    #[inline]
    pub fn set_tensor(&mut self, dtype: DType, flags: Flags, shape: &'a [i64], nbytes: u64) {
        if shape.len() > INLINE_RANK {
            directory::append(&mut self.directory, "", 0, dtype, flags, shape);
        }
        (self.kind, self.dtype, self.shape) = (KIND_TENSOR, dtype.to_raw(), shape);
        (self.data_size, self.nbytes) = (nbytes, nbytes);
        self.flags |= directory::encode_flags(flags);
    }

    /// Adds a tensor to a bundle, and returns its offset in the data.
    pub fn add_member(&mut self, name: &str, tensor: &Tensor) -> u64 {
        let offset = aligned(self.data_size);
        let (dtype, flags, shape) = (tensor.dtype(), tensor.flags(), tensor.shape());
        directory::append(&mut self.directory, name, offset, dtype, flags, shape);
        self.data_size = offset.saturating_add(tensor.nbytes());
        self.nbytes = self.nbytes.saturating_add(tensor.nbytes());
        self.dtype += 1;
        offset
    }

    /// The bytes to allocate.
    #[inline]
    pub fn size(&self) -> u64 {
        let trailer = (self.metadata.len() + self.directory.len()) as u64;
        aligned(self.data_size.saturating_add(trailer).max(1))
    }

    #[inline]
    pub fn write_record(&self, record: &Record, offset: u64) {
        record.hash.set(self.key.hash);
        record.sequence.set(0);
        record.offset.set(offset);
        record.size.set(self.size());
        record.data_size.set(self.data_size);
        record.metadata_size.set(self.metadata.len() as u64);
        record.directory_size.set(self.directory.len() as u64);
        record.dtype.set(self.dtype);
        let (ndim, key_len) = (self.shape.len() as u8, self.key.bytes.len() as u8);
        let traits = [self.kind, self.flags, ndim, key_len];
        record.traits.set(u32::from_le_bytes(traits));
        record.nbytes.set(self.nbytes);
        for (field, &extent) in record.shape.iter().zip(self.shape) {
            field.set(extent.cast_unsigned());
        }
        record.key.set(self.key.bytes);
    }

    /// Writes the metadata and the directory.
    ///
    /// # Safety
    /// `start` is that of a writable extent of `self.size()` bytes, which nothing else uses.
    #[inline]
    pub unsafe fn write_trailer(&self, start: *mut u8) {
        let mut at = start.wrapping_add(self.data_size as usize);
        for part in [self.metadata, &self.directory] {
            if !part.is_empty() {
                // SAFETY: the size includes both parts, after the data.
                unsafe { at.copy_from_nonoverlapping(part.as_ptr(), part.len()) };
                at = at.wrapping_add(part.len());
            }
        }
    }
}
