//! From each quantised block to its values. Every product and sum is rounded where the gguf package
//! rounds it, so the bits are the same.

use std::hint::black_box;

use crate::{
    DType,
    copy::{Converter, Lanewise},
};

/// What the 16 codes of IQ4_NL and IQ4_XS stand for.
const NON_LINEAR: [i8; 16] = [
    -127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113,
];

/// Twice the values of a float4_e2m1fn.
const DOUBLED_FLOAT4: [i8; 16] = [0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12];

/// The float16 that starts at a byte.
#[inline(always)]
fn half(block: &[u8], at: usize) -> f32 {
    let bits = i32::from(i16::from_le_bytes(
        *block[at..].first_chunk().unwrap_or(&[0; 2]),
    ));
    // The sign stays where it was extended to.
    let moved = (bits << 13) as u32 & 0x8fff_e000;
    f32::from_bits(match bits & 0x7c00 {
        0x400..0x7c00 => moved + (112 << 23),
        // Multiplying a subnormal float32 would be slow.
        0 => ((bits & 0x3ff) as f32 / 16_777_216.0).to_bits() | moved & 1 << 31,
        _ => moved | 0xff << 23,
    })
}

/// The value of each code. The codes pass through memory, since only then does the compiler work them out
/// as one vector of bytes, and widen them straight from there.
#[inline(always)]
fn values<const N: usize>(code: impl Fn(usize) -> i8, value: impl Fn(f32) -> f32) -> [f32; N] {
    let codes: [i8; N] = each(code);
    let codes = black_box(&codes);
    each(|at| value(codes[at].into()))
}

/// The value of each code that stands for an entry of a table.
#[inline(always)]
fn looked_up(codes: [u8; 32], table: [i8; 16], scale: f32) -> [f32; 32] {
    values(|at| table[usize::from(codes[at] & 15)], |code| scale * code)
}

/// The low halves of 16 bytes, and then their high halves.
#[inline(always)]
fn nibbles(bytes: &[u8]) -> [u8; 32] {
    let mut codes = [0; 32];
    for at in 0..16 {
        (codes[at], codes[at + 16]) = (bytes[at] & 15, bytes[at] >> 4);
    }
    *black_box(&codes)
}

/// As [`nibbles`] of the bytes after the first four, whose bits are the fifth of each code.
#[inline(always)]
fn five_bits(bytes: &[u8]) -> [u8; 32] {
    let (low, high): (_, [u8; 32]) = (nibbles(&bytes[4..]), each(|at| bytes[at / 8]));
    let high = black_box(&high);
    each(|at| low[at] | if high[at] & 1 << (at % 8) == 0 { 0 } else { 16 })
}

/// `array::from_fn`, which is sure to be compiled with its caller's instruction set.
#[inline(always)]
fn each<T: Copy + Default, const N: usize>(value: impl Fn(usize) -> T) -> [T; N] {
    let mut all = [T::default(); N];
    for (at, one) in all.iter_mut().enumerate() {
        *one = value(at);
    }
    all
}

/// A block of 256 values, as runs of `N` that each have a scale.
#[inline(always)]
fn runs<const N: usize>(run: impl Fn(usize) -> [f32; N]) -> [f32; 256] {
    let mut all = [0.0; 256];
    for (number, values) in all.as_chunks_mut().0.iter_mut().enumerate() {
        *values = run(number);
    }
    all
}

/// The two-bit codes of a run of 16. Each 32 bytes hold 128 of them, a pair of bits at a time.
#[inline(always)]
fn two_bits(bytes: &[u8], run: usize) -> [u8; 16] {
    let (bytes, shift) = (&bytes[run / 8 * 32 + run % 2 * 16..][..16], run / 2 % 4 * 2);
    each(|at| bytes[at] >> shift & 3)
}

/// The scale and the minimum of a run of Q4_K or Q5_K, which are six bits each.
#[inline(always)]
fn scale_and_minimum(block: &[u8], run: usize) -> (f32, f32) {
    let six = &block[4..16];
    let (scale, minimum) = match run {
        ..4 => (six[run] & 63, six[run + 4] & 63),
        _ => (
            six[run + 4] & 15 | six[run - 4] >> 6 << 4,
            six[run + 4] >> 4 | six[run] >> 6 << 4,
        ),
    };
    (
        half(block, 0) * f32::from(scale),
        half(block, 2) * f32::from(minimum),
    )
}

/// Makes a converter of each function from a block's bytes to its values.
macro_rules! decoders {
    ($($name:ident: |$block:ident: [u8; $bytes:literal]| -> [f32; $values:literal] $body:block)*) => {$(
        pub(super) const $name: Converter = {
            struct Decoder;
            impl Lanewise for Decoder {
                type From = [u8; $bytes];
                type To = [f32; $values];
                #[inline(always)]
                fn function(_: DType) -> impl Fn(Self::From) -> Self::To {
                    #[inline(always)]
                    |$block| $body
                }
            }
            Converter::of::<Decoder>()
        };
    )*};
}

decoders! {
    Q4_0: |block: [u8; 18]| -> [f32; 32] {
        let (scale, codes) = (half(&block, 0), nibbles(&block[2..]));
        each(|at| scale * (f32::from(codes[at]) - 8.0))
    }
    Q4_1: |block: [u8; 20]| -> [f32; 32] {
        let (scale, least, codes) = (half(&block, 0), half(&block, 2), nibbles(&block[4..]));
        each(|at| scale * f32::from(codes[at]) + least)
    }
    Q5_0: |block: [u8; 22]| -> [f32; 32] {
        let (scale, codes) = (half(&block, 0), five_bits(&block[2..]));
        values(|at| codes[at] as i8 - 16, |code| scale * code)
    }
    Q5_1: |block: [u8; 24]| -> [f32; 32] {
        let (scale, least, codes) = (half(&block, 0), half(&block, 2), five_bits(&block[4..]));
        values(|at| codes[at] as i8, |code| scale * code + least)
    }
    Q8_0: |block: [u8; 34]| -> [f32; 32] {
        let scale = half(&block, 0);
        each(|at| scale * f32::from(block[2 + at] as i8))
    }
    Q2_K: |block: [u8; 84]| -> [f32; 256] {
        runs::<16>(#[inline(always)] |run| {
            let scale = half(&block, 80) * f32::from(block[run] & 15);
            let minimum = half(&block, 82) * f32::from(block[run] >> 4);
            let codes = two_bits(&block[16..], run);
            values(|at| codes[at] as i8, |code| scale * code - minimum)
        })
    }
    Q3_K: |block: [u8; 110]| -> [f32; 256] {
        runs::<16>(#[inline(always)] |run| {
            let low = block[96 + run % 8] >> (run / 8 * 4) & 15;
            let high = block[104 + run % 4] >> (run / 4 * 2) & 3;
            let scale = half(&block, 108) * f32::from((low | high << 4) as i8 - 32);
            let (codes, third) = (two_bits(&block[32..], run), &block[run % 2 * 16..][..16]);
            values(|at| (codes[at] | (third[at] >> (run / 2) & 1) << 2) as i8 - 4, |code| scale * code)
        })
    }
    Q4_K: |block: [u8; 144]| -> [f32; 256] {
        runs::<32>(#[inline(always)] |run| {
            let (scale, minimum) = scale_and_minimum(&block, run);
            let codes = &block[16 + run / 2 * 32..][..32];
            values(|at| (codes[at] >> (run % 2 * 4) & 15) as i8, |code| scale * code - minimum)
        })
    }
    Q5_K: |block: [u8; 176]| -> [f32; 256] {
        runs::<32>(#[inline(always)] |run| {
            let (scale, minimum) = scale_and_minimum(&block, run);
            let (fifth, low) = (&block[16..48], &block[48 + run / 2 * 32..][..32]);
            let code = |at: usize| low[at] >> (run % 2 * 4) & 15 | (fifth[at] >> run & 1) << 4;
            values(|at| code(at) as i8, |code| scale * code - minimum)
        })
    }
    Q6_K: |block: [u8; 210]| -> [f32; 256] {
        runs::<16>(#[inline(always)] |run| {
            let scale = half(&block, 208) * f32::from(block[192 + run] as i8);
            let (low, shift) = (&block[run / 8 * 64 + run % 4 * 16..][..16], run / 4 % 2 * 4);
            let high = two_bits(&block[128..], run);
            values(|at| (low[at] >> shift & 15 | high[at] << 4) as i8 - 32, |code| scale * code)
        })
    }
    IQ4_NL: |block: [u8; 18]| -> [f32; 32] {
        let (scale, codes) = (half(&block, 0), nibbles(&block[2..]));
        looked_up(codes, NON_LINEAR, scale)
    }
    IQ4_XS: |block: [u8; 136]| -> [f32; 256] {
        runs::<32>(#[inline(always)] |run| {
            let low = block[4 + run / 2] >> (run % 2 * 4) & 15;
            let high = block[2 + run / 4] >> (run % 4 * 2) & 3;
            let scale = half(&block, 0) * f32::from((low | high << 4) as i8 - 32);
            let codes = nibbles(&block[8 + 16 * run..]);
            looked_up(codes, NON_LINEAR, scale)
        })
    }
    MXFP4: |block: [u8; 17]| -> [f32; 32] {
        // Half of the power of two that the first byte is.
        let scale = f32::from_bits(match u32::from(block[0]) {
            exponent @ ..2 => 0x0020_0000 << exponent,
            exponent => (exponent - 1) << 23,
        });
        let codes = nibbles(&block[1..]);
        looked_up(codes, DOUBLED_FLOAT4, scale)
    }
}
