//! What only this process knows of its client.

use std::{collections::hash_map::Entry, ops::Range};

use crate::{
    error::{Result, error},
    store::table::SlotMap,
};

#[derive(Default)]
pub(super) struct Local {
    /// How many holders share each of this client's pin bits.
    pub holders: SlotMap<usize>,
    /// Pins with one more holder, on behalf of forked children that got no seat.
    pub loans: SlotMap<()>,
    /// A bit for each granule of data that is in this process's page tables.
    pub populated: Vec<u64>,
}

impl Local {
    /// Counts one more holder of a pin, and returns whether it is the first.
    #[inline]
    pub fn hold(&mut self, slot: u32) -> Result<bool> {
        (self.holders.try_reserve(1)).map_err(|_| error!(NoMemory, "cannot allocate a pin"))?;
        let holders = self.holders.entry(slot).or_insert(0);
        *holders += 1;
        Ok(*holders == 1)
    }

    /// Counts one less, and returns whether it was the last.
    #[inline]
    pub fn release(&mut self, slot: u32) -> bool {
        match self.holders.entry(slot) {
            Entry::Occupied(holders) if *holders.get() > 1 => {
                *holders.into_mut() -= 1;
                false
            }
            Entry::Occupied(last) => last.remove() == 1,
            Entry::Vacant(_) => true,
        }
    }

    /// Keeps every pin for a guest.
    pub fn lend_all(&mut self) {
        for (&slot, holders) in &mut self.holders {
            *holders += usize::from(self.loans.insert(slot, ()).is_none());
        }
    }

    /// Marks granules as populated, and returns the span of those that were not.
    pub fn visit(&mut self, granules: Range<u64>) -> Option<Range<u64>> {
        let seen = &mut self.populated;
        seen.resize(seen.len().max(granules.end.div_ceil(64) as usize), 0);
        let mut fresh = None;
        for granule in granules {
            let (word, bit) = (&mut seen[granule as usize / 64], 1 << (granule % 64));
            if *word & bit == 0 {
                *word |= bit;
                fresh.get_or_insert(granule..granule).end = granule + 1;
            }
        }
        fresh
    }
}
