//! Sealed objects by key: open addressing with linear probing, and no tombstones.
//!
//! A bucket is 0, or the key's hash above the slot, so a probe reads no record but the one that it
//! is after.

use super::records::Records;
use crate::{
    copy::prefetch_scattered,
    error::{Result, error},
    store::layout::{HashedKey, Region, buckets_for},
};

/// Hashes a key, and asks for its bucket while the caller takes the lock. The index may grow
/// meanwhile, which only wastes the hint.
#[inline]
pub(crate) fn hash<'a>(region: &Region, text: &'a str) -> Result<HashedKey<'a>> {
    let key = HashedKey::new(text, region.preamble.seed)?;
    let buckets = region.buckets();
    prefetch(&buckets[key.hash as usize & (buckets.len() - 1)]);
    Ok(key)
}

#[inline(always)]
fn prefetch<T>(target: &T) {
    prefetch_scattered(std::ptr::from_ref(target).cast());
}

fn entry(hash: u32, slot: u32) -> u64 {
    u64::from(hash) << 32 | u64::from(slot)
}

#[derive(Clone, Copy)]
pub(crate) struct KeyIndex<'a>(pub Records<'a>);

impl KeyIndex<'_> {
    /// The first bucket from `hash` on that is empty or that `matches`, with what it holds.
    #[inline]
    fn probe(self, hash: u32, matches: impl Fn(u64) -> Result<bool>) -> Result<(usize, u64)> {
        let buckets = self.0.region.buckets();
        for step in 0..buckets.len() {
            let at = (hash as usize + step) & (buckets.len() - 1);
            let held = buckets[at].get();
            if held == 0 || matches(held)? {
                return Ok((at, held));
            }
        }
        Err(self.0.damaged("the index has no empty bucket"))
    }

    /// The checked slot of the sealed object with this key.
    #[inline]
    pub fn find(self, key: HashedKey<'_>) -> Result<Option<u32>> {
        let (_, held) = self.probe(key.hash, |held| {
            if (held >> 32) as u32 != key.hash {
                return Ok(false);
            }
            let record = self.0.get(held as u32)?;
            // Asked for together, the record's cache lines cost one miss rather than four.
            prefetch(&record.key);
            prefetch(&record.shape);
            prefetch(&self.0.region.pins(held as u32).0[0]);
            Ok(record.key().bytes == key.bytes)
        })?;
        Ok((held != 0).then_some(held as u32))
    }

    #[inline]
    pub fn insert(self, hash: u32, slot: u32) -> Result<()> {
        let (at, _) = self.probe(hash, |_| Ok(false))?;
        self.0.region.buckets()[at].set(entry(hash, slot));
        Ok(())
    }

    #[inline]
    pub fn remove(self, hash: u32, slot: u32) -> Result<()> {
        let (mut hole, held) = self.probe(hash, |held| Ok(held == entry(hash, slot)))?;
        if held == 0 {
            return Err(self.0.damaged("an object is missing from the index"));
        }
        let buckets = self.0.region.buckets();
        let (start, mask) = (hole, buckets.len() - 1);
        for step in 1..buckets.len() {
            let at = (start + step) & mask;
            let held = buckets[at].get();
            if held == 0 {
                break;
            }
            // An entry moves back unless that would put it before its own bucket.
            if at.wrapping_sub((held >> 32) as usize) & mask >= at.wrapping_sub(hole) & mask {
                buckets[hole].set(held);
                hole = at;
            }
        }
        buckets[hole].set(0);
        Ok(())
    }

    pub fn clear(self) {
        let buckets = self.0.region.buckets().iter();
        (buckets.filter(|bucket| bucket.get() != 0)).for_each(|bucket| bucket.set(0));
    }

    /// Takes records that have been backed into use, and spreads the index over its new buckets.
    pub fn grow(self, slots: u32) -> Result<()> {
        let backed = self.0.region.slots_backed();
        if slots <= backed {
            return Ok(());
        }
        let mut entries = Vec::new();
        if buckets_for(slots) != buckets_for(backed) {
            (entries.try_reserve_exact(backed as usize))
                .map_err(|_| error!(NoMemory, "cannot allocate memory to grow the index"))?;
            let held = self.0.region.buckets().iter().map(|bucket| bucket.get());
            entries.extend(held.filter(|&held| held != 0));
            self.clear();
        }
        self.0.header.slots_backed.set(slots);
        (entries.into_iter()).try_for_each(|held| self.insert((held >> 32) as u32, held as u32))
    }
}
