//! Free space. Nothing about it is kept in the data, which may have no memory behind it.
//!
//! Each record owns the gap between its object and the next, so freeing one merges gaps at once.
//! Gaps are listed by size class, sixteen to each power of two. An object takes a gap of its own
//! class, or else splits a low one, which leaves the high end whole for large objects. The room
//! after the last object comes last, since only there can memory be cold.

use super::{chain::Chain, records::Records};
use crate::{
    error::Result,
    store::layout::{ALIGN, CLASSES, ones},
};

/// Record 0 owns the first gap, so a class's list ends with this instead.
const END: u32 = u32::MAX;
/// How many gaps of an object's own class are tried before a larger one is split.
const TRIES: u32 = 8;
/// How many larger classes are compared.
const RIVALS: usize = 64;

#[inline]
fn class_of(size: u64) -> usize {
    let units = size / ALIGN;
    let class = match units.checked_ilog2() {
        Some(power @ 4..) => u64::from(power - 3) * 16 + (units >> (power - 4) & 15),
        _ => units,
    };
    (class as usize).min(CLASSES - 1)
}

/// The allocator.
#[derive(Clone, Copy)]
pub(crate) struct Space<'a>(pub Records<'a>);

impl Space<'_> {
    #[inline]
    fn class_head(self, class: usize) -> u32 {
        match self.0.header.class_bits[class / 64].get() >> (class % 64) & 1 {
            0 => END,
            _ => self.0.header.class_heads[class].get(),
        }
    }

    #[inline]
    fn set_class_head(self, class: usize, slot: u32) {
        let (word, bit) = (&self.0.header.class_bits[class / 64], class % 64);
        word.set(word.get() & !(1 << bit) | u64::from(slot != END) << bit);
        self.0.header.class_heads[class].set(slot);
    }

    /// Lists the gap after a record, which is not listed yet.
    #[inline]
    pub fn list_gap(self, slot: u32) -> Result<()> {
        let record = self.0.get(slot)?;
        let gap = match Chain::Address.at(self.0, slot)?.next.get() {
            0 => 0,
            next => (self.0.get(next)?.offset.get().checked_sub(record.end()))
                .ok_or_else(|| self.0.damaged("two objects overlap"))?,
        };
        record.gap.set(gap);
        if gap != 0 {
            let class = class_of(gap);
            let head = self.class_head(class);
            record.class.prev.set(END);
            record.class.next.set(head);
            if head != END {
                self.0.get(head)?.class.prev.set(slot);
            }
            self.set_class_head(class, slot);
        }
        Ok(())
    }

    #[inline]
    fn unlist_gap(self, slot: u32) -> Result<()> {
        let record = self.0.get(slot)?;
        if record.gap.get() != 0 {
            let (prev, next) = (record.class.prev.get(), record.class.next.get());
            match prev {
                END => self.set_class_head(class_of(record.gap.get()), next),
                _ => self.0.get(prev)?.class.next.set(next),
            }
            if next != END {
                self.0.get(next)?.class.prev.set(prev);
            }
        }
        Ok(())
    }

    #[inline]
    fn fit_in_class(self, size: u64, tries: u32) -> Result<Option<u32>> {
        let mut slot = self.class_head(class_of(size));
        for _ in 0..tries {
            if slot == END {
                break;
            }
            let record = self.0.get(slot)?;
            if record.gap.get() >= size {
                return Ok(Some(slot));
            }
            slot = record.class.next.get();
        }
        Ok(None)
    }

    /// Among the first gaps of the classes from `class` up, the one at the lowest offset.
    #[inline]
    fn lowest_from_class(self, class: usize) -> Result<Option<u32>> {
        let (header, mut lowest, mut rivals) = (self.0.header, None, 0);
        let mut mask = u64::MAX << (class % 64);
        for word in class / 64..CLASSES / 64 {
            for bit in ones(header.class_bits[word].get() & mask).take(RIVALS - rivals) {
                let slot = header.class_heads[word * 64 + bit].get();
                let gap = (self.0.get(slot)?.end(), slot);
                lowest = Some(lowest.map_or(gap, |lowest| gap.min(lowest)));
                rivals += 1;
            }
            mask = u64::MAX;
        }
        Ok(lowest.map(|(_, slot)| slot))
    }

    /// Where the last object ends.
    #[inline]
    pub fn frontier(self) -> Result<u64> {
        Ok(self.0.get(Chain::Address.last(self.0))?.end())
    }

    /// The record after which `size` bytes of backed memory are free. Unless it is `thorough`, it
    /// takes constant time and can miss a gap that only just fits.
    #[inline]
    pub fn find(self, size: u64, thorough: bool) -> Result<Option<u32>> {
        let tries = if thorough {
            self.0.region.slots_used()
        } else {
            TRIES
        };
        if let Some(slot) = self.fit_in_class(size, tries)? {
            return Ok(Some(slot));
        }
        if let Some(slot) = self.lowest_from_class(class_of(size) + 1)? {
            return Ok(Some(slot));
        }
        let limit = self.0.region.backed().min(self.0.region.preamble.capacity);
        Ok((self.frontier()?.saturating_add(size) <= limit).then(|| Chain::Address.last(self.0)))
    }

    /// Enters an object that starts where `prev` ends.
    #[inline]
    pub fn occupy(self, prev: u32, slot: u32) -> Result<()> {
        self.unlist_gap(prev)?;
        self.0.get(prev)?.gap.set(0);
        Chain::Address.insert_after(self.0, prev, slot)?;
        self.list_gap(slot)
    }

    /// Gives an object's extent, and its gap, to the record before it.
    #[inline]
    pub fn release(self, slot: u32) -> Result<()> {
        let prev = Chain::Address.at(self.0, slot)?.prev.get();
        self.unlist_gap(slot)?;
        self.unlist_gap(prev)?;
        Chain::Address.unlink(self.0, slot)?;
        self.list_gap(prev)
    }
}
