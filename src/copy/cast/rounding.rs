//! The processor's floating-point mode, which a host may have changed and a cast must not follow.

/// While it lives, this thread rounds to nearest, keeps subnormals and takes no floating-point
/// trap. Hosts change that for speed (TensorFlow's threads, `torch.set_flush_denormal`), and new
/// threads inherit their choice.
pub(in crate::copy) struct Rounding {
    hosts: u64,
}

impl Rounding {
    #[inline]
    pub fn standard() -> Self {
        let this = Self {
            hosts: control::read(),
        };
        this.switch_to(control::DEFAULT);
        this
    }

    #[inline]
    fn switch_to(&self, mode: u64) {
        if self.hosts & !control::STATUS_BITS != control::DEFAULT {
            // SAFETY: it is the state that Rust expects, or the one that the host had.
            unsafe { control::write(mode) };
        }
    }
}

impl Drop for Rounding {
    #[inline]
    fn drop(&mut self) {
        self.switch_to(self.hosts);
    }
}

#[cfg(target_arch = "x86_64")]
mod control {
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

#[cfg(target_arch = "aarch64")]
mod control {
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

/// Elsewhere the host's mode stays.
#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
mod control {
    pub const DEFAULT: u64 = 0;
    pub const STATUS_BITS: u64 = 0;

    pub fn read() -> u64 {
        DEFAULT
    }

    pub unsafe fn write(_: u64) {}
}
