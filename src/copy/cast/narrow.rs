//! Steps between float32 and the floats narrower than it, which [`Minifloat`] defines.

use super::steps::step;
use crate::{
    DType,
    copy::{arch::Isa, kernels::lanewise::Step},
    tensor::minifloat::{Minifloat, Specials},
};

const INFINITY: i32 = 0x7f80_0000;
const QUIET_NAN: i32 = 0x7fc0_0000;

/// A format with a sign and subnormals, in terms of a float32's bits. They are signed because AVX2
/// compares only signed integers.
#[derive(Clone, Copy)]
struct Fields {
    format: Minifloat,
    sign_at: u32,
    /// The mantissa bits that the format lacks.
    shift: u32,
    /// The difference between the two biases, in a float32's exponent field.
    rebias: i32,
    smallest_normal: i32,
    /// A float whose last bit is worth the format's smallest subnormal.
    aligner: f32,
}

impl Fields {
    #[inline(always)]
    fn of(dtype: DType) -> Self {
        let format = Minifloat::of(dtype).expect("a chain gives these steps a narrow float");
        let (shift, rebias) = (23 - format.mantissa_bits, (127 - format.bias) << 23);
        let smallest_normal = rebias + (1 << 23);
        let aligner = f32::from_bits(smallest_normal as u32 + (shift << 23));
        Self {
            format,
            sign_at: format.sign_bit().ilog2(),
            shift,
            rebias,
            smallest_normal,
            aligner,
        }
    }

    /// The nearest pattern to a magnitude, as if the exponent had no upper limit.
    #[inline(always)]
    fn round(self, size: i32) -> i32 {
        let below_half = (1 << (self.shift - 1)) - 1;
        let normal = (size + (below_half - self.rebias) + (size >> self.shift & 1)) >> self.shift;
        let aligned = f32::from_bits(size as u32) + self.aligner;
        let subnormal = aligned.to_bits().wrapping_sub(self.aligner.to_bits()) as i32;
        let is_small = size < self.smallest_normal;
        if is_small { subnormal } else { normal }
    }

    /// The float32 for a finite magnitude.
    #[inline(always)]
    fn widen(self, size: i32) -> i32 {
        let normal = (size << self.shift) + self.rebias;
        let subnormal = f32::from_bits(self.aligner.to_bits() | size as u32) - self.aligner;
        if normal < self.smallest_normal {
            subnormal.to_bits() as i32
        } else {
            normal
        }
    }
}

/// The steps from float32 to float16 and back. As the instructions do it, a NaN is made quiet, and
/// keeps what fits of its payload.
fn float16(isa: Isa) -> (Step, Step) {
    let encode = step!(Isa::Portable, |x: i32| -> u16 {
        let size = x & i32::MAX;
        let result = match size > INFINITY {
            true => 0x7e00 | size >> 13 & 0x3ff,
            false => Fields::of(DType::FLOAT16).round(size).min(0x7c00),
        };
        (result | x >> 16 & 0x8000) as u16
    });
    let decode = step!(Isa::Portable, |x: u16| -> i32 {
        let (sign, size) = (i32::from(x & 0x8000) << 16, i32::from(x & 0x7fff));
        let finite = Fields::of(DType::FLOAT16).widen(size);
        let nan = QUIET_NAN | size << 13;
        let special = if size > 0x7c00 { nan } else { INFINITY };
        sign | if size >= 0x7c00 { special } else { finite }
    });
    isa.kernels().float16.unwrap_or((encode, decode))
}

/// From float32.
pub fn encode(isa: Isa, to: DType) -> Step {
    match (to, Minifloat::of(to).map(|format| format.specials)) {
        (DType::FLOAT16, _) => float16(isa).0,
        (DType::BFLOAT16, _) => step!(isa, |x: f32| -> i16 {
            let bits = x.to_bits() as i32;
            let rounded = bits.wrapping_add(0x7fff + (bits >> 16 & 1));
            let nan = bits & i32::MIN | QUIET_NAN;
            ((if x.is_nan() { nan } else { rounded }) >> 16) as i16
        }),
        (_, Some(Specials::PowerOfTwo)) => step!(isa, |x: i32| -> u8 {
            let rounded = (x.min(INFINITY) + 0x0040_0000) >> 23;
            // The lowest two powers meet among the subnormals.
            let nearest = if x < 0x0060_0000 { 0 } else { rounded };
            (if x > 0 { nearest } else { 0xff }) as u8
        }),
        (_, Some(Specials::NanNegativeZero)) => {
            step!(isa, dtype => { let fields = Fields::of(dtype); } |x: i32| -> u8 {
                let size = fields.round(x & i32::MAX).min(0x80);
                (if size == 0 { 0 } else { size | x >> 24 & 0x80 }) as u8
            })
        }
        _ => step!(isa, dtype => {
            let fields = Fields::of(dtype);
            let overflow = fields.format.overflow() as i32;
            let nan = fields.format.nan() as i32;
        } |x: i32| -> u8 {
            let size = x & i32::MAX;
            let result = if size > INFINITY { nan } else { fields.round(size).min(overflow) };
            (result ^ (x >> 31 & 1 << fields.sign_at)) as u8
        }),
    }
}

/// What [`decode`] gives. A bfloat16 holds every smaller float, and a vector holds twice as many.
pub fn widened(from: DType) -> DType {
    if from.size() == 1 {
        DType::BFLOAT16
    } else {
        DType::FLOAT32
    }
}

/// To the [`widened`] type, exactly.
pub fn decode(isa: Isa, from: DType) -> Step {
    match from {
        DType::FLOAT16 => float16(isa).1,
        DType::BFLOAT16 => step!(isa, |x: u16| -> u32 { u32::from(x) << 16 }),
        DType::FLOAT8_E8M0FNU => step!(isa, |x: u8| -> u16 {
            u16::from(x) << 7 | if x == 0 || x == 0xff { 0x40 } else { 0 }
        }),
        _ => step!(isa, dtype => {
            let Fields { format, sign_at, .. } = Fields::of(dtype);
            let (sign_bit, largest) = (format.sign_bit() as i16, format.max_finite() as i16);
            let infinity = if format.specials == Specials::Ieee { largest + 1 } else { -1 };
            let lone_nan = if format.specials == Specials::NanNegativeZero { sign_bit } else { -1 };
            // From a magnitude to its bfloat16 is a concave line, which bends at each power of two
            // among the subnormals. So it is the least of its straight parts.
            let mantissa_bits = format.mantissa_bits as i32;
            let heights = [0, 1, 2, 3, 4].map(|part| match part <= mantissa_bits {
                true => ((127 - format.bias - mantissa_bits + part) << 7) as u16,
                false => 0x8000,
            });
            let sign_scale = 1i16 << (15 - sign_at);
        } |x: u8| -> i16 {
            let x = i16::from(x);
            let size = x & (sign_bit - 1);
            let part = |at: usize| ((size as u16) << (7 - at)) + heights[at];
            let number = part(0).min(part(1)).min(part(2)).min(part(3)).min(part(4)) as i16;
            let number = if size == 0 { 0 } else { number };
            let special = if size == infinity { 0x7f80 } else { 0x7fc0 };
            let result = if (size > largest) | (x == lone_nan) { special } else { number };
            result | x.wrapping_mul(sign_scale) & i16::MIN
        }),
    }
}
