//! A host's floating-point mode neither changes a cast nor is changed by one.

use std::arch::asm;

use dlferry::{DType, Needs, Tensor};

use crate::reversed;

/// Flushes subnormals, rounds towards zero, and traps on everything.
#[cfg(target_arch = "x86_64")]
const UNUSUAL: u64 = 0xe040;
/// Flushes subnormals, rounds towards zero, and makes every NaN alike.
#[cfg(target_arch = "aarch64")]
const UNUSUAL: u64 = 0x03c0_0000;

/// Sets this thread's mode, and returns the one before.
fn swap_mode(mode: u64) -> u64 {
    let mut before = 0u64;
    // SAFETY: the test does no arithmetic on floats while the mode is unusual.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        asm!("stmxcsr [{}]", "ldmxcsr [{}]", in(reg) &raw mut before, in(reg) &raw const mode);
        #[cfg(target_arch = "aarch64")]
        asm!("mrs {}, fpcr", "msr fpcr, {}", inout(reg) before, in(reg) mode);
    }
    before
}

#[test]
fn casts_ignore_the_hosts_mode_and_restore_it() {
    let numbers = [1e-40, -1e-42, 0.1, 0.3, 6.1e-6, 0.0029, 1e300, f64::NAN];
    // One run, tiles, and enough for threads.
    for len in [8, 1000, 1 << 18] {
        let values = numbers.iter().copied().cycle().take(len).collect();
        let wide = Tensor::from_vec(values, &[len as i64]).unwrap();
        let single = wide.require(Needs::NONE, Some(DType::FLOAT32)).unwrap();
        for src in [reversed(&wide, 0), wide, single] {
            for dtype in [
                DType::FLOAT64,
                DType::FLOAT32,
                DType::FLOAT16,
                DType::BFLOAT16,
                DType::FLOAT8_E4M3FN,
                DType::FLOAT4_E2M1FN,
                DType::INT32,
            ] {
                let bytes = || {
                    let cast = src.require(Needs::COPY, Some(dtype))?;
                    cast.bitcast(DType::UINT8)?.to_vec::<u8>()
                };
                let usual = swap_mode(UNUSUAL);
                let actual = bytes();
                assert_eq!(swap_mode(usual), UNUSUAL);
                assert!(actual.unwrap() == bytes().unwrap(), "{src:?} to {dtype}");
            }
        }
    }
}
