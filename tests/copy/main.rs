//! Copies and casts, through the public interface. The kernels have their own tests in the crate.

#![cfg_attr(
    windows,
    allow(dead_code, unused_imports, reason = "tests are left out")
)]

#[macro_use]
#[path = "../system/mod.rs"]
mod system;

mod allocation;
mod behaviour;
mod chains;
mod process;
mod require;
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
mod rounding;
mod scaled;

use dlferry::{ErrorKind, Result, Tensor};

/// The numbers from zero, in row-major order.
fn counting(shape: &[i64]) -> Tensor {
    Tensor::from_vec((0..shape.iter().product::<i64>() as i32).collect(), shape).unwrap()
}

fn values(tensor: &Tensor) -> Vec<i32> {
    tensor.to_vec().unwrap()
}

fn reversed(tensor: &Tensor, axis: i32) -> Tensor {
    tensor.slice(axis, i64::MAX, i64::MIN, -1).unwrap()
}

#[track_caller]
fn assert_refused<T: std::fmt::Debug>(result: Result<T>, kind: ErrorKind, words: &str) {
    let error = result.unwrap_err();
    assert_eq!(error.kind(), kind, "{error}");
    assert!(error.message().contains(words), "{error}");
}
