//! A tensor's statistics, in two passes: the first finds the range that the second divides.
//!
//! NaN and infinities are counted, and take no part in anything else. Integers stay exact, and a
//! complex number counts as its magnitude.

use super::values::{self, Kind, Number};
use crate::{Bundle, Result, Scalar, Tensor, error::bail, file::member::Member};

/// The most bins of a histogram.
pub(crate) const MAX_BINS: usize = 1 << 20;

/// Is told of the bytes that were read.
pub(crate) type Advance<'a> = &'a mut dyn FnMut(u64);

/// What [`stats`] finds.
#[derive(Debug, Clone, PartialEq, Default)]
#[non_exhaustive]
pub struct Stats {
    /// How many elements there are.
    pub elements: u64,
    /// How many are zero.
    pub zeros: u64,
    /// How many are NaN.
    pub nan: u64,
    /// How many are infinite.
    pub infinite: u64,
    /// `None` if no element is finite.
    pub spread: Option<Spread>,
}

/// How a tensor's finite elements lie.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Spread {
    /// The least. It is exact for integers, and a boolean is 0 or 1.
    pub min: Scalar,
    /// The greatest.
    pub max: Scalar,
    /// Their mean.
    pub mean: f64,
    /// The standard deviation of the population, as NumPy's is by default.
    pub deviation: f64,
    /// The lowest value of each bin. The last bin ends at `max`.
    pub edges: Vec<Scalar>,
    /// How many are in each bin.
    pub counts: Vec<u64>,
}

/// Summarises a member of any size, with a histogram of at most `bins` bins.
///
/// NaN and infinities are counted, and are left out of the other figures. A complex number counts as its
/// magnitude. For a tensor at hand, see [`Bundle::from_tensors`].
pub fn stats(bundle: &Bundle, name: &str, bins: usize) -> Result<Stats> {
    if !(1..=MAX_BINS).contains(&bins) {
        bail!(Invalid, "bins is {bins}; it must be from 1 to {MAX_BINS}");
    }
    summarise(Member::named(bundle, name)?, bins, &mut drop)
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
    let rest = rest.iter().map(|&value| term(value));
    sums.into_iter().chain(rest).sum()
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

/// One pass over a tensor, whose elements `visit` gets a block at a time.
fn read<T>(
    member: Member<'_>,
    progress: Advance<'_>,
    widen: impl Fn(&Tensor) -> Result<Vec<T>>,
    mut visit: impl FnMut(Vec<T>),
) -> Result<()> {
    for piece in member.pieces_as_stored(member.piece_len(true))? {
        let piece = piece?;
        for part in values::parts(&piece) {
            visit(widen(&part?)?);
        }
        progress(piece.nbytes());
    }
    Ok(())
}

fn reals(elements: &Tensor) -> Result<Vec<f64>> {
    let floats = values::floats(elements)?;
    let magnitude = |&[re, im]: &[f64; 2]| match re.is_nan() || im.is_nan() {
        true => f64::NAN,
        false => re.hypot(im),
    };
    Ok(match Kind::of(elements.dtype()) {
        Kind::Complex => floats.as_chunks().0.iter().map(magnitude).collect(),
        _ => floats,
    })
}

pub(crate) fn summarise(member: Member<'_>, bins: usize, progress: Advance<'_>) -> Result<Stats> {
    match Kind::of(member.info.dtype) {
        Kind::Integer => of_integers(member, bins, progress),
        Kind::Real | Kind::Complex => of_reals(member, bins, progress),
    }
}

/// Each bin spans the same number of integers, so there may be fewer than `bins`.
fn of_integers(member: Member<'_>, bins: usize, progress: Advance<'_>) -> Result<Stats> {
    let mut summary = Stats {
        elements: member.elements(),
        ..Stats::default()
    };
    let (mut min, mut max, mut total) = (i128::MAX, i128::MIN, 0i128);
    read(member, progress, values::integers, |values| {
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
    read(member, progress, values::integers, |values| {
        let tally = |value: i128| {
            let offset = (value - min) as u64;
            counts[last.min((offset / width) as usize)] += 1;
            offset as f64
        };
        moments.add(&values.into_iter().map(tally).collect::<Vec<_>>());
    })?;
    let edge = |bin| Number::Integer(min + bin as i128 * i128::from(width)).into();
    summary.spread = Some(Spread {
        min: Number::Integer(min).into(),
        max: Number::Integer(max).into(),
        mean: total as f64 / moments.count,
        deviation: moments.deviation(),
        edges: (0..=last).map(edge).collect(),
        counts,
    });
    Ok(summary)
}

fn of_reals(member: Member<'_>, bins: usize, progress: Advance<'_>) -> Result<Stats> {
    let mut summary = Stats {
        elements: member.elements(),
        ..Stats::default()
    };
    let (mut min, mut max) = (f64::INFINITY, f64::NEG_INFINITY);
    read(member, progress, reals, |values| {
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
    let (mut counts, mut moments, per_step) = (vec![0; last + 1], Moments::default(), 1.0 / step);
    let all_finite = summary.nan + summary.infinite == 0;
    read(member, progress, reals, |mut values| {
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
    let deviation = moments.deviation() / scale;
    let unscaled = |edge| Scalar::Float(edge / scale);
    summary.spread = Some(Spread {
        min: Scalar::Float(min),
        max: Scalar::Float(max),
        mean: (moments.mean / scale).clamp(min, max),
        deviation: if min == max { 0.0 } else { deviation },
        edges: edges.into_iter().map(unscaled).collect(),
        counts,
    });
    Ok(summary)
}
