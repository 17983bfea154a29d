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

mod background;
mod engine;
mod id;
mod location;
mod renewer;
mod runner;
mod worker;

#[cfg(fuzzing)]
pub use engine::fuzzing;
pub use id::Kind;
pub use location::{
    Argument, Arithmetic, Info, Location, LocationOptions, Operand, Pointer, Reduction,
    SendOptions, State,
};
pub use runner::{Allowance, Event, WorkerOptions};
pub use worker::Worker;

pub use crate::plan::{
    Attribute, Dim, Given, Plan, PlanBuilder, Port, RunOptions, Signature,
    onnx::onnx_element_type,
    runtime::{load_runtime, prefer_runtime_package},
};
