//! The handle of a location: opening and closing it.

use std::{fmt, sync::Arc, time::Duration};

use super::{
    client::{Client, DROP_LIMIT},
    options::LocationOptions,
};
use crate::{error::Result, remote::engine::contract::Abilities};

/// A named place that holds objects and runs plans. Clones share one client.
///
/// It stays open while a clone or one of its pointers is alive, or until [`Location::close`]. A
/// forked child must open its own: there, inherited ones give errors, and delete nothing.
#[derive(Clone)]
pub struct Location(pub(in crate::remote) Arc<Client>);

impl Location {
    /// A location inside this process. All that are opened under one name hold the same objects,
    /// and its calls run without a [`Worker`](crate::remote::Worker) being started.
    pub fn local(name: &str) -> Result<Self> {
        Self::open(None, name, &LocationOptions::new())
    }

    /// A location in this process, or at a `redis://`, `rediss://`, `valkey://`, `valkeys://` or
    /// `unix://` URL. Any node of a cluster will do.
    pub fn open(url: Option<&str>, name: &str, options: &LocationOptions) -> Result<Self> {
        Client::open(url, name, options).map(|client| Self(Arc::new(client)))
    }

    /// The location's name.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// This client's name.
    pub fn owner(&self) -> &str {
        &self.0.owner
    }

    /// The server's URL without credentials or options; `None` inside this process.
    pub fn url(&self) -> Option<&str> {
        self.0.engine.url()
    }

    /// What opens it again: the URL with its user and options but no password, the network timeout and the lease.
    /// This is for this project's bindings, and may change.
    #[doc(hidden)]
    pub fn settings(&self) -> (Option<&str>, Duration, Duration) {
        (self.0.engine.public_url(), self.0.network, self.0.lease)
    }

    /// What was found on opening that the user should be told, such as a server that evicts objects.
    /// Nothing prints it.
    pub fn warning(&self) -> Option<&str> {
        self.0.engine.warning()
    }

    /// What its engine can do. This is for this project's bindings, and may change.
    #[doc(hidden)]
    pub fn abilities(&self) -> Abilities {
        self.0.engine.abilities()
    }

    /// Deletes the objects that this client owns, and waits for that. Afterwards its clones and its
    /// pointers give [`Unavailable`](crate::ErrorKind::Unavailable). Workers that were started on
    /// it go on.
    pub fn close(&self) {
        self.0.close(self.0.network);
    }

    /// Drops this handle without ever waiting, as a finalizer must.
    pub fn release(self) {
        let client = self.0.clone();
        drop(self);
        drop(client);
    }
}

impl Drop for Location {
    fn drop(&mut self) {
        // The process may be about to end, and with it the thread that does the deleting.
        if Arc::strong_count(&self.0) == 1 {
            self.0.close(DROP_LIMIT);
        }
    }
}

impl fmt::Debug for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Location")
            .field("name", &self.name())
            .field("url", &self.url())
            .field("owner", &self.owner())
            .finish()
    }
}
