//! Reading one element of any numeric dtype, at any bit position.

use super::{dtype::DType, handle::Tensor, minifloat::Minifloat};
use crate::error::{Result, error};

/// One element's value, widened without loss.
#[derive(Debug, Clone, Copy, PartialEq)]
#[non_exhaustive]
pub enum Scalar {
    /// A boolean.
    Bool(bool),
    /// A signed integer.
    Int(i64),
    /// An unsigned integer.
    UInt(u64),
    /// A real number.
    Float(f64),
    /// A complex number: its real and imaginary parts.
    Complex(f64, f64),
}

fn decode_float(dtype: DType, raw: u128) -> Option<f64> {
    match dtype {
        DType::FLOAT32 => Some(f32::from_bits(raw as u32).into()),
        DType::FLOAT64 => Some(f64::from_bits(raw as u64)),
        _ => Some(Minifloat::of(dtype)?.decode(raw as u32)),
    }
}

impl Scalar {
    /// The value of one lane's bits, if the type is a number that we know.
    pub(crate) fn decode(dtype: DType, raw: u128) -> Option<Self> {
        let (bits, part) = (u32::from(dtype.bits()), dtype.component());
        Some(match dtype.code() {
            DType::CODE_INT if bits <= 64 => Self::Int((raw as i64) << (64 - bits) >> (64 - bits)),
            DType::CODE_UINT if bits <= 64 => Self::UInt(raw as u64),
            DType::CODE_COMPLEX => {
                let half = bits / 2;
                Self::Complex(
                    decode_float(part, raw & ((1 << half) - 1))?,
                    decode_float(part, raw >> half)?,
                )
            }
            code if code == DType::BOOL.code() => Self::Bool(raw != 0),
            _ => Self::Float(decode_float(part, raw)?),
        })
    }
}

impl Tensor {
    /// The element at `index`, whatever its numeric dtype. Negative entries count from the end.
    pub fn item(&self, index: &[i64]) -> Result<Scalar> {
        let (elements, dtype) = (self.strided(), self.dtype());
        elements.check_readable("the tensor")?;
        let offset = elements.offset_of(index)?;
        // SAFETY: the device and the index were checked, and every dtype has a first lane.
        let raw = unsafe { elements.lane_bits(offset, 0) };
        Scalar::decode(dtype, raw)
            .filter(|_| dtype.lanes() == 1)
            .ok_or_else(|| error!(Unsupported, "an element of dtype {dtype} is not one number"))
    }
}
