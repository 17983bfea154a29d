//! Listings and statistics. Each is a consistent picture, taken under the lock.

use std::{slice, sync::atomic::Ordering};

use super::{
    Store,
    chain::Chain,
    extent,
    format::{EVICTABLE, KIND_BUNDLE, KIND_TENSOR, SEALED, UNSEALED},
    index::check_length,
    lock::Table,
};
use crate::{DType, error::Result};

/// Where an object is in its life. The values are those of the C interface.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum State {
    /// Being filled.
    Unsealed = 1,
    /// Visible.
    Sealed = 2,
    /// Removed, taken or replaced, and still being read.
    Removed = 3,
}

impl State {
    /// The name in lower case, such as `sealed`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Unsealed => "unsealed",
            Self::Sealed => "sealed",
            Self::Removed => "removed",
        }
    }
}

/// What is known about an object without getting it.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Entry {
    /// Its key.
    pub key: String,
    /// Always `Sealed` in a listing.
    pub state: State,
    /// Rises with each seal; 0 while it is unsealed.
    pub sequence: u64,
    /// A tensor's element type; `None` for a bundle.
    pub dtype: Option<DType>,
    /// A tensor's shape. Empty for a bundle, and above rank 8 while it is unsealed.
    pub shape: Vec<i64>,
    /// A bundle's number of members; 0 for a tensor.
    pub members: usize,
    /// The bytes of its tensors.
    pub nbytes: u64,
    /// The bytes of its metadata.
    pub metadata_size: u64,
    /// Whether it may be dropped for room.
    pub evictable: bool,
    /// Whether any client holds it.
    pub pinned: bool,
}

/// One opening of a store, and what it holds.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct ClientInfo {
    /// Its process, as that process's own PID namespace numbers it.
    pub pid: u32,
    /// The inode number of that namespace, as `lsns` shows it; 0 if it is unknown.
    pub pid_namespace: u64,
    /// Whether it is the client that asked.
    pub is_self: bool,
    /// The objects that it keeps from being freed or evicted.
    pub pins: Vec<Entry>,
}

/// A store's limits and use.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// The bytes that objects may take.
    pub capacity: u64,
    /// The bytes that they do take, unsealed and removed ones included.
    pub used_bytes: u64,
    /// The part of the capacity that has been taken from the system. It never shrinks.
    pub reserved_bytes: u64,
    /// The largest object that fits without an eviction.
    pub largest_free: u64,
    /// The bytes of objects that some client holds.
    pub pinned_bytes: u64,
    /// The bytes of sealed objects that are evictable and unpinned.
    pub evictable_bytes: u64,
    /// The sealed objects.
    pub objects: u64,
    /// The objects that are being filled.
    pub unsealed: u64,
    /// The objects that are removed but still being read.
    pub removed: u64,
    /// The limit on those three together.
    pub max_objects: u64,
    /// The limit on clients.
    pub max_clients: u32,
    /// The latest sequence number.
    pub sequence: u64,
    /// The objects ever evicted.
    pub evictions: u64,
    /// How often the store was repaired because a client died while it held the lock.
    pub recoveries: u64,
    /// Whether the store goes away with its last client.
    pub temporary: bool,
    /// The living clients.
    pub clients: Vec<ClientInfo>,
}

impl Table<'_> {
    fn entry(&self, slot: u32) -> Result<Entry> {
        let record = self.record(slot)?;
        let state = match record.state() {
            UNSEALED => State::Unsealed,
            SEALED => State::Sealed,
            _ => State::Removed,
        };
        let shape = match record.shape.get(..record.ndim()) {
            Some(inline) => inline
                .iter()
                .map(|extent| extent.get().cast_signed())
                .collect(),
            // The creator writes the directory without the lock.
            None if state == State::Unsealed => Vec::new(),
            None => {
                let extent = self.extent(record)?;
                let at = extent.offset + extent.data_size + extent.metadata_size;
                let (start, len) = (self.region.for_reading(at), extent.directory_size as usize);
                // SAFETY: the extent is checked and finished, and the lock keeps it from reuse.
                let member = extent::decode(unsafe { slice::from_raw_parts(start, len) })?.pop();
                member.ok_or_else(extent::bad_directory)?.shape
            }
        };
        Ok(Entry {
            key: String::from_utf8_lossy(record.key()).into(),
            state,
            sequence: record.sequence.get(),
            dtype: (record.kind() == KIND_TENSOR).then(|| DType::from_raw(record.dtype.get())),
            shape,
            members: if record.kind() == KIND_BUNDLE {
                record.dtype.get() as usize
            } else {
                0
            },
            nbytes: record.nbytes.get(),
            metadata_size: record.metadata_size.get(),
            evictable: record.has(EVICTABLE),
            pinned: self.is_pinned(slot),
        })
    }

    /// The occupant of each seat, with no pins yet.
    fn clients(&self) -> Vec<Option<ClientInfo>> {
        let seats = self.region.seats().iter();
        seats
            .map(|seat| {
                let ticket = seat.ticket.load(Ordering::SeqCst);
                (ticket != 0).then(|| ClientInfo {
                    pid: seat.pid.load(Ordering::Relaxed),
                    pid_namespace: seat.pid_namespace.load(Ordering::Relaxed),
                    is_self: ticket == self.client.ticket(),
                    pins: Vec::new(),
                })
            })
            .collect()
    }
}

impl Store {
    /// The number of keys.
    pub fn count(&self) -> Result<usize> {
        Ok(self.lock()?.header.sealed.get() as usize)
    }

    /// The objects whose keys start with `prefix`, in the order of their sealing.
    pub fn list(&self, prefix: &str) -> Result<Vec<Entry>> {
        check_length(prefix, "prefix")?;
        let table = self.lock()?;
        table.reap_if_due()?;
        let mut entries = Vec::new();
        table.walk(Chain::Sealed, 0, |slot| {
            if table.record(slot)?.key().starts_with(prefix.as_bytes()) {
                entries.push(table.entry(slot)?);
            }
            Ok(None::<()>)
        })?;
        Ok(entries)
    }

    /// The store's use, and which process pins what. Dead clients are cleared away first.
    pub fn stats(&self) -> Result<Stats> {
        let table = self.lock()?;
        table.reap()?;
        let (region, header) = (table.region, table.header);
        let capacity = region.preamble.capacity;
        let mut stats = Stats {
            capacity,
            reserved_bytes: region.backed().min(capacity),
            largest_free: capacity
                .saturating_sub(table.frontier()?)
                .max(table.record(0)?.gap.get()),
            max_objects: region.preamble.max_objects,
            max_clients: region.preamble.max_clients,
            sequence: header.sequence.get(),
            evictions: header.evictions.get(),
            recoveries: header.recoveries.get(),
            temporary: region.preamble.temporary,
            ..Stats::default()
        };
        let mut clients = table.clients();
        table.walk(Chain::Address, 0, |slot| {
            let record = table.record(slot)?;
            let size = record.size.get().min(capacity);
            stats.used_bytes = stats.used_bytes.saturating_add(size);
            stats.largest_free = stats.largest_free.max(record.gap.get());
            match record.state() {
                UNSEALED => stats.unsealed += 1,
                SEALED => stats.objects += 1,
                _ => stats.removed += 1,
            }
            if table.is_pinned(slot) {
                stats.pinned_bytes = stats.pinned_bytes.saturating_add(size);
                for (word, clients) in region.pins(slot).iter().zip(clients.chunks_mut(64)) {
                    let mut bits = word.load(Ordering::SeqCst);
                    while bits != 0 {
                        if let Some(Some(client)) = clients.get_mut(bits.trailing_zeros() as usize)
                        {
                            client.pins.push(table.entry(slot)?);
                        }
                        bits &= bits - 1;
                    }
                }
            } else if record.state() == SEALED && record.has(EVICTABLE) {
                stats.evictable_bytes = stats.evictable_bytes.saturating_add(size);
            }
            Ok(None::<()>)
        })?;
        stats.clients = clients.into_iter().flatten().collect();
        Ok(stats)
    }
}
