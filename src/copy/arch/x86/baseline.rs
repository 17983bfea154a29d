//! What every x86-64 processor can do.

use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch, _mm_sfence};

pub const MAXIMUM_DROPS_NAN: bool = true;

#[inline(always)]
pub fn prefetch(address: *const u8) {
    // SAFETY: it is part of the baseline, and is a hint that never faults.
    unsafe { _mm_prefetch::<_MM_HINT_T0>(address.cast()) }
}

#[inline]
pub fn store_fence() {
    // SAFETY: it is part of the baseline.
    unsafe { _mm_sfence() }
}

pub mod float_mode {
    use std::arch::asm;

    pub const DEFAULT: u64 = 0x1f80;
    pub const STATUS_BITS: u64 = 0x3f;

    #[inline]
    pub fn read() -> u64 {
        let mut mode = 0u32;
        // SAFETY: this only reads the control register.
        unsafe { asm!("stmxcsr [{}]", in(reg) &raw mut mode, options(nostack, preserves_flags)) };
        mode.into()
    }

    #[inline]
    pub unsafe fn write(mode: u64) {
        let mode = mode as u32;
        // SAFETY: the caller vouches for the mode.
        unsafe { asm!("ldmxcsr [{}]", in(reg) &raw const mode, options(nostack)) };
    }
}
