//! Tensors as one run of bytes, for a socket or a runtime to read.

use std::slice;

use super::require::Needs;
use crate::{Tensor, error::Result, tensor::Blank};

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
        tensor.require(Needs::COPY, None).map(Self)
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

impl From<Blank> for Compact {
    fn from(filled: Blank) -> Self {
        Self(filled.finish())
    }
}
