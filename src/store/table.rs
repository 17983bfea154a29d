//! An object's life: free, unsealed, sealed, removed, and free again.
//!
//! The records are the only truth. Each step commits with one write to a record's state, and the
//! index, chains and gaps, which follow, can all be rebuilt.

use std::sync::atomic::Ordering;

use super::{
    EventKind,
    chain::Chain,
    client::Client,
    extent::Blueprint,
    fault,
    format::{EVICTABLE, FREE, KEY_SIGNALS, REMOVED, Record, SEALED, UNSEALED},
    lock::Table,
};
use crate::error::{Error, Result, error};

const POSTED: u32 = 1;
const OVERFLOWED: u32 = 2;

impl Table<'_> {
    /// Reports bookkeeping that cannot be right, and has the next holder rebuild it.
    #[cold]
    pub fn damaged(&self, what: &str) -> Error {
        self.header.dirty.set(1);
        error!(
            Format,
            "store {:?} is damaged: {what}", self.client.place.name
        )
    }

    /// The record at a slot that was read from shared memory.
    #[inline]
    pub fn record(&self, slot: u32) -> Result<&Record> {
        if slot >= self.region.slots_used() {
            return Err(self.damaged("a link points past the objects"));
        }
        Ok(self.region.record(slot))
    }

    #[inline]
    pub fn is_pinned(&self, slot: u32) -> bool {
        // A fork copies pins without the lock. If the parent then lets go, one pass over the words
        // can miss both the child's new bit and the parent's old one.
        loop {
            let forks = self.header.forks.load(Ordering::SeqCst);
            if (self.region.pins(slot).iter()).any(|word| word.load(Ordering::SeqCst) != 0) {
                return true;
            }
            if self.header.forks.load(Ordering::SeqCst) == forks {
                return false;
            }
        }
    }

    #[inline]
    pub fn has_free_slot(&self) -> bool {
        self.header.free_slot.get() != 0 || self.region.slots_used() < self.region.slots_backed()
    }

    /// Makes an unsealed object just after `prev`. The caller must pin it before unlocking.
    #[inline]
    pub fn allocate(&self, prev: u32, blueprint: &Blueprint<'_>) -> Result<u32> {
        let offset = self.record(prev)?.end();
        if offset.saturating_add(blueprint.size) > self.region.backed() {
            return Err(self.damaged("a gap lies past the data"));
        }
        let slot = match self.header.free_slot.get() {
            0 => self.header.slots_used.add(1).wrapping_sub(1),
            slot => {
                (self.header.free_slot).set(self.record(slot)?.class.next.get());
                slot
            }
        };
        let record = self.record(slot)?;
        if slot == 0 || record.state() != FREE {
            return Err(self.damaged("an object is listed as free"));
        }
        blueprint.write_record(record, offset);
        record.commit(UNSEALED);
        self.occupy(prev, slot)?;
        Ok(slot)
    }

    /// Makes an unsealed object visible. Between the two commits of a replacement both versions are
    /// sealed, and a rebuild keeps the one with the higher sequence number.
    #[inline]
    pub fn seal(&self, slot: u32, replace: bool) -> Result<()> {
        let record = self.record(slot)?;
        let old = self.find(record.key(), record.hash.get())?;
        if old.is_some() && !replace {
            return Err(self.exists(record.key()));
        }
        record.sequence.set(self.header.sequence.add(1));
        record.used.set(self.header.clock.add(1));
        record.commit(SEALED);
        if let Some(old) = old {
            self.hide(old)?;
            self.collect(old)?;
        }
        self.show(slot)?;
        self.announce(EventKind::Sealed, record);
        let signal = 1 << (record.hash.get() as usize % KEY_SIGNALS);
        self.wake_keys.set(self.wake_keys.get() | signal);
        if record.has(EVICTABLE) {
            self.wake_room.set(true);
        }
        Ok(())
    }

    #[cold]
    pub fn exists(&self, key: &[u8]) -> Error {
        error!(
            Exists,
            "store {:?} already has the key {:?}; remove it, or ask to replace it",
            self.client.place.name,
            String::from_utf8_lossy(key)
        )
    }

    /// Enters a sealed object in the index and the chains, as the newest.
    #[inline]
    pub fn show(&self, slot: u32) -> Result<()> {
        let record = self.record(slot)?;
        self.index(record.hash.get(), slot)?;
        self.append(Chain::Sealed, slot)?;
        if record.has(EVICTABLE) {
            self.append(Chain::Recency, slot)?;
        }
        self.header.sealed.add(1);
        Ok(())
    }

    #[inline]
    pub fn hide(&self, slot: u32) -> Result<()> {
        let record = self.record(slot)?;
        if record.state() != SEALED {
            return Err(self.damaged("a hidden object is listed as sealed"));
        }
        record.commit(REMOVED);
        self.unindex(record.hash.get(), slot)?;
        self.unlink(Chain::Sealed, slot)?;
        if record.has(EVICTABLE) {
            self.unlink(Chain::Recency, slot)?;
        }
        self.header.sealed.add(-1);
        Ok(())
    }

    /// Removes a sealed object. Its space comes free with its last pin.
    #[inline]
    pub fn remove(&self, slot: u32, why: EventKind) -> Result<()> {
        self.hide(slot)?;
        self.announce(why, self.record(slot)?);
        self.collect(slot)
    }

    /// Notes a use of a sealed object.
    #[inline]
    pub fn touch(&self, slot: u32) -> Result<()> {
        let record = self.record(slot)?;
        if record.has(EVICTABLE) {
            record.used.set(self.header.clock.add(1));
            self.unlink(Chain::Recency, slot)?;
            self.append(Chain::Recency, slot)?;
        }
        Ok(())
    }

    /// Frees whatever is at a slot, if it is hidden and unpinned.
    #[inline]
    pub fn collect(&self, slot: u32) -> Result<()> {
        let record = self.record(slot)?;
        if record.is_hidden() && !self.is_pinned(slot) {
            record.commit(FREE);
            self.release(slot)?;
            self.push_free(slot);
            self.wake_room.set(true);
        }
        Ok(())
    }

    #[inline]
    pub fn push_free(&self, slot: u32) {
        let head = &self.header.free_slot;
        self.region.record(slot).class.next.set(head.get());
        head.set(slot);
    }

    pub fn collect_all(&self) -> Result<()> {
        (1..self.region.slots_used()).try_for_each(|slot| self.collect(slot))
    }

    /// Does what [`Client::post`] left.
    #[cold]
    pub fn collect_posted(&self) -> Result<()> {
        fault::point();
        let posted = self.header.posted.swap(0, Ordering::SeqCst);
        for entry in &self.header.mailbox {
            if entry.load(Ordering::SeqCst) != 0 {
                fault::point();
                self.collect(entry.swap(0, Ordering::SeqCst))?;
            }
        }
        match posted & OVERFLOWED {
            0 => Ok(()),
            _ => self.collect_all(),
        }
    }
}

impl Client {
    /// Leaves an unpinned object for the lock's next holder to free. The queue is shared, so the
    /// space comes back even if this process never calls again.
    #[cold]
    pub fn post(&self, slot: u32) {
        let (header, order) = (self.region.header(), Ordering::SeqCst);
        fault::point();
        let mut entries = header.mailbox.iter();
        let fitted = entries.any(|entry| entry.compare_exchange(0, slot, order, order).is_ok());
        fault::point();
        (header.posted).fetch_or(if fitted { POSTED } else { OVERFLOWED }, order);
        header.room.raise();
    }
}
