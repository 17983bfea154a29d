//! Tensors as plain bytes, for a socket to read from and write into.

use std::slice;

use crate::{DType, Flags, Needs, Tensor, error::Result};

/// A row-major tensor in memory that the CPU can reach.
#[derive(Clone)]
pub(crate) struct Compact(Tensor);

impl Compact {
    /// The tensor's own elements if they are compact, and otherwise a copy.
    pub fn view(tensor: &Tensor) -> Result<Self> {
        tensor.strided().check_readable("the tensor")?;
        tensor.require(Needs::CONTIGUOUS, None).map(Self)
    }

    /// A copy that shares nothing.
    pub fn copy(tensor: &Tensor) -> Result<Self> {
        tensor.strided().check_readable("the tensor")?;
        tensor.require(Needs::COPY, None).map(Self)
    }

    /// A new tensor whose bytes are unspecified, and which `fill` is given to write.
    pub fn filled<E: From<crate::Error>>(
        dtype: DType,
        shape: &[i64],
        flags: Flags,
        fill: impl FnOnce(&mut [u8]) -> Result<(), E>,
    ) -> Result<Self, E> {
        let tensor = Tensor::allocate(dtype, shape, flags, false)?;
        // SAFETY: the allocation is new, has that many bytes, and has no other handle yet. Its
        // address is never NULL, and every `fill` writes a byte before anything reads it.
        fill(unsafe { slice::from_raw_parts_mut(tensor.data(), tensor.nbytes() as usize) })?;
        Ok(Self(tensor))
    }

    pub fn bytes(&self) -> &[u8] {
        match self.0.nbytes() as usize {
            0 => &[],
            // SAFETY: the elements are compact and on the host. Whoever lends a tensor to a call
            // must not write it until the call returns.
            len => unsafe { slice::from_raw_parts(self.0.data(), len) },
        }
    }

    pub fn tensor(&self) -> &Tensor {
        &self.0
    }

    pub fn into_tensor(self) -> Tensor {
        self.0
    }
}
