//! Pointers to tensors and plans that live elsewhere, and calls that run where the data is.
//!
//! A [`Location`] is a name at an engine: this process, or a Valkey or Redis server or cluster.
//! Sending a tensor or a [`Plan`] there gives a [`Pointer`]. Calling a plan's pointer returns at
//! once with pointers to the results, which a [`Worker`] computes on ONNX Runtime.
//!
//! ```no_run
//! use dlferry::remote::{Location, PlanBuilder, SendOptions};
//! use dlferry::{DType, Tensor};
//!
//! let one = Tensor::from_vec(vec![1f32], &[1])?;
//! let plan = PlanBuilder::new("add_bias")?
//!     .input("x", DType::FLOAT32, &[1.into()])?
//!     .state("bias", &one)?
//!     .op("Add", &["x", "bias"], &["y"], &[])?
//!     .output("y", None, None)?
//!     .build()?;
//!
//! let alice = Location::local("alice")?;
//! let x = alice.send(&one, &SendOptions::new())?;
//! let results = alice.send_plan(&plan, &SendOptions::new())?.call(&[&x])?;
//! assert_eq!(results[0].get(None)?.to_vec::<f32>()?, [2.0]);
//! # Ok::<(), dlferry::Error>(())
//! ```

mod engine;
mod id;
mod interrupt;
mod keeper;
mod location;
mod pointer;
mod worker;

use std::{
    sync::{Condvar, MutexGuard, PoisonError},
    thread::{self, JoinHandle},
    time::Duration,
};

#[cfg(fuzzing)]
pub use engine::fuzzing;
pub use id::Kind;
pub use location::{Location, LocationOptions, SendOptions};
pub use pointer::{Info, Pointer, State};
pub use worker::{Event, Worker, WorkerOptions};

pub use crate::plan::{
    Attribute, Dim, Plan, PlanBuilder, Port, Signature, onnx::onnx_element_type,
    runtime::load_runtime,
};
use crate::{
    error::{Error, Result},
    plan::{name, runtime},
    sync::lock,
};

/// Waits for as long as `condition` holds, but no longer than `limit`.
fn wait_while<'a, T>(
    changed: &Condvar,
    guard: MutexGuard<'a, T>,
    limit: Duration,
    condition: impl FnMut(&mut T) -> bool,
) -> MutexGuard<'a, T> {
    let outcome = changed.wait_timeout_while(guard, limit, condition);
    outcome.unwrap_or_else(PoisonError::into_inner).0
}

fn spawn(name: &str, body: impl FnOnce() + Send + 'static) -> Result<JoinHandle<()>> {
    // ONNX Runtime recurses over graphs, and expects the stack of a main thread.
    let builder = thread::Builder::new().name(name.into()).stack_size(8 << 20);
    crate::sys::thread::spawn(builder, || interrupt::shielded(body))
        .map_err(|cause| Error::io("cannot start a thread", &cause))
}
