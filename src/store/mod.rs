//! Immutable tensors by key, shared between the processes of one machine, with no server.
//!
//! A store is one shared file. Any client can be killed at any instruction: the others carry on,
//! nothing half-written becomes visible, and what the dead client held comes free. Its file and its
//! tensors are [shared memory](crate#shared-memory).
//!
//! ```
//! use dlferry::{Tensor, store::{GetOptions, OpenOptions, PutOptions, Store}};
//!
//! let store = Store::temporary(&OpenOptions::new())?;
//! store.put("batch/0", &Tensor::from_vec(vec![1i32, 2, 3], &[3])?, &PutOptions::new())?;
//!
//! // Any process can do this, given the name.
//! let reader = Store::open(store.name(), &OpenOptions::new())?;
//! assert_eq!(reader.get("batch/0", &GetOptions::new())?.to_string(), "[1 2 3]");
//! # Ok::<(), dlferry::Error>(())
//! ```
//!
//! # A stopped client
//!
//! A client that is stopped while it holds the store's lock stalls the others. A call with a
//! timeout waits for the lock that long, and at least 250 ms; any other waits 5 s. It then fails
//! with [`Timeout`](crate::ErrorKind::Timeout). Dropping a tensor or a store never waits.

mod api;
mod client;
#[cfg(not(feature = "fault-injection"))]
mod fault;
#[cfg(feature = "fault-injection")]
#[doc(hidden)]
pub mod fault;
mod layout;
mod table;

pub(crate) use api::get::Accept;
#[cfg(feature = "cli")]
pub(crate) use api::queue_info::{QueueInfo, ReaderInfo};
pub use api::{
    inspect::{ClientInfo, Entry, State, Stats},
    open::Store,
    options::{GetOptions, MetadataKind, OpenOptions, PutOptions, ReaderOptions},
    queue::Reader,
    stored::{Object, Stored},
    subscription::Subscription,
};
pub(crate) use client::Pressure;
pub use layout::MAX_KEY;
pub use table::{Event, EventKind};
