//! Circular lists through the records, headed by record 0.

use super::records::Records;
use crate::{error::Result, store::layout::Neighbours};

#[derive(Clone, Copy)]
pub(crate) enum Chain {
    /// Every object, by offset.
    Address,
    /// Sealed objects, oldest first.
    Sealed,
    /// Sealed evictable objects, least recently used first.
    Recency,
}

impl Chain {
    #[inline]
    pub fn at(self, records: Records<'_>, slot: u32) -> Result<&Neighbours> {
        Ok(&records.get(slot)?.chains[self as usize])
    }

    #[inline]
    pub fn insert_after(self, records: Records<'_>, prev: u32, slot: u32) -> Result<()> {
        let (before, link) = (self.at(records, prev)?, self.at(records, slot)?);
        let next = before.next.get();
        self.at(records, next)?.prev.set(slot);
        link.prev.set(prev);
        link.next.set(next);
        before.next.set(slot);
        Ok(())
    }

    #[inline]
    pub fn last(self, records: Records<'_>) -> u32 {
        records.region.record(0).chains[self as usize].prev.get()
    }

    #[inline]
    pub fn append(self, records: Records<'_>, slot: u32) -> Result<()> {
        self.insert_after(records, self.last(records), slot)
    }

    #[inline]
    pub fn unlink(self, records: Records<'_>, slot: u32) -> Result<()> {
        let link = self.at(records, slot)?;
        let (prev, next) = (link.prev.get(), link.next.get());
        self.at(records, prev)?.next.set(next);
        self.at(records, next)?.prev.set(prev);
        Ok(())
    }

    #[inline]
    pub fn move_last(self, records: Records<'_>, slot: u32) -> Result<()> {
        self.unlink(records, slot)?;
        self.append(records, slot)
    }

    /// Visits the slots after `start`, each of them checked, until `visit` gives something.
    #[inline]
    pub fn walk<T>(
        self,
        records: Records<'_>,
        start: u32,
        mut visit: impl FnMut(u32) -> Result<Option<T>>,
    ) -> Result<Option<T>> {
        let mut slot = self.at(records, start)?.next.get();
        for _ in 0..records.region.slots_used() {
            if slot == 0 {
                return Ok(None);
            }
            let next = self.at(records, slot)?.next.get();
            if let Some(found) = visit(slot)? {
                return Ok(Some(found));
            }
            slot = next;
        }
        Err(records.damaged("a list of objects has no end"))
    }
}
