//! The floats narrower than float32, described by their fields and converted one value at a time.
//! This is the definition that faster code is tested against. It follows ml_dtypes, but rounds once.

use super::dtype::DType;

/// What a format does with its highest exponent, and with its sign.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Specials {
    /// The highest exponent is infinity or NaN.
    Ieee,
    /// No infinity; all ones, with either sign, is NaN.
    NanAllOnes,
    /// No infinity; the pattern of negative zero is NaN.
    NanNegativeZero,
    /// Every pattern is a number.
    Finite,
    /// No sign, zero or subnormals; all ones is NaN.
    PowerOfTwo,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Minifloat {
    pub exponent_bits: u32,
    pub mantissa_bits: u32,
    pub bias: i32,
    pub specials: Specials,
}

/// Two to a power that is well inside a float64's range.
fn exp2(power: i32) -> f64 {
    f64::from_bits(((power + 1023) as u64) << 52)
}

impl Minifloat {
    /// The format of a scalar dtype, if it is a narrow float.
    #[inline]
    pub const fn of(dtype: DType) -> Option<Self> {
        use Specials::*;
        let (exponent_bits, mantissa_bits, bias, specials) = match dtype {
            DType::FLOAT16 => (5, 10, 15, Ieee),
            DType::BFLOAT16 => (8, 7, 127, Ieee),
            DType::FLOAT8_E3M4 => (3, 4, 3, Ieee),
            DType::FLOAT8_E4M3 => (4, 3, 7, Ieee),
            DType::FLOAT8_E4M3B11FNUZ => (4, 3, 11, NanNegativeZero),
            DType::FLOAT8_E4M3FN => (4, 3, 7, NanAllOnes),
            DType::FLOAT8_E4M3FNUZ => (4, 3, 8, NanNegativeZero),
            DType::FLOAT8_E5M2 => (5, 2, 15, Ieee),
            DType::FLOAT8_E5M2FNUZ => (5, 2, 16, NanNegativeZero),
            DType::FLOAT8_E8M0FNU => (8, 0, 127, PowerOfTwo),
            DType::FLOAT6_E2M3FN => (2, 3, 1, Finite),
            DType::FLOAT6_E3M2FN => (3, 2, 3, Finite),
            DType::FLOAT4_E2M1FN => (2, 1, 1, Finite),
            _ => return None,
        };
        Some(Self {
            exponent_bits,
            mantissa_bits,
            bias,
            specials,
        })
    }

    pub const fn sign_bit(self) -> u32 {
        1 << (self.exponent_bits + self.mantissa_bits)
    }

    /// The pattern of the largest finite value.
    pub const fn max_finite(self) -> u32 {
        match self.specials {
            Specials::Ieee => self.sign_bit() - (1 << self.mantissa_bits) - 1,
            Specials::NanAllOnes | Specials::PowerOfTwo => self.sign_bit() - 2,
            Specials::NanNegativeZero | Specials::Finite => self.sign_bit() - 1,
        }
    }

    /// The pattern for a positive NaN. A format without one uses its negative zero.
    pub const fn nan(self) -> u32 {
        match self.specials {
            Specials::Ieee => (self.max_finite() + 1) | 1 << (self.mantissa_bits - 1),
            Specials::NanAllOnes | Specials::PowerOfTwo => self.sign_bit() - 1,
            Specials::NanNegativeZero | Specials::Finite => self.sign_bit(),
        }
    }

    /// The pattern for too large a positive value.
    pub const fn overflow(self) -> u32 {
        match self.specials {
            Specials::Finite => self.max_finite(),
            _ => self.max_finite() + 1,
        }
    }

    /// The value of a pattern, exactly.
    pub fn decode(self, bits: u32) -> f64 {
        let magnitude = bits & (self.sign_bit() - 1);
        let negative = bits & self.sign_bit() != 0;
        let exponent = (magnitude >> self.mantissa_bits) as i32;
        let mantissa = magnitude & ((1 << self.mantissa_bits) - 1);
        let scale = |exponent: i32| exp2(exponent - self.bias - self.mantissa_bits as i32);
        let value = match self.specials {
            Specials::Ieee if magnitude == self.max_finite() + 1 => f64::INFINITY,
            Specials::NanNegativeZero if negative && magnitude == 0 => f64::NAN,
            _ if magnitude > self.max_finite() => f64::NAN,
            Specials::PowerOfTwo => scale(exponent),
            _ if exponent == 0 => f64::from(mantissa) * scale(1),
            _ => f64::from(mantissa | 1 << self.mantissa_bits) * scale(exponent),
        };
        if negative { -value } else { value }
    }

    /// The pattern nearest to `value`, ties to even. Too large a value becomes infinity, or NaN in a
    /// format without one, or the largest value in a format with neither.
    pub fn encode(self, value: f64) -> u32 {
        let sign = u32::from(value.is_sign_negative()) * self.sign_bit();
        let unsigned = self.specials == Specials::PowerOfTwo;
        match self.specials {
            Specials::PowerOfTwo if value.is_nan() || value <= 0.0 => return self.nan(),
            Specials::Finite if value.is_nan() => return sign ^ self.nan(),
            _ if value.is_nan() => return sign | self.nan(),
            _ => {}
        }
        // Every format overflows long before this cap, which keeps the arithmetic below in range.
        let size = value.abs().min(exp2(200));
        let lowest = i32::from(!unsigned) - self.bias;
        let exponent = ((size.to_bits() >> 52) as i32 - 1023).max(lowest);
        let steps = (size * exp2(self.mantissa_bits as i32 - exponent)).round_ties_even() as u32;
        // `steps` includes the implicit bit, and a carry out of it raises the exponent.
        let magnitude = (((exponent - lowest) as u32) << self.mantissa_bits) + steps;
        let magnitude = magnitude.saturating_sub(unsigned.into());
        match self.specials {
            Specials::NanNegativeZero if magnitude == 0 => 0,
            _ => sign | magnitude.min(self.overflow()),
        }
    }
}
