//! What 64-bit Arm has besides its vectors.

#[inline(always)]
pub fn prefetch_scattered(address: *const u8) {
    // SAFETY: it is a hint, which reads nothing and cannot fault.
    unsafe { std::arch::asm!("prfm pldl1keep, [{}]", in(reg) address, options(nostack, readonly)) };
}

pub mod float_mode {
    use std::arch::asm;

    pub const DEFAULT: u64 = 0;
    pub const STATUS_BITS: u64 = 0;

    #[inline]
    pub fn read() -> u64 {
        let mode;
        // SAFETY: this only reads the control register.
        unsafe { asm!("mrs {}, fpcr", out(reg) mode, options(nostack, preserves_flags)) };
        mode
    }

    #[inline]
    pub unsafe fn write(mode: u64) {
        // SAFETY: the caller vouches for the mode.
        unsafe { asm!("msr fpcr, {}", in(reg) mode, options(nostack)) };
    }
}
