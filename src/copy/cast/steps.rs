//! The loops that casts are made of. Each is a function of one number, free of branches so that the
//! compiler vectorises it, and is compiled once for every instruction set.

use crate::{
    DType,
    copy::{
        arch::{self, Isa},
        kernels::lanewise::Step,
    },
    tensor::minifloat::{Minifloat, Specials},
};

/// The [`Step`] for a function of one number. What comes before it runs once for each call.
macro_rules! step {
    ($isa:expr, |$x:ident: $from:ty| -> $to:ty $body:block) => {
        step!($isa, _dtype => {} |$x: $from| -> $to $body)
    };
    ($isa:expr, $dtype:ident => {$($setup:tt)*} |$x:ident: $from:ty| -> $to:ty $body:block) => {{
        struct This;
        impl $crate::copy::kernels::lanewise::Lanewise for This {
            type From = $from;
            type To = $to;
            #[inline(always)]
            fn function($dtype: DType) -> impl Fn($from) -> $to {
                $($setup)*
                #[inline(always)]
                move |$x| $body
            }
        }
        $isa.step::<This>()
    }};
}
pub(super) use step;

pub fn is_integer(dtype: DType) -> bool {
    matches!(dtype.code(), DType::CODE_INT | DType::CODE_UINT)
}

/// Wraps or extends integers from one size in bytes to another.
pub fn resize(isa: Isa, to: usize, from: usize, signed: bool) -> Step {
    macro_rules! among {
        ($($signed:pat, $from:ty => $($to:ty)*;)*) => {
            match signed {
                $($($signed if (from, to) == (size_of::<$from>(), size_of::<$to>()) => {
                    step!(isa, |x: $from| -> $to { x as $to })
                })*)*
                _ => unreachable!("no integers of {from} and {to} bytes"),
            }
        };
    }
    among! {
        true, i8 => i16 i32 i64;
        true, i16 => i32 i64;
        true, i32 => i64;
        _, u8 => u16 u32 u64;
        _, u16 => u8 u32 u64;
        _, u32 => u8 u16 u64;
        _, u64 => u8 u16 u32 u128;
    }
}

/// Rounds to the nearest float32 or float64.
pub fn to_float(isa: Isa, to: DType, from: DType) -> Step {
    macro_rules! among {
        ($($name:ident $from:ty),*) => {
            match (from, to) {
                (DType::FLOAT64, _) => step!(isa, |x: f64| -> f32 { x as f32 }),
                (DType::FLOAT32, _) => step!(isa, |x: f32| -> f64 { x as f64 }),
                $((DType::$name, DType::FLOAT32) => step!(isa, |x: $from| -> f32 { x as f32 }),
                (DType::$name, _) => step!(isa, |x: $from| -> f64 { x as f64 }),)*
                _ => unreachable!("{from} is not an integer"),
            }
        };
    }
    among!(INT8 i8, INT16 i16, INT32 i32, INT64 i64, UINT8 u8, UINT16 u16, UINT32 u32, UINT64 u64)
}

/// Truncates a float32 or float64 and saturates, as `as` does, in a form that vectorises.
pub fn to_integer(isa: Isa, to: DType, from: DType) -> Step {
    macro_rules! saturating {
        ($from:ty, $to:ty, $through:ty) => {
            step!(isa, |x: $from| -> $to {
                const LOW: $from = <$to>::MIN as $from;
                const HIGH: $from = <$to>::MAX as $from;
                // A float that cannot hold the largest integer has rounded it up.
                const IS_EXACT: bool = <$to>::BITS < <$from>::MANTISSA_DIGITS;
                // The comparison with `LOW` may take a NaN to it.
                const NAN_IS_DONE: bool = LOW == 0.0 && arch::MAXIMUM_DROPS_NAN;
                let inside = if !NAN_IS_DONE && x.is_nan() { 0.0 } else { x };
                let inside = if inside > LOW { inside } else { LOW };
                let beyond = if IS_EXACT { HIGH } else { 0.0 };
                let inside = if inside < HIGH { inside } else { beyond };
                // SAFETY: it is a number within the integer's range.
                let whole = unsafe { inside.to_int_unchecked::<$through>() };
                // The clamp changes nothing, but lets the compiler narrow with one instruction.
                let whole = whole.clamp(<$to>::MIN as $through, <$to>::MAX as $through) as $to;
                let overflows = !IS_EXACT && x >= HIGH;
                if overflows { <$to>::MAX } else { whole }
            })
        };
    }
    macro_rules! among {
        ($($name:ident $to:ty: $through:ty),*) => {
            match (to, from) {
                $((DType::$name, DType::FLOAT32) => saturating!(f32, $to, $through),
                (DType::$name, _) => saturating!(f64, $to, $through),)*
                _ => unreachable!("{to} is not an integer"),
            }
        };
    }
    among!(INT8 i8: i32, INT16 i16: i32, INT32 i32: i32, INT64 i64: i64, UINT8 u8: i32, UINT16 u16: i32, UINT32 u32: u32, UINT64 u64: u64)
}

/// Takes a 64-bit integer to float64, or a float64 to float32, setting the last bit if it is inexact.
pub fn to_odd(isa: Isa, from: DType) -> Step {
    /// Folds the 11 bits that a float64 may lack into the one above them.
    #[inline(always)]
    fn sticky(bits: u64, size: u64) -> u64 {
        let folded = (bits | ((bits & 0x7ff) + 0x7ff)) & !0x7ff;
        if size >> 53 == 0 { bits } else { folded }
    }
    match from {
        DType::INT64 => step!(isa, |x: i64| -> f64 {
            sticky(x as u64, x.unsigned_abs()) as i64 as f64
        }),
        DType::UINT64 => step!(isa, |x: u64| -> f64 { sticky(x, x) as f64 }),
        _ => step!(isa, |x: f64| -> u32 {
            let nearest = x as f32;
            let (size, rounded) = (x.abs(), f64::from(nearest).abs());
            let (above, below) = (u32::from(rounded > size), u32::from(rounded < size));
            (nearest.to_bits() - above) | above | below
        }),
    }
}

/// Tests numbers of `size` bytes, of the step's dtype, for being anything but zero.
pub fn nonzero(isa: Isa, size: usize) -> Step {
    fn value_bits(dtype: DType) -> u64 {
        let is_float = !(is_integer(dtype) || dtype == DType::BOOL);
        let one_zero =
            Minifloat::of(dtype).is_some_and(|f| f.specials == Specials::NanNegativeZero);
        u64::MAX >> (64 - dtype.bits() + u8::from(is_float && !one_zero))
    }
    macro_rules! of {
        ($from:ty) => {
            step!(isa, dtype => { let mask = value_bits(dtype) as $from; } |x: $from| -> u8 { u8::from(x & mask != 0) })
        };
    }
    match size {
        1 => of!(u8),
        2 => of!(u16),
        4 => of!(u32),
        _ => of!(u64),
    }
}

/// The bits of an integer that is smaller than a byte, and its sign bit if it has one.
fn small_fields(dtype: DType) -> (u8, u8) {
    let signed = dtype.code() == DType::CODE_INT;
    let bits = dtype.bits();
    ((1 << bits) - 1, u8::from(signed) << (bits - 1))
}

pub fn extend_small(isa: Isa) -> Step {
    step!(isa, dtype => { let (mask, sign) = small_fields(dtype); } |x: u8| -> u8 {
        ((x & mask) ^ sign).wrapping_sub(sign)
    })
}

pub fn wrap_small(isa: Isa) -> Step {
    step!(isa, dtype => { let (mask, _) = small_fields(dtype); } |x: u8| -> u8 { x & mask })
}

pub fn clamp_small(isa: Isa) -> Step {
    step!(isa, dtype => {
        let (mask, sign) = small_fields(dtype);
        let (low, high) = (-(sign as i8), (mask - sign) as i8);
    } |x: i8| -> u8 { x.max(low).min(high) as u8 & mask })
}

/// The steps that spread each packed byte over one byte for each element, and that gather them.
pub fn unpack_and_pack(isa: Isa, bits: usize) -> Option<(Step, Step)> {
    match bits {
        4 => Some((
            step!(isa, |x: u8| -> u16 {
                (u16::from(x) | u16::from(x) << 4) & 0x0f0f
            }),
            step!(isa, |x: u16| -> u8 { (x & 0x0f | x >> 4 & 0xf0) as u8 }),
        )),
        2 => Some((
            step!(isa, |x: u8| -> u32 {
                let halves = u32::from(x) | u32::from(x) << 12;
                (halves | halves << 6) & 0x0303_0303
            }),
            step!(isa, |x: u32| -> u8 {
                ((x & 0x0303_0303).wrapping_mul(0x0104_1040) >> 24) as u8
            }),
        )),
        _ => None,
    }
}
