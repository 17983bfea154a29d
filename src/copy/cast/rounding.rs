//! The processor's floating-point mode, which a host may have changed and a cast must not follow.

use crate::copy::arch::float_mode;

/// While it lives, this thread rounds to nearest, keeps subnormals and takes no floating-point
/// trap. Hosts change that for speed (TensorFlow's threads, `torch.set_flush_denormal`), and new
/// threads inherit their choice.
pub struct Rounding {
    hosts: u64,
}

impl Rounding {
    #[inline]
    pub fn standard() -> Self {
        let hosts = float_mode::read();
        let this = Self { hosts };
        this.switch_to(float_mode::DEFAULT);
        this
    }

    #[inline]
    fn switch_to(&self, mode: u64) {
        if self.hosts & !float_mode::STATUS_BITS != float_mode::DEFAULT {
            // SAFETY: it is the state that Rust expects, or the one that the host had.
            unsafe { float_mode::write(mode) };
        }
    }
}

impl Drop for Rounding {
    #[inline]
    fn drop(&mut self) {
        self.switch_to(self.hosts);
    }
}
