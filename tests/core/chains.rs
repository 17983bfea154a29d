//! Random chains of views and copies, against a model that lists where each element lives.

use dlferry::{DType, ErrorKind, Needs, Scalar, Tensor};
use fastrand::Rng;

use crate::support::{counting, indices};

/// Each element, in row-major order, as its value and its place in memory.
#[derive(Clone)]
struct Model {
    shape: Vec<i64>,
    elements: Vec<(i64, i64)>,
}

impl Model {
    fn at(&self, index: &[i64]) -> (i64, i64) {
        let flat = index
            .iter()
            .zip(&self.shape)
            .fold(0, |flat, (at, extent)| flat * extent + at);
        self.elements[flat as usize]
    }

    fn gather(&self, shape: Vec<i64>, source: impl Fn(Vec<i64>) -> Vec<i64>) -> Self {
        let elements = indices(&shape)
            .into_iter()
            .map(|index| self.at(&source(index)))
            .collect();
        Self { shape, elements }
    }

    /// Whether any strides at all lead to these places.
    fn is_strided(&self) -> bool {
        let Some(&(_, origin)) = self.elements.first() else {
            return true;
        };
        let stride = |axis: usize| {
            let mut index = vec![0; self.shape.len()];
            index[axis] = 1.min(self.shape[axis] - 1);
            self.at(&index).1 - origin
        };
        indices(&self.shape).iter().all(|index| {
            let reach: i64 = index
                .iter()
                .enumerate()
                .map(|(axis, at)| at * stride(axis))
                .sum();
            self.at(index).1 == origin + reach
        })
    }
}

/// The positions of a Python slice, found by walking.
fn walk(extent: i64, start: i64, stop: i64, step: i64) -> Vec<i64> {
    let absolute = |bound: i64| if bound < 0 { bound + extent } else { bound };
    let (start, stop) = (absolute(start), absolute(stop));
    let stride = step.unsigned_abs() as usize;
    match step > 0 {
        true => (0..extent)
            .filter(|&at| at >= start && at < stop)
            .step_by(stride)
            .collect(),
        false => (0..extent)
            .rev()
            .filter(|&at| at <= start && at > stop)
            .step_by(stride)
            .collect(),
    }
}

fn factors(rng: &mut Rng, mut count: i64) -> Vec<i64> {
    let mut shape = Vec::new();
    for _ in 0..rng.usize(0..4) {
        let divisors: Vec<i64> = (1..=count.max(3))
            .filter(|extent| count % extent == 0)
            .collect();
        shape.push(*rng.choice(&divisors).unwrap());
        count /= shape.last().unwrap();
    }
    shape.push(count);
    rng.shuffle(&mut shape);
    shape
}

fn slice(rng: &mut Rng, tensor: &Tensor, model: &Model, axis: usize) -> (Tensor, Model) {
    let extent = model.shape[axis];
    let step = *rng
        .choice(&[1, 1, 2, 3, -1, -1, -2, i64::MAX, i64::MIN])
        .unwrap();
    let (from, to) = if step > 0 {
        (i64::MIN, i64::MAX)
    } else {
        (i64::MAX, i64::MIN)
    };
    let mut bound = |end| {
        if rng.u8(0..3) > 0 {
            end
        } else {
            rng.i64(-extent - 2..extent + 2)
        }
    };
    let (start, stop) = (bound(from), bound(to));
    let kept = walk(extent, start, stop, step);
    let mut shape = model.shape.clone();
    shape[axis] = kept.len() as i64;
    let expected = model.gather(shape, |mut index| {
        index[axis] = kept[index[axis] as usize];
        index
    });
    (
        tensor.slice(axis as i32, start, stop, step).unwrap(),
        expected,
    )
}

fn step(rng: &mut Rng, tensor: Tensor, model: Model) -> (Tensor, Model) {
    let ndim = model.shape.len();
    let axis = rng.usize(0..ndim.max(1));
    match rng.u8(0..9) {
        0..=2 if ndim > 0 => slice(rng, &tensor, &model, axis),
        3 if ndim > 0 && model.shape[axis] > 0 => {
            let mut shape = model.shape.clone();
            let extent = shape.remove(axis);
            let at = rng.i64(-extent..extent);
            let expected = model.gather(shape, |mut index| {
                index.insert(axis, at.rem_euclid(extent));
                index
            });
            (
                tensor.select(axis as i32 - ndim as i32, at).unwrap(),
                expected,
            )
        }
        4 => {
            let mut axes: Vec<i32> = (0..ndim as i32).collect();
            rng.shuffle(&mut axes);
            let shape = axes
                .iter()
                .map(|&axis| model.shape[axis as usize])
                .collect();
            let expected = model.gather(shape, |index| {
                (0..ndim as i32)
                    .map(|old| index[axes.iter().position(|&axis| axis == old).unwrap()])
                    .collect()
            });
            (tensor.permute(&axes).unwrap(), expected)
        }
        5 if model.elements.len() < 40 && ndim < 5 => {
            let grown = model
                .shape
                .iter()
                .map(|&extent| if extent == 1 { rng.i64(1..3) } else { extent });
            let shape: Vec<i64> = [2].into_iter().chain(grown).collect();
            let source = |index: Vec<i64>| {
                index[1..]
                    .iter()
                    .zip(&model.shape)
                    .map(|(at, extent)| at % extent)
                    .collect()
            };
            (
                tensor.broadcast(&shape).unwrap(),
                model.gather(shape, source),
            )
        }
        6 => {
            let dtype = *rng
                .choice(&[DType::INT16, DType::INT32, DType::INT64, DType::FLOAT32])
                .unwrap();
            let elements = model
                .elements
                .iter()
                .zip(0..)
                .map(|(&(value, _), place)| (value, place))
                .collect();
            (
                tensor.require(Needs::COPY, Some(dtype)).unwrap(),
                Model { elements, ..model },
            )
        }
        _ => {
            let expected = Model {
                shape: factors(rng, model.elements.len() as i64),
                ..model.clone()
            };
            match tensor.reshape(&expected.shape) {
                Ok(view) => (view, expected),
                Err(error) => {
                    assert_eq!(error.kind(), ErrorKind::NeedsCopy);
                    assert!(!expected.is_strided(), "{error}, but a view exists");
                    (tensor, model)
                }
            }
        }
    }
}

#[test]
fn random_chains_of_views_and_copies_agree_with_the_model() {
    for seed in 0..1500 {
        let rng = &mut Rng::with_seed(seed);
        let shape: Vec<i64> = (0..rng.usize(0..5)).map(|_| rng.i64(1..6)).collect();
        let mut tensor = counting(&shape);
        let mut model = Model {
            shape,
            elements: (0..tensor.numel()).map(|at| (at, at)).collect(),
        };
        for _ in 0..8 {
            (tensor, model) = step(rng, tensor, model);
            assert_eq!(tensor.shape(), model.shape, "seed {seed}");
            for (index, &(value, _)) in indices(&model.shape).iter().zip(&model.elements) {
                let item = tensor.item(index).unwrap();
                assert!(
                    [Scalar::Int(value), Scalar::Float(value as f64)].contains(&item),
                    "seed {seed}"
                );
            }
            let compact = model
                .elements
                .windows(2)
                .all(|pair| pair[1].1 == pair[0].1 + 1);
            assert_eq!(tensor.is_contiguous(), compact, "seed {seed}");
        }
    }
}
