//! Following the changes to a store.

use std::{
    fmt,
    sync::atomic::{AtomicU64, Ordering},
    time::Duration,
};

use super::handle::Store;
use crate::{
    error::{Error, Result},
    store::{
        layout::check_length,
        table::{Event, EventRing},
    },
};

/// The changes to a store's keys under one prefix, in order.
pub struct Subscription {
    store: Store,
    prefix: String,
    /// The number of the next event. The store's lock guards it.
    cursor: AtomicU64,
}

impl Store {
    /// Subscribes to what happens from now on to the keys that start with `prefix`.
    pub fn subscribe(&self, prefix: &str) -> Result<Subscription> {
        check_length(prefix, "prefix")?;
        let (region, name) = (&self.client.region, self.name());
        (region.back_events()).map_err(|cause| {
            Error::io(format_args!("cannot subscribe to store {name:?}"), &cause)
        })?;
        let _locked = self.lock()?;
        let seat = &region.seats()[self.client.seat()? as usize];
        seat.subscriptions.fetch_add(1, Ordering::Relaxed);
        self.header().subscribed.set(1);
        Ok(Subscription {
            store: self.clone(),
            prefix: prefix.into(),
            cursor: self.header().events.get().into(),
        })
    }
}

impl Subscription {
    /// The next event, or `None` if there is none in time.
    pub fn next(&self, timeout: impl Into<Option<Duration>>) -> Result<Option<Event>> {
        let store = &self.store;
        store.watch(&store.header().change, timeout.into(), |table| {
            Ok(EventRing(table.records.region).read(&self.cursor, &self.prefix))
        })
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        if let Some(seat) = self.store.client.own_seat() {
            seat.subscriptions.fetch_sub(1, Ordering::Relaxed);
        }
    }
}

impl fmt::Debug for Subscription {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Subscription")
            .field("store", &self.store.name())
            .field("prefix", &self.prefix)
            .finish_non_exhaustive()
    }
}
