//! Filling a new tensor as plain bytes, before anything else can see it.

use std::{mem::MaybeUninit, ops::Range, slice};

use super::{dtype::DType, flags::Flags, handle::Tensor};
use crate::error::Result;

/// A new row-major tensor that has no other handle yet. No byte can be read before it is written.
pub(crate) struct Blank {
    tensor: Tensor,
    /// The bytes before this one are initialised.
    written: usize,
}

impl Blank {
    pub fn new(dtype: DType, shape: &[i64], flags: Flags) -> Result<Self> {
        // SAFETY: only written bytes are lent, and `finish` writes the rest.
        let tensor = unsafe { Tensor::uninit(dtype, shape, flags)? };
        Ok(Self { tensor, written: 0 })
    }

    /// A tensor of a caller's, to be written over.
    ///
    /// # Safety
    /// It is row-major, writable and on the host, its bytes are initialised, and nothing else uses them meanwhile.
    #[cfg(feature = "remote")]
    pub unsafe fn over(tensor: Tensor) -> Self {
        let written = tensor.nbytes() as usize;
        Self { tensor, written }
    }

    /// The number of bytes.
    pub fn len(&self) -> usize {
        self.tensor.nbytes() as usize
    }

    /// Writes `bytes` after all that were written or lent so far. They must fit.
    #[allow(dead_code, reason = "only some features have bytes at hand")]
    pub fn push(&mut self, bytes: &[u8]) {
        let room = self.unwritten(bytes.len()).as_mut_ptr();
        // SAFETY: the room is as long as they are.
        unsafe {
            bytes
                .as_ptr()
                .copy_to_nonoverlapping(room.cast(), bytes.len())
        };
        self.written += bytes.len();
    }

    /// As [`Self::push`], with `len` bytes that `fill` writes in place.
    ///
    /// # Safety
    /// `fill` writes every byte, or fails.
    pub unsafe fn push_with(
        &mut self,
        len: usize,
        fill: impl FnOnce(&mut [MaybeUninit<u8>]) -> Result<()>,
    ) -> Result<()> {
        fill(self.unwritten(len)).map(|()| self.written += len)
    }

    fn unwritten(&mut self, len: usize) -> &mut [MaybeUninit<u8>] {
        assert!(len <= self.len() - self.written);
        // SAFETY: they are inside the allocation, which nothing else can reach.
        unsafe { slice::from_raw_parts_mut(self.tensor.data().add(self.written).cast(), len) }
    }

    /// Lends a range of the bytes, after zeroing those up to its end that were never written. Taken
    /// in order and in pieces that fit the cache, that is no second pass over main memory.
    pub fn window(&mut self, range: Range<usize>) -> &mut [u8] {
        assert!(range.end <= self.len());
        let (start, fresh) = (self.tensor.data(), range.end.saturating_sub(self.written));
        // SAFETY: the range is inside the allocation, which nothing else can reach.
        let bytes = unsafe {
            start.add(self.written).write_bytes(0, fresh);
            slice::from_raw_parts_mut(start, range.end)
        };
        self.written += fresh;
        &mut bytes[range.start..]
    }

    /// The tensor, with zeros wherever nothing was written.
    pub fn finish(mut self) -> Tensor {
        self.window(0..self.len());
        self.tensor
    }
}

#[test]
fn what_was_written_stays_and_the_rest_is_zero() -> Result<()> {
    let mut blank = Blank::new(DType::UINT8, &[7], Flags::NONE)?;
    blank.push(&[1, 2]);
    blank.window(3..4)[0] = 4;
    assert_eq!(blank.window(1..5), [2, 0, 4, 0]);
    blank.push(&[6]);
    assert_eq!(blank.finish().to_string(), "[1 2 0 4 0 6 0]");
    Ok(())
}
