//! A tensor's statistics, in two passes: the first finds the range that the second divides.
//!
//! NaN and infinities are counted, and take no part in anything else. Integers stay exact, and a
//! complex number counts as its magnitude.

use super::{
    input::Input,
    progress::Progress,
    values::{self, Block, Number},
};
use crate::Result;

#[derive(Default)]
pub struct Summary {
    pub nan: u64,
    pub infinite: u64,
    pub zeros: u64,
    /// `None` if no element is finite.
    pub spread: Option<Spread>,
}

pub struct Spread {
    pub min: Number,
    pub max: Number,
    pub mean: f64,
    /// Of the population, as NumPy's is by default.
    pub deviation: f64,
    /// The lowest value of each bin.
    pub edges: Vec<Number>,
    pub counts: Vec<u64>,
}

/// The mean and the sum of squared deviations, merged block by block by Chan's formula, which keeps
/// the digits that a sum of squares would lose.
#[derive(Default)]
struct Moments {
    count: f64,
    mean: f64,
    squares: f64,
}

/// Several running sums, so that each addition need not wait for the last.
fn sum(values: &[f64], term: impl Fn(f64) -> f64) -> f64 {
    let (groups, rest) = values.as_chunks::<8>();
    let mut sums = [0.0; 8];
    for group in groups {
        sums = std::array::from_fn(|lane| sums[lane] + term(group[lane]));
    }
    sums.into_iter()
        .chain(rest.iter().map(|&value| term(value)))
        .sum()
}

impl Moments {
    fn add(&mut self, values: &[f64]) {
        if values.is_empty() {
            return;
        }
        let count = values.len() as f64;
        let mean = sum(values, |value| value) / count;
        let (shift, share) = (mean - self.mean, count / (self.count + count));
        self.squares += sum(values, |value| (value - mean) * (value - mean));
        self.squares += shift * shift * self.count * share;
        self.mean += shift * share;
        self.count += count;
    }

    fn deviation(&self) -> f64 {
        (self.squares / self.count).sqrt()
    }
}

/// One tensor of a file, to be read twice.
pub struct Passes<'a> {
    pub input: &'a Input,
    pub name: &'a str,
    pub progress: &'a mut Progress,
}

impl Passes<'_> {
    fn read(&mut self, mut visit: impl FnMut(Block)) -> Result<()> {
        for piece in self.input.pieces_as_stored(self.name)? {
            let piece = piece?;
            for part in values::parts(&piece) {
                visit(Block::new(&part?)?);
            }
            self.progress.advance(piece.nbytes());
        }
        Ok(())
    }

    fn integers(&mut self, mut visit: impl FnMut(Vec<i128>)) -> Result<()> {
        self.read(|block| {
            if let Block::Integers(values) = block {
                visit(values);
            }
        })
    }

    fn reals(&mut self, mut visit: impl FnMut(Vec<f64>)) -> Result<()> {
        let magnitude = |&[re, im]: &[f64; 2]| match re.is_nan() || im.is_nan() {
            true => f64::NAN,
            false => re.hypot(im),
        };
        self.read(|block| match block {
            Block::Reals(values) => visit(values),
            Block::Complex(parts) => visit(parts.as_chunks().0.iter().map(magnitude).collect()),
            Block::Integers(_) => {}
        })
    }

    /// Each bin spans the same number of integers, so there may be fewer than `bins`.
    pub fn summarise_integers(&mut self, bins: usize) -> Result<Summary> {
        let mut summary = Summary::default();
        let (mut min, mut max, mut total) = (i128::MAX, i128::MIN, 0i128);
        self.integers(|values| {
            for value in values {
                (min, max, total) = (min.min(value), max.max(value), total + value);
                summary.zeros += u64::from(value == 0);
            }
        })?;
        if min > max {
            return Ok(summary);
        }
        let range = (max - min) as u64;
        let width = (range / bins as u64).saturating_add(1);
        let last = (range / width).min(bins as u64 - 1) as usize;
        let (mut counts, mut moments) = (vec![0; last + 1], Moments::default());
        self.integers(|values| {
            let tally = |value: i128| {
                let offset = (value - min) as u64;
                counts[last.min((offset / width) as usize)] += 1;
                offset as f64
            };
            moments.add(&values.into_iter().map(tally).collect::<Vec<_>>());
        })?;
        let edge = |bin| Number::Integer(min + bin as i128 * i128::from(width));
        summary.spread = Some(Spread {
            min: Number::Integer(min),
            max: Number::Integer(max),
            mean: total as f64 / moments.count,
            deviation: moments.deviation(),
            edges: (0..=last).map(edge).collect(),
            counts,
        });
        Ok(summary)
    }

    pub fn summarise_reals(&mut self, bins: usize) -> Result<Summary> {
        let mut summary = Summary::default();
        let (mut min, mut max) = (f64::INFINITY, f64::NEG_INFINITY);
        self.reals(|values| {
            for &value in &values {
                if !value.is_finite() {
                    summary.nan += u64::from(value.is_nan());
                    summary.infinite += u64::from(value.is_infinite());
                } else if value < min || value > max {
                    (min, max) = (min.min(value), max.max(value));
                }
            }
            summary.zeros += values.iter().filter(|&&value| value == 0.0).count() as u64;
        })?;
        if min > max {
            return Ok(summary);
        }
        // Scaling by a power of two is exact, and keeps sums and squares in range.
        let scale = match min.abs().max(max.abs()) {
            1e100.. => 2f64.powi(-600),
            ..1e-100 => 2f64.powi(600),
            _ => 1.0,
        };
        let (low, range) = (min * scale, max * scale - min * scale);
        let last = if range > 0.0 { bins - 1 } else { 0 };
        let step = range / (last + 1) as f64;
        let edges: Vec<_> = (0..=last).map(|bin| low + bin as f64 * step).collect();
        let (mut counts, mut moments, per_step) =
            (vec![0; last + 1], Moments::default(), 1.0 / step);
        let all_finite = summary.nan + summary.infinite == 0;
        self.reals(|mut values| {
            if !all_finite {
                values.retain(|value| value.is_finite());
            }
            for value in &mut values {
                *value *= scale;
                // Rounding can put a value that is on an edge into the bin beside its own.
                let guess = last.min(((*value - low) * per_step) as u32 as usize);
                let below = guess > 0 && *value < edges[guess];
                let above = edges.get(guess + 1).is_some_and(|next| *value >= *next);
                counts[guess - usize::from(below) + usize::from(above)] += 1;
            }
            moments.add(&values);
        })?;
        summary.spread = Some(Spread {
            min: Number::Real(min),
            max: Number::Real(max),
            mean: (moments.mean / scale).clamp(min, max),
            deviation: if min == max {
                0.0
            } else {
                moments.deviation() / scale
            },
            edges: edges
                .iter()
                .map(|edge| Number::Real(edge / scale))
                .collect(),
            counts,
        });
        Ok(summary)
    }
}
