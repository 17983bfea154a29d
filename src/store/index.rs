//! Sealed objects by key: open addressing with linear probing, and no tombstones.
//!
//! A bucket is 0, or the key's hash above the slot, so a probe reads no record but the one that it
//! is after.

use super::{
    format::{MAX_KEY, buckets_for},
    lock::Table,
    region::Region,
};
use crate::error::{Result, bail, error};

/// A key of a valid length, with its hash.
#[derive(Clone, Copy)]
pub(super) struct Hashed<'a> {
    pub text: &'a str,
    pub hash: u32,
}

impl Region {
    #[inline]
    pub fn hashed<'a>(&self, text: &'a str) -> Result<Hashed<'a>> {
        check_length(text, "key")?;
        let mix = |state: u64, word: u64| {
            let product = u128::from(state ^ word) * 0x9e37_79b9_7f4a_7c15;
            product as u64 ^ (product >> 64) as u64
        };
        let (words, rest) = text.as_bytes().as_chunks();
        let state = (words.iter()).fold(self.preamble.seed, |state, &word| {
            mix(state, u64::from_le_bytes(word))
        });
        let last = (rest.iter().rev()).fold(0, |word, &byte| word << 8 | u64::from(byte));
        let hash = mix(mix(state, last), text.len() as u64) as u32;
        // The index may grow before the lock is ours, which only wastes the hint.
        let buckets = self.buckets();
        prefetch(&buckets[hash as usize & (buckets.len() - 1)]);
        Ok(Hashed { text, hash })
    }
}

#[inline]
pub(super) fn check_length(text: &str, name: &str) -> Result<()> {
    if text.len() > MAX_KEY {
        bail!(
            Limit,
            "the {name} that starts with {:?} has {} bytes; the limit is {MAX_KEY}",
            &text[..text.floor_char_boundary(32)],
            text.len()
        );
    }
    Ok(())
}

#[inline(always)]
fn prefetch<T>(place: &T) {
    let address = std::ptr::from_ref(place).cast::<i8>();
    // SAFETY: it is a hint, which reads nothing and cannot fault.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        std::arch::x86_64::_mm_prefetch(address, std::arch::x86_64::_MM_HINT_T0);
    }
    // SAFETY: as above.
    #[cfg(target_arch = "aarch64")]
    unsafe {
        std::arch::asm!("prfm pldl1keep, [{}]", in(reg) address, options(nostack, readonly));
    }
    let _ = address;
}

fn entry(hash: u32, slot: u32) -> u64 {
    u64::from(hash) << 32 | u64::from(slot)
}

impl Table<'_> {
    /// The first bucket from `hash` on that is empty or that `matches`, with what it holds.
    #[inline]
    fn probe(&self, hash: u32, matches: impl Fn(u64) -> Result<bool>) -> Result<(usize, u64)> {
        let buckets = self.region.buckets();
        for step in 0..buckets.len() {
            let at = (hash as usize + step) & (buckets.len() - 1);
            let held = buckets[at].get();
            if held == 0 || matches(held)? {
                return Ok((at, held));
            }
        }
        Err(self.damaged("the index has no empty bucket"))
    }

    /// The checked slot of the sealed object with this key.
    #[inline]
    pub fn find(&self, key: &[u8], hash: u32) -> Result<Option<u32>> {
        let (_, held) = self.probe(hash, |held| {
            if (held >> 32) as u32 != hash {
                return Ok(false);
            }
            let record = self.record(held as u32)?;
            // Asked for together, the record's cache lines cost one miss rather than four.
            prefetch(&record.key);
            prefetch(&record.shape);
            prefetch(&self.region.pins(held as u32)[0]);
            Ok(record.key() == key)
        })?;
        Ok((held != 0).then_some(held as u32))
    }

    #[inline]
    pub fn index(&self, hash: u32, slot: u32) -> Result<()> {
        let (at, _) = self.probe(hash, |_| Ok(false))?;
        self.region.buckets()[at].set(entry(hash, slot));
        Ok(())
    }

    #[inline]
    pub fn unindex(&self, hash: u32, slot: u32) -> Result<()> {
        let (mut hole, held) = self.probe(hash, |held| Ok(held == entry(hash, slot)))?;
        if held == 0 {
            return Err(self.damaged("an object is missing from the index"));
        }
        let buckets = self.region.buckets();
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

    pub fn clear_index(&self) {
        let buckets = self.region.buckets().iter();
        (buckets.filter(|bucket| bucket.get() != 0)).for_each(|bucket| bucket.set(0));
    }

    /// Takes records that have been backed into use, and spreads the index over its new buckets.
    pub fn grow_table(&self, slots: u32) -> Result<()> {
        let backed = self.region.slots_backed();
        if slots <= backed {
            return Ok(());
        }
        let mut entries = Vec::new();
        if buckets_for(slots) != buckets_for(backed) {
            (entries.try_reserve_exact(backed as usize))
                .map_err(|_| error!(NoMemory, "cannot allocate memory to grow the index"))?;
            let held = self.region.buckets().iter().map(|bucket| bucket.get());
            entries.extend(held.filter(|&held| held != 0));
            self.clear_index();
        }
        self.header.slots_backed.set(slots);
        (entries.into_iter()).try_for_each(|held| self.index((held >> 32) as u32, held as u32))
    }
}
