//! Cleaning up after clients that died. Whoever is killed in here leaves the same work to the next.

use std::sync::atomic::Ordering;

use super::{
    chain::Chain,
    fault,
    format::{ALIGN, EVICTABLE, FREE, REMOVED, SEALED, UNSEALED},
    lock::Table,
};
use crate::{error::Result, sys::process};

/// How often, among all clients, the dead are looked for while there is still a way to find room.
const REAP_MS: u64 = 40;

impl Table<'_> {
    /// Derives the index, the chains and the gaps from the records.
    #[cold]
    pub fn rebuild(&self) -> Result<()> {
        self.clear_index();
        self.header.free_slot.set(0);
        self.header.sealed.set(0);
        self.header.class_bits.iter().for_each(|word| word.set(0));
        let head = self.record(0)?;
        head.offset.set(0);
        head.size.set(0);
        for link in &head.chains {
            link.prev.set(0);
            link.next.set(0);
        }

        let (mut by_offset, mut by_sequence, mut by_use) = (Vec::new(), Vec::new(), Vec::new());
        for slot in (1..self.region.slots_used()).rev() {
            let record = self.record(slot)?;
            match record.state() {
                FREE => {
                    self.push_free(slot);
                    continue;
                }
                SEALED => by_sequence.push((record.sequence.get(), slot)),
                UNSEALED | REMOVED => {}
                _ => return Err(self.damaged("an object has an unknown state")),
            }
            let (offset, size) = (record.offset.get(), record.size.get());
            if size == 0 || (offset | size) % ALIGN != 0 || record.end() > self.region.backed() {
                return Err(self.damaged("an object lies outside the data"));
            }
            by_offset.push((offset, slot));
        }

        by_offset.sort_unstable();
        (by_offset.iter()).try_for_each(|&(_, slot)| self.append(Chain::Address, slot))?;
        self.list_gap(0)?;
        (by_offset.iter()).try_for_each(|&(_, slot)| self.list_gap(slot))?;

        by_sequence.sort_unstable();
        for &(_, slot) in &by_sequence {
            let record = self.record(slot)?;
            if let Some(older) = self.find(record.key(), record.hash.get())? {
                self.hide(older)?;
            }
            self.show(slot)?;
            if record.has(EVICTABLE) {
                by_use.push((record.used.get(), slot));
            }
        }

        by_use.sort_unstable();
        for (_, slot) in by_use {
            if self.record(slot)?.state() == SEALED {
                self.unlink(Chain::Recency, slot)?;
                self.append(Chain::Recency, slot)?;
            }
        }

        if !self.reap()? {
            self.collect_all()?;
        }
        // The last holder may have committed a change and not announced it.
        self.announce_loss();
        self.wake_keys.set(u64::MAX);
        self.wake_room.set(true);
        self.header.recoveries.add(1);
        self.header.dirty.set(0);
        Ok(())
    }

    /// Frees the seats, pins and unsealed objects of dead clients. Returns whether there were any.
    pub fn reap(&self) -> Result<bool> {
        self.header.reaped_ms.set(process::uptime_ms());
        let seats = self.region.seats();
        let dead: Vec<usize> = (0..seats.len())
            .filter(|&seat| {
                // A client that closes gives up its seat, without the lock, before its proof. The
                // second look tells that from a death, when the seat may be another's by now.
                let ticket = seats[seat].ticket.load(Ordering::SeqCst);
                ticket != 0
                    && !self.client.needs_pins(ticket)
                    && seats[seat].ticket.load(Ordering::SeqCst) == ticket
            })
            .collect();
        if dead.is_empty() {
            return Ok(false);
        }
        let mut masks = vec![0u64; self.region.geometry.pin_words];
        (dead.iter()).for_each(|seat| masks[seat / 64] |= 1 << (seat % 64));
        for slot in 1..self.region.slots_used() {
            for (word, &mask) in self.region.pins(slot).iter().zip(&masks) {
                if word.load(Ordering::SeqCst) & mask != 0 {
                    fault::point();
                    word.fetch_and(!mask, Ordering::SeqCst);
                }
            }
            self.collect(slot)?;
        }
        dead.into_iter().for_each(|seat| seats[seat].vacate());
        self.wake_room.set(true);
        Ok(true)
    }

    /// [`Self::reap`], unless some client has just done it. It costs a system call for each client.
    pub fn reap_if_due(&self) -> Result<bool> {
        let due = process::uptime_ms().abs_diff(self.header.reaped_ms.get()) >= REAP_MS;
        Ok(due && self.reap()?)
    }
}
