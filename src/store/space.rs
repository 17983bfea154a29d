//! Free space. Nothing about it is kept in the data, which may have no memory behind it.
//!
//! Each record owns the gap between its object and the next, so freeing one merges gaps at once.
//! Gaps are listed by size class, sixteen to each power of two. An object takes a gap of its own
//! class, or else splits a low one, which leaves the high end whole for large objects. The room
//! after the last object comes last, since only there can memory be cold.

use super::{
    chain::Chain,
    client::SlotMap,
    format::{ALIGN, CLASSES},
    lock::Table,
};
use crate::error::Result;

/// Record 0 owns the first gap, so a class's list ends with this instead.
const END: u32 = u32::MAX;
/// How many gaps of an object's own class are tried before a larger one is split.
const TRIES: u32 = 8;
/// How many larger classes are compared.
const RIVALS: u32 = 64;

#[inline]
fn class_of(size: u64) -> usize {
    let units = size / ALIGN;
    let class = match units.checked_ilog2() {
        Some(power @ 4..) => u64::from(power - 3) * 16 + (units >> (power - 4) & 15),
        _ => units,
    };
    (class as usize).min(CLASSES - 1)
}

/// Objects whose eviction makes room, and how far the data must be backed to use it.
pub(super) struct Eviction {
    pub victims: Vec<u32>,
    pub end: u64,
}

impl Table<'_> {
    #[inline]
    fn class_head(&self, class: usize) -> u32 {
        match self.header.class_bits[class / 64].get() >> (class % 64) & 1 {
            0 => END,
            _ => self.header.class_heads[class].get(),
        }
    }

    #[inline]
    fn set_class_head(&self, class: usize, slot: u32) {
        let (word, bit) = (&self.header.class_bits[class / 64], class % 64);
        word.set(word.get() & !(1 << bit) | u64::from(slot != END) << bit);
        self.header.class_heads[class].set(slot);
    }

    /// Lists the gap after a record, which is not listed yet.
    #[inline]
    pub fn list_gap(&self, slot: u32) -> Result<()> {
        let record = self.record(slot)?;
        let gap = match self.link(Chain::Address, slot)?.next.get() {
            0 => 0,
            next => (self.record(next)?.offset.get().checked_sub(record.end()))
                .ok_or_else(|| self.damaged("two objects overlap"))?,
        };
        record.gap.set(gap);
        if gap != 0 {
            let class = class_of(gap);
            let head = self.class_head(class);
            record.class.prev.set(END);
            record.class.next.set(head);
            if head != END {
                self.record(head)?.class.prev.set(slot);
            }
            self.set_class_head(class, slot);
        }
        Ok(())
    }

    #[inline]
    fn unlist_gap(&self, slot: u32) -> Result<()> {
        let record = self.record(slot)?;
        if record.gap.get() != 0 {
            let (prev, next) = (record.class.prev.get(), record.class.next.get());
            match prev {
                END => self.set_class_head(class_of(record.gap.get()), next),
                _ => self.record(prev)?.class.next.set(next),
            }
            if next != END {
                self.record(next)?.class.prev.set(prev);
            }
        }
        Ok(())
    }

    #[inline]
    fn fit_in_class(&self, size: u64, tries: u32) -> Result<Option<u32>> {
        let mut slot = self.class_head(class_of(size));
        for _ in 0..tries {
            if slot == END {
                break;
            }
            let record = self.record(slot)?;
            if record.gap.get() >= size {
                return Ok(Some(slot));
            }
            slot = record.class.next.get();
        }
        Ok(None)
    }

    /// Among the first gaps of the classes from `class` up, the one at the lowest offset.
    #[inline]
    fn lowest_from_class(&self, class: usize) -> Result<Option<u32>> {
        let (mut lowest, mut rivals) = (None, 0);
        let mut mask = u64::MAX << (class % 64);
        for word in class / 64..CLASSES / 64 {
            let mut bits = self.header.class_bits[word].get() & mask;
            while bits != 0 && rivals < RIVALS {
                let slot =
                    self.header.class_heads[word * 64 + bits.trailing_zeros() as usize].get();
                let gap = (self.record(slot)?.end(), slot);
                lowest = Some(lowest.map_or(gap, |lowest| gap.min(lowest)));
                bits &= bits - 1;
                rivals += 1;
            }
            mask = u64::MAX;
        }
        Ok(lowest.map(|(_, slot)| slot))
    }

    /// Where the last object ends.
    #[inline]
    pub fn frontier(&self) -> Result<u64> {
        Ok(self.record(self.last(Chain::Address))?.end())
    }

    /// The record after which `size` bytes of backed memory are free. Unless it is `thorough`, it
    /// takes constant time and can miss a gap that only just fits.
    #[inline]
    pub fn find_room(&self, size: u64, thorough: bool) -> Result<Option<u32>> {
        let tries = if thorough {
            self.region.slots_used()
        } else {
            TRIES
        };
        if let Some(slot) = self.fit_in_class(size, tries)? {
            return Ok(Some(slot));
        }
        if let Some(slot) = self.lowest_from_class(class_of(size) + 1)? {
            return Ok(Some(slot));
        }
        let limit = self.region.backed().min(self.region.preamble.capacity);
        Ok((self.frontier()?.saturating_add(size) <= limit).then(|| self.last(Chain::Address)))
    }

    /// Enters an object that starts where `prev` ends.
    #[inline]
    pub fn occupy(&self, prev: u32, slot: u32) -> Result<()> {
        self.unlist_gap(prev)?;
        self.record(prev)?.gap.set(0);
        self.insert_after(Chain::Address, prev, slot)?;
        self.list_gap(slot)
    }

    /// Gives an object's extent, and its gap, to the record before it.
    #[inline]
    pub fn release(&self, slot: u32) -> Result<()> {
        let prev = self.link(Chain::Address, slot)?.prev.get();
        self.unlist_gap(slot)?;
        self.unlist_gap(prev)?;
        self.unlink(Chain::Address, slot)?;
        self.list_gap(prev)
    }

    /// The fewest least recently used objects whose eviction frees `size` adjoining bytes below
    /// `limit`. Planning first means that a put which cannot succeed evicts nothing.
    pub fn plan_eviction(&self, size: u64, limit: u64) -> Result<Option<Eviction>> {
        // For the victim at each end of a run of them, the survivors on both sides of the run.
        let mut runs = SlotMap::<(u32, u32)>::default();
        let mut victims = Vec::new();
        let end = self.walk(Chain::Recency, 0, |slot| {
            if self.is_pinned(slot) {
                return Ok(None);
            }
            victims.push(slot);
            let link = self.link(Chain::Address, slot)?;
            let (prev, next) = (link.prev.get(), link.next.get());
            let left = runs.get(&prev).map_or(prev, |run| run.0);
            let right = runs.get(&next).map_or(next, |run| run.1);
            let end = self.record(left)?.end().saturating_add(size);
            let bound = match right {
                0 => limit,
                _ => self.record(right)?.offset.get(),
            };
            if end <= bound {
                return Ok(Some(end));
            }
            runs.insert(self.link(Chain::Address, left)?.next.get(), (left, right));
            runs.insert(self.link(Chain::Address, right)?.prev.get(), (left, right));
            Ok(None)
        })?;
        Ok(end.map(|end| Eviction { victims, end }))
    }
}
