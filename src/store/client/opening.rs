//! One opening of a store: its seat, its way to the lock, and its pin bits.
//!
//! A pin is set under the store's lock, or copied by `fork`, and is cleared under no shared lock at
//! all, so that freeing a tensor never waits.

use std::{
    collections::hash_map::Entry,
    hint, mem,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering},
    },
};

use super::{
    lock::{Locked, SPINS},
    path::StorePath,
    proof::{Proof, refuse_guest},
    spinner::Spinner,
};
use crate::{
    error::{Result, error},
    heap::Grow,
    store::{
        fault,
        layout::*,
        table::{Bookmarks, Hand, SlotMap},
    },
    sync::lock,
    sys::process,
    wait::Deadline,
};

pub(super) const NO_SEAT: u32 = u32::MAX;

/// This process's clients. Proofs are opened and given up under this lock, and a fork holds it
/// throughout, so that no child inherits one unawares.
pub(super) static CLIENTS: Mutex<Vec<Arc<Client>>> = Mutex::new(Vec::new());

/// What only this process knows of its client.
#[derive(Default)]
pub(super) struct Local {
    /// How many holders share each of this client's pin bits.
    pub holders: SlotMap<usize>,
    /// How many of those bits it has given up.
    pub released: u64,
    /// Pins with one more holder, on behalf of forked children that got no seat.
    pub loans: SlotMap<()>,
    /// A bit for each granule of data that is in this process's page tables.
    pub populated: Vec<u64>,
    /// How often the store had given memory back by then.
    trims: u64,
    /// How many subscriptions read each ring but the first.
    rings: SlotMap<usize>,
}

impl Local {
    /// Counts one less holder of a pin, and returns whether it was the last.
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
}

pub(crate) struct Client {
    pub path: StorePath,
    pub region: Region,
    pub bookmarks: Bookmarks,
    pub hand: Hand,
    pub proof: Proof,
    /// Once it is claimed it changes only in a forked child, where it is `NO_SEAT` for a guest.
    pub(super) seat: AtomicU32,
    pub(super) has_loans: AtomicBool,
    /// Set while a thread of this process forks. Other threads must then give the store's lock back.
    pub(super) forking: AtomicBool,
    pub(super) local: Mutex<Local>,
    pub(super) spinner: Spinner,
    /// When a put into a full queue last found that the store had not been replaced.
    pub(super) heard_ms: AtomicU64,
}

impl Client {
    #[inline]
    pub fn seat(&self) -> Result<u32> {
        match self.seat.load(Ordering::Relaxed) {
            NO_SEAT => Err(refuse_guest(&self.region)),
            seat => Ok(seat),
        }
    }

    pub fn own_seat(&self) -> Option<&Seat> {
        (self.region.seats()).get(self.seat.load(Ordering::Relaxed) as usize)
    }

    /// Gives `ticket` a free seat, or a dead client's. Only the second needs the lock.
    pub(super) fn claim_seat(&self, ticket: u64, deadline: &Deadline<'_>) -> Result<u32> {
        let seats = self.region.seats();
        let claim = || {
            fault::point();
            seats.iter().position(|seat| seat.claim(ticket))
        };
        let seat = match claim() {
            Some(seat) => seat,
            None => {
                Locked::new(&self.region, &self.proof, deadline)?.reap()?;
                let limit = seats.len();
                claim().ok_or_else(|| error!(Limit, "too many clients: max_clients is {limit}"))?
            }
        };
        fault::point();
        seats[seat].sign();
        Ok(seat as u32)
    }

    #[inline]
    pub fn lock(&self, deadline: &Deadline<'_>) -> Result<Locked<'_>> {
        loop {
            self.seat()?;
            if self.has_loans.load(Ordering::Relaxed) {
                self.recall_loans();
            }
            let locked = Locked::new(&self.region, &self.proof, deadline)?;
            if !self.forking.load(Ordering::SeqCst) {
                return Ok(locked);
            }
            drop(locked);
            // This returns once the fork is over.
            drop(lock(&CLIENTS));
        }
    }

    /// The lock, if it is free and the table is in order.
    #[inline]
    pub fn try_lock(&self) -> Option<Locked<'_>> {
        self.own_seat()?;
        Locked::try_new(&self.region, &self.proof).filter(|table| table.header.dirty.get() == 0)
    }

    /// The number of keys, read without the lock so that a caller who polls it holds up no put.
    #[inline]
    pub fn peek_count(&self) -> Option<u32> {
        self.own_seat()?;
        let mut looks = (0..SPINS).inspect(|_| hint::spin_loop());
        looks.find_map(|_| self.region.header().count_at_rest())
    }

    /// Lets go of one holder's share of a pin.
    #[inline]
    pub(super) fn unpin(&self, slot: u32) {
        let seat = self.seat.load(Ordering::Relaxed);
        // A lost thread may have held `local`, and the pin goes with the process.
        if seat == NO_SEAT || process::has_lost_threads() {
            return;
        }
        let mut local = lock(&self.local);
        if local.release(slot) {
            local.released += 1;
            self.region.clear_pin(slot, seat);
            drop(local);
            self.after_unpin(slot);
        }
    }

    /// A remover writes the state and then reads the pins, and this does the reverse, so one of
    /// the two frees the object. The slot may hold another by now, which does no harm.
    #[inline]
    pub(super) fn after_unpin(&self, slot: u32) {
        let (region, record) = (&self.region, self.region.record(slot));
        if slot >= region.slots_used() {
            // It is free, and may have no memory behind it any more.
        } else if record.is_hidden() {
            match self.try_lock() {
                // On an error the table is dirty, and its rebuilding frees the object.
                Some(table) => drop(table.collect(slot)),
                None => region.post(slot),
            }
        } else if record.has(EVICTABLE) {
            region.raise(Interest::Room);
        }
    }

    /// Releases the pins kept for guests, once the last of them has gone.
    #[cold]
    pub(super) fn recall_loans(&self) {
        let mut local = lock(&self.local);
        if !local.loans.is_empty() && !self.proof.has_guests() {
            self.has_loans.store(false, Ordering::Relaxed);
            let loans = mem::take(&mut local.loans);
            drop(local);
            loans.into_keys().for_each(|slot| self.unpin(slot));
        }
    }

    /// Notes in its seat that it has one subscription more to a ring, or one less.
    pub fn count_subscription(&self, ring: usize, change: i32) {
        let Some(seat) = self.own_seat().filter(|_| !process::has_lost_threads()) else {
            return;
        };
        if ring == 0 {
            (seat.subscriptions).fetch_add(change.cast_unsigned(), Ordering::Relaxed);
            return;
        }
        let mut local = lock(&self.local);
        let count = local.rings.entry(ring as u32).or_default();
        *count = count.wrapping_add_signed(change as isize);
        let others = seat.rings.load(Ordering::Relaxed) & !(1 << ring);
        (seat.rings).store(others | u64::from(*count != 0) << ring, Ordering::Relaxed);
    }

    /// Prepares an extent for a large write, where this process has not been before.
    pub fn populate(&self, offset: u64, size: u64) {
        if size < GRANULE {
            return;
        }
        let granules = offset / GRANULE..(offset + size).div_ceil(GRANULE);
        let (mut local, mut fresh) = (lock(&self.local), None);
        let trims = self.region.annex().map_or(0, |annex| annex.trims.get());
        if mem::replace(&mut local.trims, trims) != trims {
            local.populated.clear();
        }
        let seen = &mut local.populated;
        let words = seen.len().max(granules.end.div_ceil(64) as usize);
        if seen.grow(words - seen.len()).is_err() {
            return;
        }
        seen.resize(words, 0);
        for granule in granules {
            let (word, bit) = (&mut seen[granule as usize / 64], 1 << (granule % 64));
            if *word & bit == 0 {
                *word |= bit;
                fresh.get_or_insert(granule..granule).end = granule + 1;
            }
        }
        drop(local);
        if let Some(granules) = fresh {
            self.region.populate(granules);
        }
    }
}
