//! Copies that scale and shift.

use super::{
    scaling::Scaling,
    settings::Settings,
    target::{Region, Target},
};
use crate::{
    DType, Flags, MAX_RANK, Tensor,
    error::Result,
    tensor::{Strided, layout},
};

/// As [`copy`](crate::copy()), and writes `src * scale + shift`, in the same one pass.
///
/// A tensor that is both `dst` and `src` is changed in place, with no temporary copy.
///
/// ```
/// use dlferry::{DType, Scaling, Tensor};
///
/// let pixels = Tensor::from_vec(vec![0u8, 10, 20, 30], &[2, 2])?;
/// let (planes, scale) = (Tensor::empty(DType::FLOAT32, &[2, 2])?, Tensor::from_vec(vec![1f32, 0.5], &[2, 1])?);
/// dlferry::copy_scaled(&planes, &pixels.transpose(0, 1)?, &Scaling::new().scale(&scale).shift(-1.0))?;
/// assert_eq!(planes.to_vec::<f32>()?, [-1.0, 19.0, 4.0, 14.0]);
/// # Ok::<(), dlferry::Error>(())
/// ```
pub fn copy_scaled(dst: &Tensor, src: &Tensor, scaling: &Scaling<'_>) -> Result<()> {
    scale_with(
        &dst.strided(),
        &src.strided(),
        scaling,
        Settings::current()?,
    )
}

pub(super) fn scale_with(
    dst: &Strided<'_>,
    src: &Strided<'_>,
    scaling: &Scaling<'_>,
    settings: Settings,
) -> Result<()> {
    let target = Target::new(*dst, "dst", Some(scaling), settings)?;
    src.check_readable("src")?;
    let converter = target.converter(src.dtype)?;
    let broadcast = |src: &Strided<'_>| {
        layout::broadcast(src.shape, src.strides, dst.shape).map_err(|error| error.context("src"))
    };
    let mut strides = broadcast(src)?;
    let mut axes = dst.shape.iter().zip(dst.strides).zip(&strides);
    let in_place = (dst.first, dst.element_bits()) == (src.first, src.element_bits())
        && dst.element_bits().is_multiple_of(8)
        && axes.all(|((&extent, ours), theirs)| extent == 1 || ours == theirs);
    let saved = if in_place { None } else { target.saved(src)? };
    let src = saved.as_ref().map_or(*src, Tensor::strided);
    if saved.is_some() {
        strides = broadcast(&src)?;
    }
    let src = Strided {
        shape: dst.shape,
        strides: &strides,
        ..src
    };
    let region = Region {
        start: &[0; MAX_RANK][..dst.shape.len()],
        src,
        skipped: 0,
    };
    // SAFETY: the region is all of the destination, and its source is in place or is disjoint.
    unsafe { target.fill(&region, &converter, &settings) }
}

impl Tensor {
    /// A new row-major tensor of `self * scale + shift`, in `dtype`.
    ///
    /// Without one, it has this tensor's dtype. But booleans, and integers that are not rounded, give the float
    /// that the arithmetic is done in.
    pub fn scaled(&self, scaling: &Scaling<'_>, dtype: Option<DType>) -> Result<Self> {
        let dtype = dtype.unwrap_or_else(|| scaling.result(self.dtype()));
        // SAFETY: the copy writes every element, or the result is dropped unread.
        let result = unsafe { Self::uninit(dtype, self.shape(), Flags::NONE)? };
        copy_scaled(&result, self, scaling).map(|()| result)
    }
}
