//! Immutable tensors by key, shared between the processes of one machine, with no server.
//!
//! A store is one shared file. Any client can be killed at any instruction: the others carry on,
//! nothing half-written becomes visible, and what the dead client held comes free.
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

mod chain;
mod client;
mod events;
mod extent;
#[cfg(not(feature = "fault-injection"))]
mod fault;
#[cfg(feature = "fault-injection")]
#[doc(hidden)]
pub mod fault;
mod fork;
mod format;
mod get;
mod index;
mod inspect;
mod lock;
mod open;
mod options;
mod place;
mod preamble;
mod put;
mod queue;
mod recover;
mod region;
mod reserve;
mod space;
mod stored;
mod table;
mod wait;

use std::{fmt, path::Path, sync::Arc, time::Duration};

pub use events::{Event, EventKind, Subscription};
pub use format::MAX_KEY;
pub(crate) use get::Accept;
pub use get::Object;
pub use inspect::{ClientInfo, Entry, State, Stats};
pub use options::{GetOptions, OpenOptions, PutOptions};
pub use stored::Stored;

use crate::error::Result;

/// A client of a store. Clones are the same client, which closes with the last of them and of its
/// tensors. It can be used from any thread, and in a forked child.
#[derive(Clone)]
pub struct Store {
    client: Arc<fork::Attachment>,
    interrupt: Option<crate::wait::Cancel>,
}

impl Store {
    /// The name by which another process opens it.
    pub fn name(&self) -> &str {
        &self.client.place.name
    }

    /// Its file.
    pub fn path(&self) -> &Path {
        &self.client.place.path
    }

    /// The same client, whose waits can be given up. When a call has to wait for an object, for
    /// room or for the lock, its thread calls `interrupt` at once and then about every 50 ms, with
    /// no lock held. If that returns true, the call is [`Cancelled`](crate::ErrorKind::Cancelled),
    /// and has put, taken and removed nothing.
    #[must_use]
    pub fn with_interrupt(&self, interrupt: impl Fn() -> bool + Send + Sync + 'static) -> Self {
        Self {
            client: self.client.clone(),
            interrupt: Some(Arc::new(interrupt)),
        }
    }

    /// The lock, for a call that waits for nothing else.
    #[inline]
    fn lock(&self) -> Result<lock::Table<'_>> {
        let deadline = crate::wait::Deadline::new(Some(Duration::ZERO), self.interrupt.as_ref());
        self.client.lock(&deadline)
    }
}

impl fmt::Debug for Store {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Store").field(&self.name()).finish()
    }
}
