//! A copy of one element at a time, for every dtype and bit position.

use crate::{
    DType, MAX_RANK, Scalar,
    error::{Result, bail},
    tensor::{Strided, minifloat::Minifloat},
};

pub(super) fn check_cast(to: DType, from: DType) -> Result<()> {
    let is_number = |dtype: DType| dtype.name().is_some() && dtype.lanes() == 1;
    if to != from && !(is_number(to) && is_number(from)) {
        bail!(Unsupported, "cannot cast {from} to {to}");
    }
    if from.code() == DType::CODE_COMPLEX && to.code() != DType::CODE_COMPLEX {
        bail!(
            Unsupported,
            "cannot cast {from} to {to}: the imaginary part would be lost"
        );
    }
    Ok(())
}

/// The value as a float64, rounded to odd so that a second rounding gives the nearest.
fn sticky(value: i128) -> f64 {
    let size = value.unsigned_abs();
    let cut = (128 - size.leading_zeros()).saturating_sub(53);
    let kept = (size >> cut | u128::from(size & ((1 << cut) - 1) != 0)) << cut;
    (kept as f64).copysign(value as f64)
}

fn encode(dtype: DType, value: Scalar) -> u128 {
    let bits = u32::from(dtype.bits());
    if dtype.code() == DType::CODE_COMPLEX {
        let (re, im) = match value {
            Scalar::Complex(re, im) => (Scalar::Float(re), Scalar::Float(im)),
            real => (real, Scalar::Float(0.0)),
        };
        return encode(dtype.component(), re) | encode(dtype.component(), im) << (bits / 2);
    }
    let (integer, float) = match value {
        Scalar::Bool(v) => (Some(i128::from(v)), f64::from(u8::from(v))),
        Scalar::Int(v) => (Some(v.into()), v as f64),
        Scalar::UInt(v) => (Some(v.into()), v as f64),
        Scalar::Float(v) | Scalar::Complex(v, _) => (None, v),
    };
    let saturated =
        |low: i128, high: i128| integer.unwrap_or((float as i128).clamp(low, high)) as u128;
    let narrowable = integer.map_or(float, sticky);
    match dtype {
        DType::BOOL => (float != 0.0).into(),
        DType::FLOAT64 => float.to_bits().into(),
        DType::FLOAT32 => (narrowable as f32).to_bits().into(),
        _ => match Minifloat::of(dtype) {
            Some(format) => format.encode(narrowable).into(),
            None if dtype.code() == DType::CODE_UINT => saturated(0, (1 << bits) - 1),
            None => saturated(-1 << (bits - 1), (1 << (bits - 1)) - 1) & ((1 << bits) - 1),
        },
    }
}

/// # Safety
/// The two are reachable, disjoint and of one shape, and [`check_cast`] accepts their dtypes.
pub(super) unsafe fn copy(dst: &Strided<'_>, src: &Strided<'_>) {
    let whole = dst.dtype == src.dtype && dst.dtype.element_bits(false).is_multiple_of(8);
    let size = dst.dtype.size();
    let dense = |t: &Strided<'_>| crate::tensor::layout::is_contiguous(t.shape, t.strides);
    if whole && dense(dst) && dense(src) {
        // SAFETY: both are compact and disjoint.
        return unsafe {
            dst.first
                .copy_from_nonoverlapping(src.first, dst.nbytes() as usize)
        };
    }
    let mut index = [0; MAX_RANK];
    let (mut to, mut from) = (0i64, 0i64);
    for _ in 0..dst.numel {
        // SAFETY: both offsets are those of elements.
        unsafe {
            if whole {
                let source = src.first.offset(from as isize * size as isize);
                source.copy_to_nonoverlapping(dst.first.offset(to as isize * size as isize), size);
            } else {
                copy_element(dst, to, src, from);
            }
        }
        for (axis, &extent) in dst.shape.iter().enumerate().rev() {
            if index[axis] + 1 < extent {
                index[axis] += 1;
                to += dst.strides[axis];
                from += src.strides[axis];
                break;
            }
            to -= dst.strides[axis] * index[axis];
            from -= src.strides[axis] * index[axis];
            index[axis] = 0;
        }
    }
}

unsafe fn copy_element(dst: &Strided<'_>, to: i64, src: &Strided<'_>, from: i64) {
    let (width, used) = (dst.element_bits(), dst.dtype.element_bits(false));
    let start = |t: &Strided<'_>, offset: i64| i128::from(offset) * i128::from(t.element_bits());
    // SAFETY: the caller's offsets are those of elements, and every bit is inside one.
    unsafe {
        let cast = (dst.dtype != src.dtype)
            .then(|| Scalar::decode(src.dtype, src.lane_bits(from, 0)))
            .flatten()
            .map(|value| encode(dst.dtype, value));
        if let Some(value) = cast
            && width.is_multiple_of(8)
        {
            let place = dst.first.offset((start(dst, to) >> 3) as isize);
            return place.copy_from(value.to_le_bytes().as_ptr(), width as usize / 8);
        }
        for bit in 0..width {
            let (to, from) = (
                start(dst, to) + i128::from(bit),
                start(src, from) + i128::from(bit),
            );
            let value = match cast {
                _ if bit >= used => 0,
                Some(value) => (value >> bit) as u8,
                None => *src.first.offset((from >> 3) as isize) >> (from & 7),
            };
            let byte = dst.first.offset((to >> 3) as isize);
            *byte = *byte & !(1 << (to & 7)) | (value & 1) << (to & 7);
        }
    }
}
