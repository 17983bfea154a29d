//! The records by slot, and the list of free ones. Whoever can open a store can write anything to
//! it, so a slot or an offset that was read from it is checked here.

use std::sync::atomic::Ordering;

use crate::{
    error::{Error, Result, error},
    store::layout::{Extent, FREE, Header, Record, Region, SEALED},
};

#[derive(Clone, Copy)]
pub(crate) struct Records<'a> {
    pub region: &'a Region,
    pub header: &'a Header,
}

impl<'a> Records<'a> {
    /// Reports bookkeeping that cannot be right, and has the lock's next holder rebuild it.
    #[cold]
    pub fn damaged(self, what: &str) -> Error {
        self.header.dirty.set(1);
        error!(Format, "store {:?} is damaged: {what}", self.region.name)
    }

    #[inline]
    pub fn get(self, slot: u32) -> Result<&'a Record> {
        if slot >= self.region.slots_used() {
            return Err(self.damaged("a link points past the objects"));
        }
        Ok(self.region.record(slot))
    }

    /// For a record that the index or the chain of seals gave.
    #[inline]
    pub fn check_sealed(self, record: &Record) -> Result<()> {
        match record.state() {
            SEALED => Ok(()),
            _ => Err(self.damaged("a hidden object is listed as sealed")),
        }
    }

    /// An object's extent, which lies in backed memory.
    #[inline]
    pub fn extent(self, record: &Record) -> Result<Extent> {
        let extent = Extent {
            offset: record.offset.get(),
            data_size: record.data_size.get(),
            metadata_size: record.metadata_size.get(),
            directory_size: record.directory_size.get(),
        };
        if extent.offset.saturating_add(extent.len()) > self.region.backed() {
            return Err(self.damaged("an object lies outside the data"));
        }
        Ok(extent)
    }

    #[inline]
    pub fn is_pinned(self, slot: u32) -> bool {
        // A fork copies pins without the lock. If the parent then lets go, one pass over the words
        // can miss both the child's new bit and the parent's old one.
        loop {
            let forks = self.header.forks.load(Ordering::SeqCst);
            if (self.region.pins(slot).0.iter()).any(|word| word.load(Ordering::SeqCst) != 0) {
                return true;
            }
            if self.header.forks.load(Ordering::SeqCst) == forks {
                return false;
            }
        }
    }

    #[inline]
    pub fn has_free(self) -> bool {
        self.header.free_slot.get() != 0 || self.region.slots_used() < self.region.slots_backed()
    }

    #[inline]
    pub fn pop_free(self) -> Result<(u32, &'a Record)> {
        let slot = match self.header.free_slot.get() {
            0 => self.header.slots_used.add(1).wrapping_sub(1),
            slot => {
                self.header.free_slot.set(self.get(slot)?.class.next.get());
                slot
            }
        };
        let record = self.get(slot)?;
        if slot == 0 || record.state() != FREE {
            return Err(self.damaged("an object is listed as free"));
        }
        Ok((slot, record))
    }

    #[inline]
    pub fn push_free(self, slot: u32) {
        let head = &self.header.free_slot;
        self.region.record(slot).class.next.set(head.get());
        head.set(slot);
    }
}
