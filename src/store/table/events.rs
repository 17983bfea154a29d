//! A ring of the latest seals and removals, written only while someone listens.
//!
//! A writer never waits for a subscriber. One that is lapped is told so.

use std::sync::atomic::{AtomicU64, Ordering};

use crate::store::layout::{EVENTS, Record, Region};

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

pub(crate) fn write(region: &Region, kind: EventKind, object: Option<&Record>) {
    let key = object.map_or(&[][..], |record| record.key().bytes);
    let sequence = object.map_or(0, |record| record.sequence.get());
    let header = region.header();
    let notice = region.notice(header.events.get());
    notice.sequence.set(sequence);
    notice.kind.set(kind as u32);
    notice.key_len.set(key.len() as u32);
    notice.key.set(key);
    // Subscribers leave without the lock, so once a lap the writer looks whether any is left.
    if header.events.add(1).is_multiple_of(EVENTS) {
        let mut seats = region.seats().iter();
        let any = seats.any(|seat| seat.subscriptions.load(Ordering::Relaxed) != 0);
        header.subscribed.set(any.into());
    }
}

/// The first event under `prefix` from the one numbered `cursor` on, which moves past it.
pub(crate) fn read(region: &Region, cursor: &AtomicU64, prefix: &str) -> Option<Event> {
    let (start, end) = (cursor.load(Ordering::Relaxed), region.header().events.get());
    if end.wrapping_sub(start) > EVENTS {
        cursor.store(end, Ordering::Relaxed);
        return Some(LAGGED);
    }
    (start..end).find_map(|number| {
        cursor.store(number + 1, Ordering::Relaxed);
        let notice = region.notice(number);
        let kind = match notice.kind.get() {
            1 => EventKind::Sealed,
            2 => EventKind::Removed,
            3 => EventKind::Evicted,
            _ => return Some(LAGGED),
        };
        let key = notice.key.get(notice.key_len.get() as u8);
        key.starts_with(prefix.as_bytes()).then(|| Event {
            kind,
            key: String::from_utf8_lossy(key).into(),
            sequence: notice.sequence.get(),
        })
    })
}
