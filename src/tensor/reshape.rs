//! Views that regroup the same bytes: under another shape, or as another type.

use std::iter::zip;

use super::{
    dtype::DType,
    flags::Flags,
    handle::Tensor,
    layout::{self, Dims},
};
use crate::error::{Result, bail};

/// Strides that walk a non-empty layout in row-major order under the shape `target`, if any do.
///
/// Both shapes are read from their last axes. Neighbouring axes that step evenly form a run, which
/// can be cut up in any way; a new axis that would straddle two runs has no single stride.
fn regroup(shape: &[i64], strides: &[i64], target: &[i64]) -> Option<Dims> {
    let mut axes = zip(shape, strides).rev().filter(|axis| *axis.0 != 1);
    let mut result = Dims::new();
    // What is left of the current run: its positions, and the step between them.
    let (mut left, mut step) = (1i64, 1i64);
    for &extent in target.iter().rev() {
        while left % extent != 0 {
            let (&next_extent, &next_stride) = axes.next()?;
            if left == 1 {
                step = next_stride;
            } else if step.checked_mul(left) != Some(next_stride) {
                return None;
            }
            left *= next_extent;
        }
        result.push(step);
        left /= extent;
        // It can wrap only past the end of a run, where size-1 axes alone use it.
        step = step.wrapping_mul(extent);
    }
    result.reverse();
    Some(result)
}

impl Tensor {
    /// The same elements, in row-major order, under another shape. One extent may be -1.
    ///
    /// Fails with [`NeedsCopy`](crate::ErrorKind::NeedsCopy) exactly where NumPy would copy.
    pub fn reshape(&self, shape: &[i64]) -> Result<Self> {
        let numel = self.numel();
        let (unknown, known) = layout::unknown_extent(shape, self.desc().element_bits())?;
        let mut target: Dims = shape.iter().copied().collect();
        match unknown {
            Some(axis) if known != 0 && numel % known == 0 => target[axis] = numel / known,
            None if known == numel => {}
            _ => bail!(
                Invalid,
                "shape {shape:?} does not fit the tensor's {numel} elements"
            ),
        }
        if self.is_contiguous() {
            let mut desc = self.desc();
            (desc.shape, desc.strides) = (&target, None);
            return self.view(desc, 0);
        }
        let (old, strides) = (self.shape(), self.strides());
        match regroup(old, strides, &target) {
            Some(strides) => self.as_strided(&target, &strides, 0),
            None => bail!(
                NeedsCopy,
                "shape {old:?} with strides {strides:?} cannot become shape {shape:?} without a copy"
            ),
        }
    }

    /// The same bytes as another type, as `ndarray.view` does. If the element size changes, the
    /// last axis must be contiguous, and its extent changes. A new sub-byte type is packed.
    pub fn bitcast(&self, dtype: DType) -> Result<Self> {
        dtype.validate()?;
        if dtype == self.dtype() {
            return self.share();
        }
        let (from, mut desc) = (self.dtype(), self.desc());
        let (old_bits, new_bits) = (desc.element_bits(), dtype.element_bits(false));
        (desc.dtype, desc.flags) = (dtype, desc.flags.without(Flags::SUBBYTE_PADDED));
        if old_bits == new_bits {
            return self.view(desc, 0);
        }
        let Some((&extent, outer)) = self.shape().split_last() else {
            bail!(
                Invalid,
                "a 0-d {from} tensor cannot become {dtype}, which has another size"
            );
        };
        let (stride, empty) = (self.strides()[outer.len()], self.numel() == 0);
        if stride != 1 && extent != 1 && !empty {
            bail!(
                NeedsCopy,
                "the last axis has stride {stride}; it must be contiguous for {from} to become {dtype}"
            );
        }
        let rescale = |count: i64| {
            let (bits, each) = (i128::from(count) * i128::from(old_bits), new_bits as i128);
            i64::try_from(bits / each).ok().filter(|_| bits % each == 0)
        };
        let (mut shape, mut strides) = (Dims::new(), Dims::new());
        for (axis, (&extent, &stride)) in outer.iter().zip(self.strides()).enumerate() {
            shape.push(extent);
            strides.push(match rescale(stride) {
                Some(stride) => stride,
                None if extent == 1 || empty => 1,
                None => bail!(
                    NeedsCopy,
                    "strides[{axis}] is {stride} {from} elements, which is not a whole number of {dtype}"
                ),
            });
        }
        let Some(extent) = rescale(extent) else {
            bail!(
                Invalid,
                "the last axis has {extent} {from} elements, which is not a whole number of {dtype}"
            );
        };
        shape.push(extent);
        strides.push(1);
        (desc.shape, desc.strides) = (&shape, Some(&strides[..]));
        self.view(desc, 0)
    }

    /// The same layout with another type of the same size. Sub-byte elements are padded on both
    /// sides, which is how ml_dtypes keeps them. It is for this project's bindings, and may change.
    #[doc(hidden)]
    pub fn retype(&self, dtype: DType) -> Result<Self> {
        let (from, mut desc) = (self.dtype(), self.desc());
        if self.is_packed() || dtype.size() != from.size() {
            bail!(
                Unsupported,
                "elements of {from} cannot be viewed one for one as {dtype}"
            );
        }
        (desc.dtype, desc.flags) = (dtype, desc.flags | Flags::SUBBYTE_PADDED);
        self.view(desc, 0)
    }
}
