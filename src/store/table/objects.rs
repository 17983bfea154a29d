//! An object's life: free, unsealed, sealed, removed, and free again.

use std::{cell::Cell, thread};

use super::{
    chain::Chain,
    events::{EventKind, EventRing},
    index::KeyIndex,
    records::Records,
    space::Space,
};
use crate::{
    error::{Error, Result, error},
    store::layout::{
        EVICTABLE, FREE, HashedKey, ObjectSpec, REMOVED, Record, Region, SEALED, UNSEALED, ones,
    },
};

/// Keeps the index, the chains, the gaps and the events in step with the records.
pub(crate) struct Table<'a> {
    pub records: Records<'a>,
    /// The signals that its changes call for: a bit for each key signal, and the other two.
    pub(super) wake_keys: Cell<u64>,
    wake_change: Cell<bool>,
    pub(super) wake_room: Cell<bool>,
    /// A tensor can be dropped, and so take the lock, in a panic that has nothing to do with it.
    was_panicking: bool,
}

impl<'a> Table<'a> {
    /// The caller has just taken the store's lock.
    #[inline]
    pub fn new(region: &'a Region) -> Self {
        let header = region.header();
        Self {
            records: Records { region, header },
            wake_keys: Cell::new(0),
            wake_change: Cell::new(false),
            wake_room: Cell::new(false),
            was_panicking: thread::panicking(),
        }
    }

    /// The caller is about to unlock. If a panic cut a change short, the next holder rebuilds.
    #[inline]
    pub fn finish(&self) {
        if thread::panicking() && !self.was_panicking {
            self.records.header.dirty.set(1);
        }
    }

    /// Raises the signals. The lock should be free by now, or those who wake would only wait for it.
    #[inline]
    pub fn wake(&self) {
        let header = self.records.header;
        ones(self.wake_keys.get()).for_each(|signal| header.keys[signal].raise());
        if self.wake_change.get() {
            header.change.raise();
        }
        if self.wake_room.get() {
            header.room.raise();
        }
    }

    /// The checked slot of the sealed object with this key.
    #[inline]
    pub fn find(&self, key: HashedKey<'_>) -> Result<Option<u32>> {
        KeyIndex(self.records).find(key)
    }

    /// Makes an unsealed object just after `prev`, and returns its slot and offset. The caller must
    /// pin it before unlocking.
    #[inline]
    pub fn allocate(&self, prev: u32, spec: &ObjectSpec<'_>) -> Result<(u32, u64)> {
        let records = self.records;
        let offset = records.get(prev)?.end();
        if offset.saturating_add(spec.size()) > records.region.backed() {
            return Err(records.damaged("a gap lies past the data"));
        }
        let (slot, record) = records.pop_free()?;
        spec.write_record(record, offset);
        record.commit(UNSEALED);
        Space(records).occupy(prev, slot)?;
        Ok((slot, offset))
    }

    /// Makes an unsealed object visible. Between the two commits of a replacement both versions are
    /// sealed, and a rebuild keeps the one with the higher sequence number.
    #[inline]
    pub fn seal(&self, slot: u32, replace: bool) -> Result<()> {
        let (record, header) = (self.records.get(slot)?, self.records.header);
        let old = self.find(record.key())?;
        if old.is_some() && !replace {
            return Err(self.exists(record.key()));
        }
        record.sequence.set(header.sequence.add(1));
        record.used.set(header.clock.add(1));
        record.commit(SEALED);
        if let Some(old) = old {
            self.hide(old)?;
            self.collect(old)?;
        }
        self.show(slot)?;
        self.announce(EventKind::Sealed, Some(record));
        let signal = 1 << record.key().signal();
        self.wake_keys.update(|keys| keys | signal);
        if record.has(EVICTABLE) {
            self.wake_room.set(true);
        }
        Ok(())
    }

    #[cold]
    pub fn exists(&self, key: HashedKey<'_>) -> Error {
        error!(
            Exists,
            "store {:?} already has the key {key:?}; remove it, or ask to replace it",
            self.records.region.name
        )
    }

    /// Enters a sealed object in the index and the chains, as the newest.
    #[inline]
    pub(super) fn show(&self, slot: u32) -> Result<()> {
        let record = self.records.get(slot)?;
        KeyIndex(self.records).insert(record.hash.get(), slot)?;
        Chain::Sealed.append(self.records, slot)?;
        if record.has(EVICTABLE) {
            Chain::Recency.append(self.records, slot)?;
        }
        self.records.header.sealed.add(1);
        Ok(())
    }

    #[inline]
    pub(super) fn hide(&self, slot: u32) -> Result<()> {
        let record = self.records.get(slot)?;
        self.records.check_sealed(record)?;
        record.commit(REMOVED);
        KeyIndex(self.records).remove(record.hash.get(), slot)?;
        Chain::Sealed.unlink(self.records, slot)?;
        if record.has(EVICTABLE) {
            Chain::Recency.unlink(self.records, slot)?;
        }
        self.records.header.sealed.add(-1);
        Ok(())
    }

    /// Tells waiters and subscribers of a change, to an object unless it is a lag.
    #[inline]
    pub(super) fn announce(&self, kind: EventKind, object: Option<&Record>) {
        self.wake_change.set(true);
        if self.records.header.subscribed.get() != 0 {
            EventRing(self.records.region).write(kind, object);
        }
    }

    /// Removes a sealed object. Its space comes free with its last pin.
    #[inline]
    pub fn remove(&self, slot: u32, why: EventKind) -> Result<()> {
        self.hide(slot)?;
        self.announce(why, Some(self.records.get(slot)?));
        self.collect(slot)
    }

    /// Notes a use of a sealed object.
    #[inline]
    pub fn touch(&self, slot: u32) -> Result<()> {
        let record = self.records.get(slot)?;
        if record.has(EVICTABLE) {
            record.used.set(self.records.header.clock.add(1));
            Chain::Recency.move_last(self.records, slot)?;
        }
        Ok(())
    }

    /// Frees whatever is at a slot, if it is hidden and unpinned.
    #[inline]
    pub fn collect(&self, slot: u32) -> Result<()> {
        let record = self.records.get(slot)?;
        if record.is_hidden() && !self.records.is_pinned(slot) {
            record.commit(FREE);
            Space(self.records).release(slot)?;
            self.records.push_free(slot);
            self.wake_room.set(true);
        }
        Ok(())
    }

    pub(super) fn collect_all(&self) -> Result<()> {
        (1..self.records.region.slots_used()).try_for_each(|slot| self.collect(slot))
    }
}
