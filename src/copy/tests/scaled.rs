//! Scaled copies, joins and gathers, in random layouts, with factors that broadcast in random ways.

use fastrand::Rng;

use super::{
    bench::{Bench, Operand, any_cast, for_random, of_each_size},
    model,
};
use crate::{
    DType, Desc, Factor, Output, Scaling, Tensor,
    copy::{gather::gather_with, join::join, scaled::scale_with, settings::Settings},
    tensor::{Strided, layout},
};

/// A scale and a shift for a destination, and whether to round.
struct Factors([Tensor; 2], [Option<f64>; 2], bool);

impl Factors {
    fn random(rng: &mut Rng, shape: &[i64]) -> Self {
        let mut factor = || {
            let odds = [1, 2, 3, 1000][rng.usize(..4)];
            let own = Vec::from_iter(
                shape
                    .iter()
                    .map(|&extent| if rng.u16(..odds) == 0 { extent } else { 1 }),
            );
            let own = &own[own
                .iter()
                .take_while(|&&extent| extent == 1 && rng.bool())
                .count()..];
            // No product is an infinity times zero, whose NaN has a sign that differs between processors.
            let values = (0..own.iter().product()).map(|_| f64::from(rng.i8(..) | 1) / 7.0);
            let reversed = Vec::from_iter(own.iter().rev().copied());
            let mut tensor = Tensor::from_vec(values.collect(), &reversed).unwrap();
            let dtype = [DType::FLOAT64, DType::FLOAT32, DType::BFLOAT16][rng.usize(..3)];
            tensor = tensor.require(crate::Needs::NONE, Some(dtype)).unwrap();
            tensor
                .permute(&Vec::from_iter((0..own.len() as i32).rev()))
                .unwrap()
        };
        let tensors = [factor(), factor()];
        Self(
            tensors,
            [0.37, -3.5].map(|number| (rng.u8(..4) == 0).then_some(number)),
            rng.bool(),
        )
    }

    fn scaling(&self) -> Scaling<'_> {
        let factor = |at: usize| self.1[at].map_or(Factor::Tensor(&self.0[at]), Factor::Number);
        Scaling::new()
            .scale(factor(0))
            .shift(factor(1))
            .round(self.2)
    }

    fn at(&self, index: &[i64]) -> [f64; 2] {
        [0, 1].map(|at| {
            let (tensor, own) = (&self.0[at], &index[index.len() - self.0[at].ndim()..]);
            let own = Vec::from_iter(
                own.iter()
                    .zip(tensor.shape())
                    .map(|(at, extent)| at % extent),
            );
            let crate::Scalar::Float(value) = tensor.item(&own).unwrap() else {
                unreachable!()
            };
            self.1[at].unwrap_or(value)
        })
    }
}

/// The naive copy, of a source whose first element goes to `row` of the whole destination.
fn naive(dst: &Strided<'_>, src: &Strided<'_>, factors: Option<&Factors>, row: Option<i64>) {
    // SAFETY: the bench gives two sides of one shape, each in its own memory.
    unsafe {
        let Some(factors) = factors else {
            return model::copy(dst, src);
        };
        let at = |index: &[i64]| factors.at(&Vec::from_iter(row.iter().chain(index).copied()));
        model::convert(
            dst,
            src,
            Some(|index: &[i64], raw| {
                model::scaled(dst.dtype, src.dtype, raw, at(index), factors.2)
            }),
        );
    }
}

fn real_cast(rng: &mut Rng) -> (DType, DType) {
    let usual = [DType::UINT8, DType::FLOAT32, DType::FLOAT16];
    loop {
        let (to, from) = if rng.bool() {
            any_cast(rng)
        } else {
            (usual[rng.usize(..3)], usual[rng.usize(..3)])
        };
        if to.code() != DType::CODE_COMPLEX {
            return (to, from);
        }
    }
}

fn check_scaled(
    bench: &mut Bench,
    rng: &mut Rng,
    shape: &[i64],
    dst: &Operand,
    src: &Operand,
) -> bool {
    let factors = Factors::random(rng, shape);
    let model = |dst: &Strided<'_>, src: &Strided<'_>| naive(dst, src, Some(&factors), None);
    bench.compare(rng, shape, [dst, src], model, |dst, src, settings| {
        scale_with(dst, src, &factors.scaling(), *settings)
    })
}

#[test]
fn small_scaled_copies_equal_the_naive_copy() {
    for_random(700, 400, real_cast, check_scaled);
}

#[test]
fn scaled_casts_in_any_layout_equal_the_naive_copy() {
    for_random(300, 12_000, real_cast, check_scaled);
}

#[test]
fn a_scaled_destination_may_interleave() {
    for_random(60, 2000, real_cast, |bench, rng, _, dst, src| {
        let (few, run) = (rng.i64(2..20), rng.i64(1..4));
        let shape = [rng.i64(2..30), few, run];
        let dst = Operand {
            strides: vec![few * run, (few + 1) * run, 1],
            ..dst.clone()
        };
        let src = Operand::random(rng, src.dtype, &shape, true);
        check_scaled(bench, rng, &shape, &dst, &src)
    });
}

#[test]
fn a_tensor_is_scaled_in_place_or_from_a_view_of_itself() {
    for_random(
        200,
        3000,
        |rng| [DType::FLOAT32, DType::UINT8, DType::INT64].map(|one| (one, one))[rng.usize(..3)],
        |bench, rng, shape, dst, src| {
            let (factors, mirrored) = (
                Factors::random(rng, shape),
                rng.u8(..4) == 0 && !shape.is_empty(),
            );
            let view = |of: &Strided<'_>| {
                if mirrored {
                    handle(of).flip(0).unwrap()
                } else {
                    handle(of)
                }
            };
            let model = |dst: &Strided<'_>, _: &Strided<'_>| {
                naive(
                    dst,
                    &view(dst)
                        .require(crate::Needs::COPY, None)
                        .unwrap()
                        .strided(),
                    Some(&factors),
                    None,
                );
            };
            bench.compare(rng, shape, [dst, src], model, |dst, _, settings| {
                scale_with(dst, &view(dst).strided(), &factors.scaling(), *settings)
            })
        },
    );
}

fn handle(of: &Strided<'_>) -> Tensor {
    let desc = Desc {
        strides: Some(of.strides),
        flags: of.flags,
        ..Desc::new(of.first.cast(), of.dtype, of.shape)
    };
    // SAFETY: the bench's memory outlives each use.
    unsafe { Tensor::wrap(&desc, None, ()) }.unwrap()
}

/// Pairs whose parts can start anywhere: as they are, cast, or fit for scaling.
fn whole_bytes(rng: &mut Rng) -> (DType, DType) {
    loop {
        let (to, from) = [of_each_size, any_cast, real_cast][rng.usize(..3)](rng);
        if from.bits() >= 8 {
            return (to, from);
        }
    }
}

fn maybe_factors(rng: &mut Rng, shape: &[i64], dst: &Operand) -> Option<Factors> {
    let is_real = dst.dtype.lanes() == 1 && dst.dtype.code() != DType::CODE_COMPLEX;
    (is_real && rng.bool()).then(|| Factors::random(rng, shape))
}

#[test]
fn the_parts_of_a_tensor_join_into_a_copy_of_it() {
    for_random(400, 2000, whole_bytes, |bench, rng, shape, dst, src| {
        let Some(axis) = rng.choice(0..shape.len() as i32) else {
            return true;
        };
        let (factors, stacks, extent) = (
            maybe_factors(rng, shape, dst),
            rng.bool(),
            shape[axis as usize],
        );
        let mut cuts = Vec::from_iter(
            (0..rng.u8(..9))
                .map(|_| rng.i64(0..=extent))
                .chain([0, extent]),
        );
        cuts.sort_unstable();
        let ours = |dst: &Strided<'_>, src: &Strided<'_>, settings: &Settings| {
            let (src, scaling) = (handle(src), factors.as_ref().map(Factors::scaling));
            let parts: Vec<_> = match stacks {
                true => (0..extent)
                    .map(|at| src.select(axis, at).unwrap())
                    .collect(),
                false => cuts
                    .windows(2)
                    .map(|cut| src.slice(axis, cut[0], cut[1], 1).unwrap())
                    .collect(),
            };
            join(
                parts.len(),
                &|at| parts[at].strided(),
                axis,
                stacks,
                Output::Into(&handle(dst)),
                scaling.as_ref(),
                *settings,
            )
            .map(drop)
        };
        bench.compare(
            rng,
            shape,
            [dst, src],
            |dst, src| naive(dst, src, factors.as_ref(), None),
            ours,
        )
    });
}

#[test]
fn gathered_rows_equal_naive_copies_of_each() {
    let dtypes = |rng: &mut Rng| {
        std::iter::repeat_with(|| whole_bytes(rng))
            .find(|(to, _)| to.bits() >= 8)
            .unwrap()
    };
    for_random(400, 6000, dtypes, |bench, rng, shape, dst, src| {
        let Some(&rows) = shape.first() else {
            return true;
        };
        let (factors, chosen) = (
            maybe_factors(rng, shape, dst),
            Vec::from_iter((0..rows).map(|_| rng.i64(-rows..rows))),
        );
        let indices = Tensor::from_vec(chosen.iter().rev().copied().collect(), &[rows]).unwrap();
        let indices = indices
            .require(crate::Needs::NONE, rng.choice([DType::INT16, DType::INT64]))
            .unwrap()
            .flip(0)
            .unwrap();
        let model = |dst: &Strided<'_>, src: &Strided<'_>| {
            for (at, &index) in (0..).zip(&chosen) {
                let (to, from) = (
                    handle(dst).select(0, at).unwrap(),
                    layout::position(index, 0, rows).unwrap(),
                );
                naive(
                    &to.strided(),
                    &handle(src).select(0, from).unwrap().strided(),
                    factors.as_ref(),
                    Some(at),
                );
            }
        };
        bench.compare(rng, shape, [dst, src], model, |dst, src, settings| {
            let scaling = factors.as_ref().map(Factors::scaling);
            gather_with(
                src,
                &indices.strided(),
                Output::Into(&handle(dst)),
                scaling.as_ref(),
                *settings,
            )
            .map(drop)
        })
    });
}
