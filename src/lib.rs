//! One tensor, every runtime, no copies.
//!
//! A [`Tensor`] is a DLPack handle with counted storage. Any DLPack consumer takes it as it is, and
//! any producer's tensor becomes one after validation. Views never copy.
//!
//! ```
//! use dlferry::Tensor;
//!
//! let matrix = Tensor::from_vec(vec![0i32, 1, 2, 3, 4, 5], &[3, 2])?;
//! let column = matrix.select(1, 1)?;
//! column.set(&[2], 50i32)?;
//! assert_eq!(matrix.get::<i32>(&[2, 1])?, 50);
//! assert_eq!(column.to_string(), "[1 3 50]");
//! # Ok::<(), dlferry::Error>(())
//! ```
//!
//! # Shared memory
//!
//! A tensor's elements may be shared with other handles, runtimes and processes, so this crate
//! hands out values and raw pointers, never references to them. A tensor made in safe Rust has
//! only initialised bytes. [`Tensor::get`], [`Tensor::set`], [`Tensor::item`] and printing are
//! relaxed atomic accesses, so any threads may call them at once. They see an aligned element of up
//! to 8 bytes whole, and may see any other in parts.
//!
//! Three things cannot be checked without a lock or a copy for every tensor. As in every DLPack
//! runtime, they are the caller's to rule out, and are undefined behaviour although the functions
//! are not marked `unsafe`:
//!
//! - **A write during a bulk operation.** [`copy()`], [`Tensor::to_vec`], [`Tensor::require`],
//!   reading a file or a member, saving, putting, sending and running a plan use plain loads and
//!   stores. Until one returns, nothing else may touch a byte that it writes, or write anywhere
//!   between the first and the last byte of its source: it may read across a view's gaps.
//! - **A race between elements that partly overlap**, as those of a [`Tensor::bitcast`] do, or
//!   the lanes of a vector type. A write through one must be ordered against accesses to the other.
//! - **A mapped file that changes.** While a file or a store is mapped, nothing may truncate it or
//!   change its headers. Writes to its elements count as writes from another thread.
//!
//! # Running out of memory
//!
//! Memory whose amount depends on the input is checked, and a lack of it is
//! [`ErrorKind::NoMemory`]. The checks keep 4 MiB of the heap free for a call's small allocations,
//! which abort as any in Rust do if that is not there. So do `Clone`, and the conversion of an
//! argument into a `String`. The crate installs no allocator.

#[cfg(not(all(target_endian = "little", target_pointer_width = "64")))]
compile_error!("dlferry needs a 64-bit little-endian target");

mod capi;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
mod copy;
mod device;
mod error;
pub mod file;
#[doc(hidden)]
pub mod heap;
#[cfg(feature = "remote")]
mod plan;
mod python;
#[cfg(feature = "remote")]
pub mod remote;
pub mod store;
mod sync;
mod sys;
mod tensor;
mod wait;
mod watch;

pub use copy::{
    Factor, Needs, Output, Scaling, concat, copy, copy_scaled, gather, set_threads, stack,
};
pub use device::Device;
pub use dlpark::ffi::{DLManagedTensor, DLManagedTensorVersioned};
pub use error::{Error, ErrorKind, Result};
pub use tensor::{
    Bundle, DType, Desc, Element, Flags, Index, MAX_RANK, MemberInfo, Origin, Scalar, Skipped,
    Tensor, Tree,
};
pub use watch::Wait;

/// The version of this library.
pub const VERSION: &str = env!("CARGO_PKG_VERSION");
