//! Where the result of a join or a gather goes.

use super::{scaling::Scaling, settings::Settings};
use crate::{
    DType, Flags, Tensor,
    error::{Result, bail},
    tensor::Strided,
};

/// Where [`stack`](crate::stack), [`concat`](crate::concat()) and [`gather`](crate::gather) put their result.
#[derive(Debug, Clone, Copy, Default)]
#[non_exhaustive]
pub enum Output<'a> {
    /// A new row-major tensor of the sources' dtype, or of the one that [`Tensor::scaled`] gives.
    #[default]
    New,
    /// A new row-major tensor of this dtype.
    Cast(DType),
    /// This tensor, which has the result's shape, and any dtype and strides. It may overlap a source.
    Into(&'a Tensor),
}

impl Output<'_> {
    /// The system clears new memory as it is first written, which leaves it in the caches.
    #[inline]
    pub(super) fn settings(self) -> Result<Settings> {
        let usual = Settings::current()?;
        Ok(if let Self::Into(_) = self {
            usual
        } else {
            Settings {
                stream_from: usize::MAX,
                ..usual
            }
        })
    }

    /// The tensor, whose elements the caller must all write, or else drop it.
    #[inline]
    pub(super) fn tensor(
        self,
        shape: &[i64],
        src: &Strided<'_>,
        scaling: Option<&Scaling<'_>>,
    ) -> Result<Tensor> {
        let dtype = match self {
            Self::Into(out) if out.shape() == shape => return out.share(),
            Self::Into(out) => bail!(
                Invalid,
                "out has the shape {:?}, and the result has {shape:?}",
                out.shape()
            ),
            Self::Cast(dtype) => dtype,
            Self::New => scaling.map_or(src.dtype, |scaling| scaling.result(src.dtype)),
        };
        let flags = if dtype == src.dtype {
            src.flags.without(Flags::READ_ONLY)
        } else {
            Flags::NONE
        };
        // SAFETY: see above.
        unsafe { Tensor::uninit(dtype, shape, flags) }
    }
}
