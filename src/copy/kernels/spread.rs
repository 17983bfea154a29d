//! Writing small cells with short gaps between them, as into some channels of an image. Only AVX-512
//! can store some of a vector's bytes and leave the rest untouched.

use super::LINE;

/// The longest step for which this beats storing each cell.
pub(in crate::copy) const LONGEST_STEP: usize = 4;

pub(in crate::copy) type Kernel = unsafe fn(&Spread, *mut u8, *const u8, usize);

/// Where adjacent cells go within a vector of the destination.
#[cfg_attr(not(target_arch = "x86_64"), allow(dead_code))]
pub(in crate::copy) struct Spread {
    kernel: Kernel,
    size: usize,
    step: usize,
    /// The cells in a vector.
    cells: usize,
    indices: [u8; LINE],
    mask: u64,
}

impl Spread {
    /// For cells of `size` bytes that are `step` apart, if enough of them fit a vector.
    pub fn new(kernel: Kernel, size: usize, step: usize) -> Option<Self> {
        let cells = (step <= LONGEST_STEP).then_some(LINE / step)?;
        let (mut indices, mut mask) = ([0; LINE], 0);
        for cell in 0..cells {
            for byte in 0..size {
                indices[cell * step + byte] = (cell * size + byte) as u8;
                mask |= 1 << (cell * step + byte);
            }
        }
        Some(Self {
            kernel,
            size,
            step,
            cells,
            indices,
            mask,
        })
    }

    /// # Safety
    /// `count` adjacent cells can be read at `src`, and written in their places from `dst` on.
    pub unsafe fn run(&self, dst: *mut u8, src: *const u8, count: usize) {
        // SAFETY: the conditions are the caller's.
        unsafe { (self.kernel)(self, dst, src, count) }
    }
}

#[cfg(target_arch = "x86_64")]
#[inline(always)]
pub(super) unsafe fn masked(
    spread: &Spread,
    mut dst: *mut u8,
    mut src: *const u8,
    mut count: usize,
) {
    use std::arch::x86_64::*;
    let Spread {
        size,
        step,
        cells,
        mask,
        ..
    } = *spread;
    let lowest = |bytes: usize| u64::MAX >> (LINE - bytes);
    // SAFETY: the masks name only the caller's cells, and other bytes are not accessed.
    unsafe {
        let indices = _mm512_loadu_epi8(spread.indices.as_ptr().cast());
        while count != 0 {
            super::write::prefetch(dst.wrapping_add(32 * LINE));
            let now = cells.min(count);
            let adjacent = _mm512_maskz_loadu_epi8(lowest(now * size), src.cast());
            _mm512_mask_storeu_epi8(
                dst.cast(),
                mask & lowest(now * step),
                _mm512_permutexvar_epi8(indices, adjacent),
            );
            (dst, src, count) = (
                dst.wrapping_add(now * step),
                src.add(now * size),
                count - now,
            );
        }
    }
}
