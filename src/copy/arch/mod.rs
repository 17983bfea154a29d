//! All that depends on the processor. Each architecture has the same names, which [`portable`]
//! documents, and takes from there what it cannot do better.

#[cfg(target_arch = "aarch64")]
mod aarch64;
#[allow(dead_code, reason = "an architecture replaces some of it")]
mod portable;
#[cfg(target_arch = "x86_64")]
mod x86;

#[cfg(target_arch = "aarch64")]
pub use aarch64::*;
#[cfg(not(any(target_arch = "aarch64", target_arch = "x86_64")))]
pub use portable::*;
#[cfg(target_arch = "x86_64")]
pub use x86::*;
