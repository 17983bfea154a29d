//! Comparing two tensors of one shape, element by element. Integers never pass through a float.

use std::slice;

use super::{
    text,
    values::{self, Number, Numbers},
};
use crate::{Result, Tensor, file::member::Member};

/// Elements match if |a - b| <= atol + rtol * |b|.
pub struct Tolerance {
    pub atol: f64,
    pub rtol: f64,
    pub nan_differs: bool,
}

/// How far apart two elements are. A larger one is the more worth showing.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Gap {
    /// One of the two is NaN.
    Undefined,
    Whole(u128),
    Real(f64),
}

#[derive(Clone, Copy)]
struct Mismatch {
    /// The position, in row-major order.
    at: u64,
    pair: [Number; 2],
    gap: Gap,
}

#[derive(Default)]
pub struct Comparison {
    compared: u64,
    /// The elements that are not within the tolerance.
    pub different: u64,
    /// Those of them that are NaN on either side.
    undefined: u64,
    /// The first with the largest gap, and failing that the first with a NaN.
    worst: Option<Mismatch>,
}

fn parts(number: Number) -> (f64, f64) {
    match number {
        Number::Integer(value) => (value as f64, 0.0),
        Number::Real(value) => (value, 0.0),
        Number::Complex(re, im) => (re, im),
    }
}

fn magnitude(re: f64, im: f64) -> f64 {
    if im == 0.0 { re.abs() } else { re.hypot(im) }
}

/// What rounding an integer to a float leaves out.
fn remainder(number: Number) -> f64 {
    match number {
        Number::Integer(value) => (value - value as f64 as i128) as f64,
        _ => 0.0,
    }
}

pub fn bytes(piece: &Tensor) -> &[u8] {
    assert!(piece.is_contiguous() && piece.numel() > 0);
    // SAFETY: it is compact and not empty, and a piece is in memory that the CPU can reach.
    unsafe { slice::from_raw_parts(piece.data(), piece.nbytes() as usize) }
}

/// The index of the element at a row-major position.
fn unravel(mut position: u64, shape: &[i64]) -> Vec<i64> {
    let mut index = vec![0; shape.len()];
    for (entry, &extent) in index.iter_mut().zip(shape).rev() {
        *entry = (position % extent as u64) as i64;
        position /= extent as u64;
    }
    index
}

impl Tolerance {
    /// The gap between two elements, unless they match.
    #[inline(always)]
    fn gap(&self, [a, b]: [Number; 2]) -> Option<Gap> {
        if let (Number::Integer(a), Number::Integer(b)) = (a, b) {
            let (gap, size) = (a.abs_diff(b), b.unsigned_abs() as u64 as f64);
            return (gap > 0 && gap > (self.atol + self.rtol * size) as u128)
                .then_some(Gap::Whole(gap));
        }
        let ((a_re, a_im), (b_re, b_im)) = (parts(a), parts(b));
        let is_nan = |re: f64, im: f64| re.is_nan() || im.is_nan();
        match (is_nan(a_re, a_im), is_nan(b_re, b_im)) {
            (false, false) => {}
            (true, true) if !self.nan_differs => return None,
            _ => return Some(Gap::Undefined),
        }
        // Equal infinities are no distance apart, though their difference is NaN.
        let apart = |a: f64, b: f64| if a == b { 0.0 } else { a - b };
        let re = apart(a_re, b_re) + (remainder(a) - remainder(b));
        let (gap, size) = (magnitude(re, apart(a_im, b_im)), magnitude(b_re, b_im));
        let close = gap == 0.0
            || gap.is_finite() && size.is_finite() && gap <= self.atol + self.rtol * size;
        (!close).then_some(Gap::Real(gap))
    }
}

impl Comparison {
    /// Takes the next piece of each tensor. The two have the same length.
    pub fn add(&mut self, a: &Tensor, b: &Tensor, tolerance: &Tolerance) -> Result<()> {
        let bytes_decide = a.dtype() == b.dtype() && !tolerance.nan_differs;
        for (a, b) in values::parts(a).zip(values::parts(b)) {
            let (a, b) = (a?, b?);
            if !(bytes_decide && bytes(&a) == bytes(&b)) {
                match (Numbers::new(&a)?, Numbers::new(&b)?) {
                    // The usual case gets a loop of its own, with no choice of kinds inside it.
                    (Numbers::Reals(a), Numbers::Reals(b)) => {
                        let pairs = a.into_iter().zip(b);
                        self.scan(pairs.map(|(a, b)| [a, b].map(Number::Real)), tolerance);
                    }
                    (left, right) => {
                        let positions = 0..a.numel() as usize;
                        self.scan(positions.map(|at| [left.get(at), right.get(at)]), tolerance);
                    }
                }
            }
            self.compared += a.numel() as u64;
        }
        Ok(())
    }

    fn scan(&mut self, pairs: impl Iterator<Item = [Number; 2]>, tolerance: &Tolerance) {
        for (pair, at) in pairs.zip(self.compared..) {
            let Some(gap) = tolerance.gap(pair) else {
                continue;
            };
            self.different += 1;
            self.undefined += u64::from(gap == Gap::Undefined);
            if self.worst.as_ref().is_none_or(|worst| gap > worst.gap) {
                self.worst = Some(Mismatch { at, pair, gap });
            }
        }
    }

    /// The largest gap between two numbers that do not match.
    pub fn largest(&self) -> f64 {
        match self.worst.map(|worst| worst.gap) {
            Some(Gap::Whole(gap)) => gap as f64,
            Some(Gap::Real(gap)) => gap,
            _ => 0.0,
        }
    }

    /// How the elements of the two tensors differ, if they do.
    pub fn describe(&self, a: Member<'_>, b: Member<'_>) -> Result<Option<String>> {
        let Some(Mismatch { at, pair, gap }) = self.worst else {
            return Ok(None);
        };
        let (count, all) = (text::grouped(self.different), text::grouped(a.elements()));
        let ending = if self.different == 1 { "s" } else { "" };
        let nan = match self.undefined {
            0 => String::new(),
            count => format!(" ({} with NaN)", text::grouped(count)),
        };
        let which = match gap {
            Gap::Undefined => "first".into(),
            Gap::Whole(gap) => format!("by up to {gap}"),
            Gap::Real(gap) => format!("by up to {}", text::rounded(gap, 4)),
        };
        // Each is exact in its own dtype, but two dtypes can give different values the same digits.
        let mut texts = [pair[0].text(a.info.dtype)?, pair[1].text(b.info.dtype)?];
        if texts[0] == texts[1] {
            texts = [pair[0].wide_text()?, pair[1].wide_text()?];
        }
        let (index, values) = (unravel(at, &a.info.shape), texts.join(" vs "));
        let text = format!("{count} of {all} differ{ending}{nan}, {which} at {index:?}: {values}");
        Ok(Some(text))
    }
}
