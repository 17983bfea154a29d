//! Seeded chains of views and copies over one storage, against a model that goes index by index.

use dlferry::{DType, Needs, Tensor, copy};
use fastrand::Rng;

use crate::{counting, reversed, values};

/// Where each element is in `base`, in row-major order.
fn positions(view: &Tensor, base: &Tensor) -> Vec<usize> {
    let first = (view.data().addr() - base.data().addr()) as i64 / 4;
    let mut positions = vec![first];
    for (&extent, &stride) in view.shape().iter().zip(view.strides()) {
        positions = positions
            .iter()
            .flat_map(|p| (0..extent).map(move |i| p + i * stride))
            .collect();
    }
    positions
        .into_iter()
        .map(|position| position as usize)
        .collect()
}

/// Any view of `base`, which is a cube of `side`, that has the given shape.
fn view(rng: &mut Rng, base: &Tensor, side: i64, shape: &[i64; 3]) -> Tensor {
    let mut axes = [0, 1, 2];
    rng.shuffle(&mut axes);
    let mut view = base.permute(&axes).unwrap();
    for (axis, &extent) in (0..).zip(shape) {
        if rng.u8(..4) == 0 {
            view = reversed(&view, axis);
        }
        let step = if rng.bool() {
            1
        } else {
            rng.i64(1..=side / extent)
        };
        let reach = (extent - 1) * step + 1;
        let start = rng.i64(0..=side - reach);
        view = view.slice(axis, start, start + reach, step).unwrap();
    }
    view
}

#[test]
fn chains_of_views_and_copies_agree_with_the_model() {
    // Each holds every value of the largest cube exactly.
    let exact = [
        DType::INT32,
        DType::UINT16,
        DType::INT64,
        DType::FLOAT32,
        DType::FLOAT64,
    ];
    for seed in 0..120 {
        let mut rng = Rng::with_seed(seed);
        let side = [3, 8, 17, 40][rng.usize(..4)];
        let base = counting(&[side; 3]);
        let mut model = values(&base);
        for _ in 0..8 {
            let shape = [(); 3].map(|()| if rng.bool() { side } else { rng.i64(1..=side) });
            let src_shape = shape.map(|extent| if rng.u8(..8) == 0 { 1 } else { extent });
            let (dst, mut src) = (
                view(&mut rng, &base, side, &shape),
                view(&mut rng, &base, side, &src_shape),
            );
            let read: Vec<i32> = positions(&src.broadcast(&shape).unwrap(), &base)
                .into_iter()
                .map(|at| model[at])
                .collect();
            for _ in 0..rng.usize(..3) {
                let needs = Needs::from_bits(rng.u32(..32)).unwrap();
                src = src.require(needs, rng.choice(exact)).unwrap();
            }
            copy(&dst, &src).unwrap();
            positions(&dst, &base)
                .into_iter()
                .zip(read)
                .for_each(|(at, value)| model[at] = value);
            assert!(values(&base) == model, "seed {seed}: {dst:?} from {src:?}");
        }
    }
}
