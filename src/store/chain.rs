//! Circular lists through the records, headed by record 0.

use super::{format::Link, lock::Table};
use crate::error::Result;

#[derive(Clone, Copy)]
pub(super) enum Chain {
    /// Every object, by offset.
    Address,
    /// Sealed objects, oldest first.
    Sealed,
    /// Sealed evictable objects, least recently used first.
    Recency,
}

impl Table<'_> {
    #[inline]
    pub fn link(&self, chain: Chain, slot: u32) -> Result<&Link> {
        Ok(&self.record(slot)?.chains[chain as usize])
    }

    #[inline]
    pub fn insert_after(&self, chain: Chain, prev: u32, slot: u32) -> Result<()> {
        let (before, link) = (self.link(chain, prev)?, self.link(chain, slot)?);
        let next = before.next.get();
        self.link(chain, next)?.prev.set(slot);
        link.prev.set(prev);
        link.next.set(next);
        before.next.set(slot);
        Ok(())
    }

    #[inline]
    pub fn last(&self, chain: Chain) -> u32 {
        self.region.record(0).chains[chain as usize].prev.get()
    }

    #[inline]
    pub fn append(&self, chain: Chain, slot: u32) -> Result<()> {
        self.insert_after(chain, self.last(chain), slot)
    }

    #[inline]
    pub fn unlink(&self, chain: Chain, slot: u32) -> Result<()> {
        let link = self.link(chain, slot)?;
        let (prev, next) = (link.prev.get(), link.next.get());
        self.link(chain, prev)?.next.set(next);
        self.link(chain, next)?.prev.set(prev);
        Ok(())
    }

    /// Visits the slots after `start`, each of them checked, until `visit` gives something.
    #[inline]
    pub fn walk<T>(
        &self,
        chain: Chain,
        start: u32,
        mut visit: impl FnMut(u32) -> Result<Option<T>>,
    ) -> Result<Option<T>> {
        let mut slot = self.link(chain, start)?.next.get();
        for _ in 0..self.region.slots_used() {
            if slot == 0 {
                return Ok(None);
            }
            let next = self.link(chain, slot)?.next.get();
            if let Some(found) = visit(slot)? {
                return Ok(Some(found));
            }
            slot = next;
        }
        Err(self.damaged("a list of objects has no end"))
    }
}
