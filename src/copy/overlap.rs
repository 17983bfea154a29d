//! Whether elements share memory with one another.

use arrayvec::ArrayVec;

use crate::{
    MAX_RANK,
    error::{Result, bail},
    tensor::{Strided, layout},
};

/// Whether the spans of the two intersect.
pub(super) fn may_share(a: &Strided<'_>, b: &Strided<'_>) -> bool {
    let span = |t: &Strided<'_>| {
        let span = layout::measure(t.shape, Some(t.strides), t.element_bits()).ok()?;
        let at = |offset: i64| t.first.addr().wrapping_add_signed(offset as isize);
        Some(at(span.start)..at(span.end))
    };
    span(a)
        .zip(span(b))
        .is_none_or(|(a, b)| a.start < b.end && b.start < a.end)
}

/// Refuses a destination in which two indices name one element.
pub(super) fn check_distinct(dst: &Strided<'_>) -> Result<()> {
    let axes = dst
        .strides
        .iter()
        .zip(dst.shape)
        .filter(|(_, extent)| **extent > 1);
    let mut axes: ArrayVec<_, MAX_RANK> = axes.map(|(s, &extent)| (s.abs(), extent)).collect();
    axes.sort_unstable();
    let (mut reach, mut tangled) = (0, 0);
    for (at, &(stride, extent)) in axes.iter().enumerate() {
        if stride <= reach {
            tangled = at + 1;
        }
        reach += stride * (extent - 1);
    }
    if tangled == 0 {
        return Ok(());
    }
    if dst.numel <= reach + 1 {
        let mut offsets = vec![0];
        for &(stride, extent) in &axes[..tangled] {
            offsets = (0..extent)
                .flat_map(|i| offsets.iter().map(move |o| o + i * stride))
                .collect();
        }
        offsets.sort_unstable();
        if offsets.windows(2).all(|pair| pair[0] != pair[1]) {
            return Ok(());
        }
    }
    bail!(
        Invalid,
        "dst overlaps itself: shape {:?} has strides {:?}",
        dst.shape,
        dst.strides
    );
}
