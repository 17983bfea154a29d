//! Whether elements share memory with one another.

use super::reduce::CopyPlan;
use crate::{
    copy::loops::{Axis, Odometer, volume},
    error::{Result, bail, error},
    tensor::Strided,
};

/// Whether the bytes from the first to the last of each side intersect.
#[inline]
pub fn may_share(plan: &CopyPlan, dst: &Strided<'_>, src: &Strided<'_>) -> bool {
    let mut to = plan.dst_start..plan.dst_start + plan.dst_size as isize;
    let mut from = plan.src_start..plan.src_start + plan.src_size as isize;
    for axis in &plan.axes {
        let last = axis.extent as isize - 1;
        to.end += axis.dst * last;
        from.start += axis.src.min(0) * last;
        from.end += axis.src.max(0) * last;
    }
    let [to, from] = [(dst.first, to), (src.first, from)].map(|(first, span)| match plan.in_bits {
        true => first.wrapping_offset(span.start >> 3)..first.wrapping_offset((span.end + 7) >> 3),
        false => first.wrapping_offset(span.start)..first.wrapping_offset(span.end),
    });
    to.start < from.end && from.start < to.end
}

/// How many of the inner axes may interleave in the destination. One that steps past all the axes inside it
/// cannot.
#[inline]
pub fn tangled(plan: &CopyPlan) -> usize {
    let (mut reach, mut tangled) = (0, 0);
    for (at, axis) in plan.axes.iter().enumerate() {
        if axis.dst <= reach {
            tangled = at + 1;
        }
        reach += axis.dst * (axis.extent as isize - 1);
    }
    tangled
}

/// Refuses a destination in which two indices name one element.
#[inline]
pub fn check_distinct(plan: &CopyPlan, dst: &Strided<'_>, name: &str) -> Result<()> {
    let tangled = tangled(plan);
    if tangled != 0 && collide(&plan.axes[..tangled], plan.dst_size)? {
        bail!(
            Invalid,
            "{name} overlaps itself: shape {:?} has strides {:?}",
            dst.shape,
            dst.strides
        );
    }
    Ok(())
}

/// Decides exactly, for axes that interleave (as strides 2 and 3 can without colliding).
#[cold]
fn collide(axes: &[Axis], size: usize) -> Result<bool> {
    let count = volume(axes);
    let reach = |axis: &Axis| axis.dst as usize * (axis.extent - 1);
    if axes[0].dst == 0 || count > axes.iter().map(reach).sum::<usize>() / size + 1 {
        return Ok(true);
    }
    let (mut stack, mut heap) = ([0; 512], Vec::new());
    let offsets = match stack.get_mut(..count) {
        Some(offsets) => offsets,
        None => {
            heap.try_reserve_exact(count)
                .map_err(|_| error!(NoMemory, "cannot check dst for overlap: out of memory"))?;
            heap.resize(count, 0);
            &mut heap
        }
    };
    let mut position = Odometer::at(axes, 0);
    for offset in offsets.iter_mut() {
        *offset = position.dst;
        position.advance();
    }
    offsets.sort_unstable();
    Ok(offsets.windows(2).any(|pair| pair[0] == pair[1]))
}
