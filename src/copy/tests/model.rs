//! The naive copy that every kernel must equal: one element at a time, through exact values.

use crate::{
    DType, Scalar,
    tensor::{Strided, minifloat::Minifloat},
};

/// The value as a float64, rounded to odd so that a second rounding gives the nearest.
fn sticky(value: i128) -> f64 {
    let size = value.unsigned_abs();
    let cut = (128 - size.leading_zeros()).saturating_sub(53);
    let kept = (size >> cut | u128::from(size & ((1 << cut) - 1) != 0)) << cut;
    (kept as f64).copysign(value as f64)
}

/// Between the IEEE types, and from bfloat16, a NaN keeps its sign and what fits of its payload.
fn nan_with_payload(to: DType, from: DType, raw: u128) -> Option<u128> {
    let mantissa = |dtype| match dtype {
        DType::BFLOAT16 => Some(7),
        DType::FLOAT16 => Some(10),
        DType::FLOAT32 => Some(23),
        DType::FLOAT64 => Some(52),
        _ => None,
    };
    if (to, from) == (DType::FLOAT32, DType::BFLOAT16) {
        return Some(raw << 16);
    }
    let kept = mantissa(to).filter(|_| to != DType::BFLOAT16)?;
    let had = mantissa(from)?;
    let sign = raw >> (from.bits() - 1) << (to.bits() - 1);
    let quiet = (1 << (to.bits() - 1)) - (1 << (kept - 1));
    Some(sign | quiet | (raw & ((1 << had) - 1)) << kept >> had)
}

/// The bits of one element after a cast.
pub fn cast(to: DType, from: DType, raw: u128) -> u128 {
    let bits = u32::from(to.bits());
    if to == from {
        return raw;
    }
    if to.code() == DType::CODE_COMPLEX {
        let (part, from_part) = (to.component(), from.component());
        let real = cast(part, from_part, raw & ((1 << from_part.bits()) - 1));
        return match from.code() {
            DType::CODE_COMPLEX => {
                real | cast(part, from_part, raw >> from_part.bits()) << (bits / 2)
            }
            _ => real,
        };
    }
    let (integer, float) = match Scalar::decode(from, raw).unwrap() {
        Scalar::Bool(v) => (Some(i128::from(v)), f64::from(u8::from(v))),
        Scalar::Int(v) => (Some(v.into()), v as f64),
        Scalar::UInt(v) => (Some(v.into()), v as f64),
        Scalar::Float(v) | Scalar::Complex(v, _) => (None, v),
    };
    if float.is_nan()
        && let Some(nan) = nan_with_payload(to, from, raw)
    {
        return nan;
    }
    let whole = |low: i128, high: i128| {
        integer.unwrap_or((float as i128).clamp(low, high)) as u128 & ((1 << bits) - 1)
    };
    let narrowable = integer.map_or(float, sticky);
    match (to, Minifloat::of(to)) {
        (DType::BOOL, _) => (float != 0.0).into(),
        (DType::FLOAT64, _) => float.to_bits().into(),
        (DType::FLOAT32, _) => (narrowable as f32).to_bits().into(),
        (_, Some(format)) => format.encode(narrowable).into(),
        _ if to.code() == DType::CODE_UINT => whole(0, (1 << bits) - 1),
        _ => whole(-1 << (bits - 1), (1 << (bits - 1)) - 1),
    }
}

/// # Safety
/// The two are disjoint and of one shape, and `dst` is writable.
pub unsafe fn copy(dst: &Strided<'_>, src: &Strided<'_>) {
    // SAFETY: the conditions are the caller's.
    unsafe {
        convert(
            dst,
            src,
            (dst.dtype != src.dtype).then_some(|_: &[i64], raw| cast(dst.dtype, src.dtype, raw)),
        )
    }
}

/// The bits of one element after it is scaled and shifted.
pub fn scaled(to: DType, from: DType, raw: u128, [scale, shift]: [f64; 2], round: bool) -> u128 {
    let is_integer = |dtype: DType| matches!(dtype.code(), DType::CODE_INT | DType::CODE_UINT);
    let is_wide = |dtype: DType| dtype.bits() == 64 || is_integer(dtype) && dtype.bits() == 32;
    macro_rules! in_type {
        ($float:ty, $dtype:expr) => {{
            let result = <$float>::from_bits(cast($dtype, from, raw) as _) * scale as $float
                + shift as $float;
            let result = if round && is_integer(to) {
                result.round_ties_even()
            } else {
                result
            };
            cast(to, $dtype, result.to_bits().into())
        }};
    }
    match is_wide(to) || is_wide(from) {
        true => in_type!(f64, DType::FLOAT64),
        false => in_type!(f32, DType::FLOAT32),
    }
}

/// As [`copy`], with each element's bits worked out by `value` from its index and its source's, if that is given.
pub unsafe fn convert(
    dst: &Strided<'_>,
    src: &Strided<'_>,
    value: Option<impl Fn(&[i64], u128) -> u128>,
) {
    let mut index = vec![0; dst.shape.len()];
    let (mut to, mut from) = (0, 0);
    let (dst_bits, src_bits) = (i64::from(dst.element_bits()), i64::from(src.element_bits()));
    let used = i64::from(dst.dtype.element_bits(false));
    for _ in 0..dst.numel {
        let place = |bit: i64| dst.first.wrapping_offset((bit >> 3) as isize);
        let source = |bit: i64| src.first.wrapping_offset((bit >> 3) as isize);
        // SAFETY: both offsets are those of elements, and every bit is inside one.
        unsafe {
            let value = value
                .as_ref()
                .map(|value| value(&index, src.lane_bits(from, 0)));
            match value {
                None if (dst_bits | src_bits) % 8 == 0 => {
                    place(to * dst_bits).copy_from(source(from * src_bits), dst_bits as usize / 8)
                }
                Some(value) if dst_bits % 8 == 0 => place(to * dst_bits)
                    .copy_from(value.to_le_bytes().as_ptr(), dst_bits as usize / 8),
                _ => {
                    for bit in 0..if used > 8 { used } else { dst_bits } {
                        let (to, from) = (to * dst_bits + bit, from * src_bits + bit);
                        let set = match value {
                            _ if bit >= used => 0,
                            Some(value) => (value >> bit) as u8,
                            None => *source(from) >> (from & 7),
                        };
                        *place(to) = *place(to) & !(1 << (to & 7)) | (set & 1) << (to & 7);
                    }
                }
            }
        }
        for axis in (0..index.len()).rev() {
            let wraps = index[axis] + 1 == dst.shape[axis];
            let step = if wraps { -index[axis] } else { 1 };
            index[axis] += step;
            to += step * dst.strides[axis];
            from += step * src.strides[axis];
            if !wraps {
                break;
            }
        }
    }
}
