//! The handle to a store, and what all its calls share.

use std::{fmt, path::Path, sync::Arc, time::Duration};

use crate::{
    error::Result,
    store::{
        client::{Attachment, Locked},
        layout::{HashedKey, Header, Signal},
        table::index,
    },
    wait::{Cancel, Deadline},
};

/// A client of a store. Clones are the same client, which closes with the last of them and of its
/// tensors. It can be used from any thread, and in a forked child.
#[derive(Clone)]
pub struct Store {
    pub(super) client: Arc<Attachment>,
    pub(super) interrupt: Option<Cancel>,
}

impl Store {
    /// The name by which another process opens it.
    pub fn name(&self) -> &str {
        &self.client.path.name
    }

    /// Its file.
    pub fn path(&self) -> &Path {
        &self.client.path.file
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

    #[inline]
    pub(super) fn header(&self) -> &Header {
        self.client.region.header()
    }

    #[inline]
    pub(super) fn hash<'a>(&self, key: &'a str) -> Result<HashedKey<'a>> {
        index::hash(&self.client.region, key)
    }

    #[inline]
    pub(super) fn deadline(&self, timeout: Option<Duration>) -> Deadline<'_> {
        Deadline::new(timeout, self.interrupt.as_ref())
    }

    /// The lock, for a call that waits for nothing else.
    #[inline]
    pub(super) fn lock(&self) -> Result<Locked<'_>> {
        self.client.lock(&self.deadline(Some(Duration::ZERO)))
    }

    /// Takes the lock and tries, and again whenever `signal` is raised, until the time is up.
    #[inline]
    pub(super) fn watch<T>(
        &self,
        signal: &Signal,
        timeout: Option<Duration>,
        mut attempt: impl FnMut(Locked<'_>) -> Result<Option<T>>,
    ) -> Result<Option<T>> {
        let deadline = self.deadline(timeout);
        signal.until(&deadline, || attempt(self.client.lock(&deadline)?))
    }
}

impl fmt::Debug for Store {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Store").field(&self.name()).finish()
    }
}
