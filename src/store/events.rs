//! Subscriptions: a ring of the latest seals and removals, written only while someone listens.
//!
//! A writer never waits for a subscriber. One that is lapped is told so.

use std::{
    fmt,
    sync::atomic::{AtomicU64, Ordering},
    time::Duration,
};

use super::{
    Store,
    format::{EVENTS, Record},
    index::check_length,
    lock::Table,
};
use crate::{
    error::{Error, Result},
    sys::space,
    wait::Deadline,
};

/// What happened. The values are those of the C interface.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum EventKind {
    /// A key appeared, or was replaced.
    Sealed = 1,
    /// A key was removed or taken.
    Removed = 2,
    /// A key was dropped for room.
    Evicted = 3,
    /// Events may have been missed: the subscriber fell 4096 behind, or a client died in the middle
    /// of a change. List the store to catch up. This event has no key.
    Lagged = 4,
}

impl EventKind {
    /// The name in lower case, such as `sealed`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Sealed => "sealed",
            Self::Removed => "removed",
            Self::Evicted => "evicted",
            Self::Lagged => "lagged",
        }
    }
}

/// A change to a store.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Event {
    /// What happened.
    pub kind: EventKind,
    /// To which key.
    pub key: String,
    /// The sequence number of the version that it happened to.
    pub sequence: u64,
}

const LAGGED: Event = Event {
    kind: EventKind::Lagged,
    key: String::new(),
    sequence: 0,
};

impl Table<'_> {
    #[inline]
    pub fn announce(&self, kind: EventKind, record: &Record) {
        self.wake_change.set(true);
        if self.header.subscribed.get() != 0 {
            self.write_event(kind, record.key(), record.sequence.get());
        }
    }

    pub fn announce_loss(&self) {
        self.wake_change.set(true);
        if self.header.subscribed.get() != 0 {
            self.write_event(EventKind::Lagged, &[], 0);
        }
    }

    fn write_event(&self, kind: EventKind, key: &[u8], sequence: u64) {
        let notice = self.region.notice(self.header.events.get());
        notice.sequence.set(sequence);
        notice.kind.set(kind as u32);
        notice.key_len.set(key.len() as u32);
        notice.key.set(key);
        // Subscribers leave without the lock, so once a lap the writer looks whether any is left.
        if self.header.events.add(1).is_multiple_of(EVENTS) {
            let mut seats = self.region.seats().iter();
            let any = seats.any(|seat| seat.subscriptions.load(Ordering::Relaxed) != 0);
            self.header.subscribed.set(any.into());
        }
    }
}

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
        let region = &self.client.region;
        space::reserve(&region.file, region.geometry.events_range()).map_err(|cause| {
            Error::io(
                format_args!("cannot subscribe to store {:?}", self.name()),
                &cause,
            )
        })?;
        let table = self.lock()?;
        let seat = &region.seats()[self.client.seat()? as usize];
        seat.subscriptions.fetch_add(1, Ordering::Relaxed);
        table.header.subscribed.set(1);
        Ok(Subscription {
            store: self.clone(),
            prefix: prefix.into(),
            cursor: AtomicU64::new(table.header.events.get()),
        })
    }
}

impl Subscription {
    /// The next event, or `None` if there is none in time.
    pub fn next(&self, timeout: impl Into<Option<Duration>>) -> Result<Option<Event>> {
        let client = &self.store.client;
        let deadline = Deadline::new(timeout.into(), self.store.interrupt.as_ref());
        client
            .region
            .header()
            .change
            .until(&deadline, || Ok(self.advance(&client.lock(&deadline)?)))
    }

    fn advance(&self, table: &Table<'_>) -> Option<Event> {
        let (cursor, end) = (
            self.cursor.load(Ordering::Relaxed),
            table.header.events.get(),
        );
        if end.wrapping_sub(cursor) > EVENTS {
            self.cursor.store(end, Ordering::Relaxed);
            return Some(LAGGED);
        }
        (cursor..end).find_map(|number| {
            self.cursor.store(number + 1, Ordering::Relaxed);
            let notice = table.region.notice(number);
            let kind = match notice.kind.get() {
                1 => EventKind::Sealed,
                2 => EventKind::Removed,
                3 => EventKind::Evicted,
                _ => return Some(LAGGED),
            };
            let key = notice.key.get(notice.key_len.get() as u8);
            key.starts_with(self.prefix.as_bytes()).then(|| Event {
                kind,
                key: String::from_utf8_lossy(key).into(),
                sequence: notice.sequence.get(),
            })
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
