//! Writing small cells with short gaps between them, as into some channels of an image. It takes an
//! instruction that stores some of a vector's bytes and leaves the rest untouched.

use super::vector::LINE;

/// The longest step for which this beats storing each cell.
pub const LONGEST_STEP: usize = 4;

pub type Kernel = unsafe fn(&Spread, *mut u8, *const u8, usize);

/// Where adjacent cells go within a vector of the destination.
#[allow(dead_code, reason = "not every target has a masked store")]
pub struct Spread {
    kernel: Kernel,
    pub size: usize,
    pub step: usize,
    /// The cells in a vector.
    pub cells: usize,
    pub indices: [u8; LINE],
    pub mask: u64,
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
