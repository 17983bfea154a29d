//! Every pair of dtypes, on every narrow pattern and on the edges of the wide ones.

use std::collections::BTreeSet;

use super::{model, supported};
use crate::{
    DType,
    copy::cast::{Cast, Rounding},
    tensor::minifloat::Minifloat,
};

/// Values at and beside everything that some dtype treats as a limit or a tie.
fn edges(dtype: DType) -> Vec<u128> {
    let mut rng = fastrand::Rng::with_seed(4);
    let bits = u32::from(dtype.bits());
    let around = |raw: u128| raw.saturating_sub(1)..=raw + 1;
    let mut values: Vec<u128> = (0..300).map(|_| rng.u128(..)).collect();
    if matches!(dtype, DType::FLOAT32 | DType::FLOAT64) {
        let mut points = vec![0.0, f64::INFINITY, f64::NAN, f64::MAX, f32::MAX.into()];
        points.extend((-152..130).flat_map(|power| [1.0, 1.5].map(|part| part * 2f64.powi(power))));
        points.extend([7, 8, 15, 16, 31, 32].map(|power| 2f64.powi(power) - 1.0));
        for format in DType::NAMED.iter().copied().filter_map(Minifloat::of) {
            let top = format.max_finite();
            let patterns = (0..=top).filter(|pattern| {
                *pattern < 20 || pattern + 4 > top || pattern % ((top / 24) | 1) == 0
            });
            for pattern in patterns.filter(|pattern| *pattern > 0) {
                let (below, value) = (format.decode(pattern - 1), format.decode(pattern));
                points.extend([below.midpoint(value), value + (value - below) / 2.0]);
            }
        }
        for point in points {
            let raw = match bits {
                32 => (point as f32).to_bits().into(),
                _ => u128::from(point.to_bits()),
            };
            values.extend(around(raw).flat_map(|raw| [raw, raw | 1 << (bits - 1)]));
        }
    } else if dtype.code() != DType::CODE_COMPLEX {
        for top in 0..bits {
            for precision in [0, 1, 2, 3, 4, 5, 8, 11, 24, 53] {
                let half = 1u128 << top >> precision;
                for tie in [(1 << top) + half, (1 << top) + 3 * half] {
                    values.extend(around(tie).flat_map(|raw| [raw, raw.wrapping_neg()]));
                }
            }
        }
    }
    let used = u128::MAX >> (128 - bits);
    Vec::from_iter(BTreeSet::from_iter(values.iter().map(|value| value & used)))
}

fn bytes(values: impl Iterator<Item = u128>, dtype: DType) -> Vec<u8> {
    let mut bytes = Vec::new();
    values.for_each(|value| bytes.extend_from_slice(&value.to_le_bytes()[..dtype.size()]));
    bytes
}

fn check(from: DType, inputs: &[u128]) {
    let src = bytes(inputs.iter().copied(), from);
    // What pads a small element is ignored.
    let used = u128::MAX >> (128 - from.bits());
    for to in numbers(|_| true).filter(|&to| Cast::check(to, from).is_ok()) {
        let model = |raw| model::cast(to, from, raw & used);
        let expected = bytes(inputs.iter().map(model), to);
        for isa in supported().filter(|_| to != from) {
            let mut actual = src.clone();
            if let Some(cast) = Cast::between(to, from, isa).unwrap() {
                actual = vec![0; expected.len()];
                let _rounding = Rounding::standard();
                // SAFETY: each has room for all the elements.
                unsafe { cast.run(actual.as_mut_ptr(), src.as_ptr(), inputs.len()) };
            }
            if actual != expected {
                let pairs = actual.chunks(to.size()).zip(expected.chunks(to.size()));
                let (input, (actual, expected)) =
                    inputs.iter().zip(pairs).find(|(_, (a, b))| a != b).unwrap();
                panic!("{from} {input:#x} to {to} on {isa:?} gave {actual:x?}, not {expected:x?}");
            }
        }
    }
}

fn numbers(size: impl Fn(usize) -> bool) -> impl Iterator<Item = DType> {
    let named = DType::NAMED.iter().copied();
    named.filter(move |dtype| dtype.lanes() == 1 && size(dtype.size()))
}

#[test]
fn every_byte_casts_as_the_model_does() {
    numbers(|size| size == 1).for_each(|from| check(from, &Vec::from_iter(0..1 << 8)));
}

#[test]
fn every_16_bit_pattern_casts_as_the_model_does() {
    numbers(|size| size == 2).for_each(|from| check(from, &Vec::from_iter(0..1 << 16)));
}

#[test]
fn the_edges_of_wide_types_cast_as_the_model_does() {
    numbers(|size| size > 2).for_each(|from| check(from, &edges(from)));
}
