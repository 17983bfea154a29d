//! Shape and stride arithmetic. Everything here is checked, so that nothing downstream has to be.

use std::iter::{repeat_n, zip};

use arrayvec::ArrayVec;

use crate::error::{Error, Result, bail, error};

/// The highest rank of a tensor.
pub const MAX_RANK: usize = 64;

/// A shape or its strides, on the stack.
pub(crate) type Dims = ArrayVec<i64, MAX_RANK>;

/// A validated layout's size, and the bytes that it touches, counted from its first element.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Span {
    pub numel: i64,
    /// Zero, or negative when a stride is.
    pub start: i64,
    /// Past the last byte.
    pub end: i64,
}

#[inline]
pub(crate) fn check_rank(ndim: usize) -> Result<()> {
    if ndim > MAX_RANK {
        bail!(Limit, "ndim is {ndim}; the rank must be at most {MAX_RANK}");
    }
    Ok(())
}

/// A rank that came from C.
#[inline]
pub(crate) fn rank(ndim: i32) -> Result<usize> {
    let Ok(rank) = usize::try_from(ndim) else {
        bail!(Invalid, "ndim is {ndim}; the rank must be at least 0");
    };
    check_rank(rank)?;
    Ok(rank)
}

/// The bytes that hold `count` compact elements of `bits` each, if that fits an `i64`.
#[inline]
pub(crate) fn bytes_for(count: i64, bits: u32) -> Option<i64> {
    i64::try_from((i128::from(count) * i128::from(bits) + 7) >> 3).ok()
}

/// Validates a shape and counts its elements. As in NumPy, the size must fit even when a zero
/// extent makes the tensor empty, so that row-major strides exist for every valid shape.
#[inline]
pub(crate) fn count(shape: &[i64], bits: u32) -> Result<i64> {
    check_rank(shape.len())?;
    let (mut product, mut empty, mut bad) = (1i64, false, false);
    for &extent in shape {
        let (next, overflowed) = product.overflowing_mul(extent.max(1));
        product = next;
        empty |= extent == 0;
        bad |= overflowed | (extent < 0);
    }
    if bad || bytes_for(product, bits).is_none() {
        return Err(bad_shape(shape));
    }
    Ok(if empty { 0 } else { product })
}

#[cold]
fn bad_shape(shape: &[i64]) -> Error {
    match shape.iter().position(|&extent| extent < 0) {
        Some(axis) => error!(
            Invalid,
            "shape[{axis}] is {}; extents must be at least 0", shape[axis]
        ),
        None => error!(
            Invalid,
            "shape {shape:?} overflows: its size must be below 2^63 bytes"
        ),
    }
}

/// Validates a shape with its strides (`None` is row-major) and finds the bytes that they span.
#[inline]
pub(crate) fn measure(shape: &[i64], strides: Option<&[i64]>, bits: u32) -> Result<Span> {
    let numel = count(shape, bits)?;
    if let Some(strides) = strides
        && strides.len() != shape.len()
    {
        bail!(
            Invalid,
            "strides {strides:?} do not have one entry for each axis of shape {shape:?}"
        );
    }
    let (low, high) = match strides {
        // No product overflows an i128, and no sum: the extents' product fits an i64.
        Some(strides) if numel != 0 => {
            let (mut low, mut high) = (0, 1);
            for (&extent, &stride) in zip(shape, strides) {
                let end = if stride < 0 { &mut low } else { &mut high };
                *end += i128::from(extent - 1) * i128::from(stride);
            }
            (low, high)
        }
        _ => (0, i128::from(numel)),
    };
    // Two spare bytes cover the rounding at each end of a packed span.
    let width = i64::try_from(high - low)
        .ok()
        .and_then(|width| bytes_for(width, bits));
    if width.is_none_or(|bytes| strides.is_some() && bytes > i64::MAX - 2) {
        bail!(
            Invalid,
            "strides {:?} overflow with shape {shape:?}: they must span less than 2^63 bytes",
            strides.unwrap_or_default()
        );
    }
    Ok(Span {
        numel,
        start: ((i128::from(low as i64) * i128::from(bits)) >> 3) as i64,
        end: ((i128::from(high as i64) * i128::from(bits) + 7) >> 3) as i64,
    })
}

/// The number of elements, and how many lie from the first to the last, if every extent is positive,
/// no stride is negative, and all of these are so small that no element size makes them overflow.
#[inline(always)]
pub(crate) fn measure_ordinary(shape: &[i64], strides: Option<&[i64]>) -> Option<(i64, i64)> {
    const SMALL: u64 = 1 << 40;
    if shape.len() > MAX_RANK || strides.is_some_and(|strides| strides.len() != shape.len()) {
        return None;
    }
    // A negative or large value sets high bits here, so one comparison at the end covers them all.
    let (mut numel, mut last, mut seen) = (1i64, 0i64, 0);
    for (axis, &extent) in shape.iter().enumerate() {
        let stride = strides.map_or(0, |strides| strides[axis]);
        let steps = extent.wrapping_sub(1);
        numel = numel.checked_mul(extent)?;
        last = last.wrapping_add(steps.checked_mul(stride)?);
        seen |= steps | stride | last;
    }
    let reach = strides.map_or(numel, |_| last.wrapping_add(1));
    ((seen | numel).cast_unsigned() < SMALL).then_some((numel, reach))
}

/// The row-major strides of a validated shape, from the last axis to the first.
#[inline]
pub(crate) fn row_major_reversed(shape: &[i64]) -> impl Iterator<Item = i64> {
    shape.iter().rev().scan(1i64, |next, &extent| {
        let stride = *next;
        *next *= extent.max(1);
        Some(stride)
    })
}

/// The row-major strides of a validated shape.
pub(crate) fn row_major(shape: &[i64]) -> Dims {
    let mut strides: Dims = row_major_reversed(shape).collect();
    strides.reverse();
    strides
}

/// Whether validated elements are compact and row-major. Strides that are never used do not count.
#[inline]
pub(crate) fn is_contiguous(shape: &[i64], strides: &[i64]) -> bool {
    let mut axes = zip(shape, strides).rev().zip(row_major_reversed(shape));
    axes.all(|((&extent, &stride), expected)| extent == 1 || stride == expected)
        || shape.contains(&0)
}

/// Counts a position from the start of `len`, if it is negative and so counts from the end.
#[inline]
pub(super) fn from_start(position: i64, len: i64) -> i64 {
    position + if position < 0 { len } else { 0 }
}

/// Resolves an axis, which counts from the end when it is negative.
#[inline]
pub(crate) fn axis(axis: i32, ndim: usize) -> Result<usize> {
    match from_start(axis.into(), ndim as i64) as usize {
        found if found < ndim => Ok(found),
        _ => bail!(
            Invalid,
            "axis {axis} is out of range for a tensor of rank {ndim}"
        ),
    }
}

/// Resolves an index along an axis, which counts from the end when it is negative.
#[inline]
pub(crate) fn position(index: i64, axis: usize, extent: i64) -> Result<i64> {
    match from_start(index, extent) {
        found if (0..extent).contains(&found) => Ok(found),
        _ => bail!(
            Invalid,
            "index {index} is out of range for axis {axis} of extent {extent}"
        ),
    }
}

/// Finds the one extent given as -1, if any, and the product of the others.
pub(crate) fn unknown_extent(shape: &[i64], bits: u32) -> Result<(Option<usize>, i64)> {
    check_rank(shape.len())?;
    let unknown = shape.iter().position(|&extent| extent == -1);
    let mut known: Dims = shape.iter().copied().collect();
    if let Some(axis) = unknown {
        known[axis] = 1;
        if known.contains(&-1) {
            bail!(Invalid, "shape {shape:?} has more than one extent of -1");
        }
    }
    Ok((unknown, count(&known, bits)?))
}

/// The strides that show a validated layout under the shape `target`, by NumPy's rules.
pub(crate) fn broadcast(shape: &[i64], strides: &[i64], target: &[i64]) -> Result<Dims> {
    check_rank(target.len())?;
    let mismatch = || error!(Invalid, "shape {shape:?} cannot be broadcast to {target:?}");
    let added = target.len().checked_sub(shape.len()).ok_or_else(mismatch)?;
    let mut result: Dims = repeat_n(0, added).collect();
    for ((&extent, &stride), &wanted) in zip(shape, strides).zip(&target[added..]) {
        result.push(match extent {
            _ if extent == wanted => stride,
            1 => 0,
            _ => return Err(mismatch()),
        });
    }
    Ok(result)
}

/// The elements from a tensor's first to the one at a position.
#[inline]
pub(crate) fn offset(position: &[i64], strides: &[i64]) -> i64 {
    position
        .iter()
        .zip(strides)
        .map(|(&at, &stride)| at.wrapping_mul(stride))
        .sum()
}
