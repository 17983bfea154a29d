//! Reading one element of any numeric dtype, at any bit position.

use super::{DType, Strided, Tensor, minifloat::Minifloat};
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

impl DType {
    /// The type of a complex number's parts, or of a vector's lanes, or else this type.
    pub(crate) fn component(self) -> Self {
        match self.code() {
            Self::CODE_COMPLEX => Self::new(Self::FLOAT32.code(), self.bits() / 2, 1),
            code => Self::new(code, self.bits(), 1),
        }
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

impl Strided<'_> {
    /// The bits of one lane of the element at `offset`, or its lowest 128 if it has more. Packed
    /// elements fill each byte from its lowest bit.
    ///
    /// # Safety
    /// The CPU can reach the memory, `offset` is an element's, and `lane` is one of the dtype's.
    pub unsafe fn lane_bits(&self, offset: i64, lane: u16) -> u128 {
        let bits = u32::from(self.dtype.bits());
        let start = i128::from(offset) * i128::from(self.element_bits())
            + i128::from(lane) * i128::from(bits);
        let (shift, kept) = ((start & 7) as u32, bits.min(128));
        let len = (shift + kept).div_ceil(8).min(16) as usize;
        let mut bytes = [0u8; 16];
        // SAFETY: these bytes hold the lane, which the caller says is inside the tensor.
        unsafe {
            self.first
                .offset((start >> 3) as isize)
                .copy_to_nonoverlapping(bytes.as_mut_ptr(), len)
        };
        (u128::from_le_bytes(bytes) >> shift) & (u128::MAX >> (128 - kept))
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
