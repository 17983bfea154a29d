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
//! hands out values and raw pointers, never references to them. Ordering a write against other
//! accesses to the same elements is the caller's job, as it is in every DLPack runtime.

#[cfg(not(all(target_endian = "little", target_pointer_width = "64")))]
compile_error!("dlferry needs a 64-bit little-endian target");

mod capi;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
mod copy;
mod error;
pub mod file;
#[cfg(feature = "remote")]
mod plan;
#[cfg(feature = "remote")]
pub mod remote;
pub mod store;
mod sync;
mod sys;
mod tensor;
mod wait;

pub use copy::{Needs, copy, set_threads};
pub use dlpark::ffi::{DLManagedTensor, DLManagedTensorVersioned};
pub use error::{Error, ErrorKind, Result};
pub use tensor::{
    Bundle, DType, Desc, Device, Element, Flags, Index, MAX_RANK, MemberInfo, Origin, Scalar,
    Tensor,
};

/// The version of this library.
pub const VERSION: &str = env!("CARGO_PKG_VERSION");
