//! What a copy does to its elements: a cast, or a scaled one.

use std::ptr;

use super::{
    chain::Cast,
    scaled::{Place, Placed, Run},
};
use crate::copy::{kernels::affine::Factors, loops::Axis};

#[derive(Clone, Copy)]
pub enum Conversion<'a> {
    Cast(&'a Cast),
    Scaled(&'a Placed<'a>),
}

impl Conversion<'_> {
    /// The bytes of an element of the destination, and of the source.
    #[inline]
    pub fn sizes(self) -> (usize, usize) {
        match self {
            Self::Cast(cast) => cast.sizes(),
            Self::Scaled(placed) => placed.sizes(),
        }
    }

    /// See [`Cast::is_costly`].
    pub fn is_costly(self) -> bool {
        matches!(self, Self::Cast(cast) if cast.is_costly())
    }

    /// Whether it can write past the caches by itself.
    pub fn can_stream(self) -> bool {
        match self {
            Self::Cast(cast) => cast.streaming.is_some(),
            Self::Scaled(placed) => placed.can_stream(),
        }
    }

    /// Whether one call can take only elements that follow one another in the destination.
    #[inline]
    pub fn needs_order(self) -> bool {
        matches!(self, Self::Scaled(placed) if !placed.table.is_uniform())
    }

    /// Whether it does the same to every element along an axis of the plan.
    pub fn is_constant_along(self, along: &Axis) -> bool {
        let Self::Scaled(placed) = self else {
            return true;
        };
        let merged = along.dst.abs()..along.dst.abs() * along.extent as isize;
        !placed
            .axes
            .iter()
            .any(|axis| axis.varies() && merged.contains(&axis.dst.abs()))
    }

    /// Converts adjacent elements.
    ///
    /// # Safety
    /// As for [`Cast::run`], but the two sides may be the same if the copy is in place.
    #[inline]
    pub unsafe fn run(self, dst: *mut u8, src: *const u8, count: usize, place: Place) {
        // SAFETY: the conditions are the caller's.
        unsafe {
            match self {
                Self::Cast(cast) => match (cast.streaming, place.run) {
                    (Some(kernel), Run::Streamed(ahead)) => {
                        let [scale, shift] =
                            [&1f32, &0f32].map(|factor| ptr::from_ref(factor).cast());
                        kernel(
                            dst,
                            src,
                            count,
                            Factors {
                                scale,
                                shift,
                                is_constant: true,
                            },
                            Some(src.wrapping_offset(ahead)),
                        );
                    }
                    _ => cast.run(dst, src, count),
                },
                Self::Scaled(placed) => placed.run(dst, src, count, place),
            }
        }
    }
}
