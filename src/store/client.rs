//! One opening of a store: its proof of life, its seat and its pins.
//!
//! A pin is set under the store's lock, or copied by `fork`, and is cleared under no shared lock at
//! all, so that freeing a tensor never waits. The order of locks is the list of clients, then the
//! store's, then a client's `local`. Only a fork holds that for long, and it first sees to it that
//! no thread will wait for it with the store's lock held.

use std::{
    collections::HashMap,
    fs::File,
    hash::{BuildHasherDefault, Hasher},
    io, mem,
    sync::{
        Arc, Mutex, MutexGuard, PoisonError,
        atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering},
    },
};

use super::{
    fault,
    fork::Attachment,
    format::{EVICTABLE, GRANULE, PRESENCE_BYTE, Record, Seat, guest_byte, life_byte},
    lock::Table,
    place::Place,
    queue::Bookmarks,
    region::Region,
};
use crate::{
    error::{Error, Result, error},
    sys::{
        file,
        liveness::{self, Mode},
        process,
    },
    wait::Deadline,
};

pub(super) const NO_SEAT: u32 = u32::MAX;

/// Slots are small distinct numbers that no user chooses, so one multiplication spreads them.
#[derive(Default)]
pub(super) struct SlotHasher(u64);

impl Hasher for SlotHasher {
    fn write(&mut self, bytes: &[u8]) {
        bytes.iter().for_each(|&byte| self.write_u32(byte.into()));
    }

    #[inline]
    fn write_u32(&mut self, slot: u32) {
        self.0 = (self.0 ^ u64::from(slot)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    }

    #[inline]
    fn finish(&self) -> u64 {
        self.0 ^ self.0 >> 32
    }
}

pub(super) type SlotMap<T> = HashMap<u32, T, BuildHasherDefault<SlotHasher>>;

/// What only this process knows.
#[derive(Default)]
pub(super) struct Local {
    /// How many holders share each of this client's pin bits.
    pub pins: SlotMap<usize>,
    /// Pins with one more holder, on behalf of forked children that got no seat.
    pub loans: SlotMap<()>,
    /// A bit for each granule of data that is in this process's page tables.
    pub populated: Vec<u64>,
    pub bookmarks: Bookmarks,
}

pub(super) struct Client {
    pub place: Place,
    pub region: Region,
    /// Holds the file locks. It is never mapped, since a mapping would keep them after a `fork`.
    pub proof: File,
    /// These two change only in a forked child, where they are 0 and `NO_SEAT` for a guest.
    pub ticket: AtomicU64,
    pub seat: AtomicU32,
    pub has_loans: AtomicBool,
    /// Set while a thread of this process forks. Other threads must then give the store's lock back.
    pub forking: AtomicBool,
    local: Mutex<Local>,
}

/// A new description of the file that proves a new ticket's life. `None` if the file is being
/// discarded.
pub(super) fn new_proof(region: &Region) -> io::Result<Option<(File, u64)>> {
    let proof = file::reopen(&region.file)?;
    let ticket = (region.header().tickets.fetch_add(1, Ordering::SeqCst)).wrapping_add(1);
    let locked = liveness::try_lock(&proof, PRESENCE_BYTE, Mode::Shared)?
        && liveness::try_lock(&proof, life_byte(ticket), Mode::Exclusive)?;
    Ok(locked.then_some((proof, ticket)))
}

impl Seat {
    /// Records the calling process as the one that sits here.
    pub fn sign(&self) {
        self.pid.store(std::process::id(), Ordering::Relaxed);
        (self.pid_namespace).store(process::pid_namespace(), Ordering::Relaxed);
    }

    /// Frees a seat that has no pins.
    pub fn vacate(&self) {
        fault::point();
        self.subscriptions.store(0, Ordering::Relaxed);
        self.pid.store(0, Ordering::Relaxed);
        fault::point();
        self.ticket.store(0, Ordering::SeqCst);
    }
}

impl Client {
    pub fn new(place: Place, region: Region, proof: File, ticket: u64) -> Self {
        Self {
            place,
            region,
            proof,
            ticket: AtomicU64::new(ticket),
            seat: AtomicU32::new(NO_SEAT),
            has_loans: AtomicBool::new(false),
            forking: AtomicBool::new(false),
            local: Mutex::default(),
        }
    }

    #[inline]
    pub fn ticket(&self) -> u64 {
        self.ticket.load(Ordering::Relaxed)
    }

    #[inline]
    pub fn seat(&self) -> Result<u32> {
        match self.seat.load(Ordering::Relaxed) {
            NO_SEAT => Err(error!(
                Limit,
                "open store {:?} again: when this process was forked, the store had too many \
                 clients (max_clients is {}), or no descriptor could be opened for it",
                self.place.name,
                self.region.preamble.max_clients
            )),
            seat => Ok(seat),
        }
    }

    pub fn own_seat(&self) -> Option<&Seat> {
        (self.region.seats()).get(self.seat.load(Ordering::Relaxed) as usize)
    }

    #[cold]
    fn crowded(&self) -> Error {
        let limit = self.region.preamble.max_clients;
        error!(Limit, "too many clients: max_clients is {limit}")
    }

    #[inline]
    pub fn local(&self) -> MutexGuard<'_, Local> {
        self.local.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Whether the client with this ticket can still write to the store.
    pub fn lives(&self, ticket: u64) -> bool {
        self.has_proof(ticket, 1)
    }

    /// Whether that client, or a guest of it, can still read what it pinned.
    pub fn needs_pins(&self, ticket: u64) -> bool {
        self.has_proof(ticket, 2)
    }

    fn has_proof(&self, ticket: u64, bytes: i64) -> bool {
        // Only damage makes a ticket so large that its bytes cannot be asked about.
        let possible = ticket < 1 << 61;
        ticket == self.ticket()
            || possible && liveness::is_locked(&self.proof, life_byte(ticket), bytes)
    }

    /// Gives `ticket` a free seat, or a dead client's. Only the second needs the lock.
    pub fn claim_seat(&self, ticket: u64, deadline: &Deadline<'_>) -> Result<u32> {
        let claim = || {
            fault::point();
            self.region.seats().iter().position(|seat| {
                let order = Ordering::SeqCst;
                seat.ticket.load(order) == 0
                    && (seat.ticket.compare_exchange(0, ticket, order, order)).is_ok()
            })
        };
        let seat = match claim() {
            Some(seat) => seat,
            None => {
                self.lock_unseated(deadline)?.reap()?;
                claim().ok_or_else(|| self.crowded())?
            }
        };
        fault::point();
        self.region.seats()[seat].sign();
        Ok(seat as u32)
    }

    #[inline]
    pub fn set_bit(&self, slot: u32, seat: u32) {
        fault::point();
        self.region.pins(slot)[seat as usize / 64].fetch_or(1 << (seat % 64), Ordering::SeqCst);
    }

    #[inline]
    pub fn clear_bit(&self, slot: u32, seat: u32) {
        fault::point();
        self.region.pins(slot)[seat as usize / 64].fetch_and(!(1 << (seat % 64)), Ordering::SeqCst);
    }

    /// Lets go of one holder's share of a pin.
    #[inline]
    fn unpin(&self, slot: u32) {
        let seat = self.seat.load(Ordering::Relaxed);
        if seat == NO_SEAT {
            return;
        }
        let mut local = self.local();
        match local.pins.get_mut(&slot) {
            Some(holders @ 2..) => *holders -= 1,
            _ => {
                local.pins.remove(&slot);
                self.clear_bit(slot, seat);
                drop(local);
                self.after_unpin(slot);
            }
        }
    }

    /// A remover writes the state and then reads the pins, and this does the reverse, so one of
    /// the two frees the object. The slot may hold another by now, which does no harm.
    #[inline]
    pub fn after_unpin(&self, slot: u32) {
        let record = self.region.record(slot);
        if record.is_hidden() {
            match self.try_lock() {
                // On an error the table is dirty, and its rebuilding frees the object.
                Some(table) if table.header.dirty.get() == 0 => drop(table.collect(slot)),
                _ => self.post(slot),
            }
        } else if record.has(EVICTABLE) {
            self.region.header().room.raise();
        }
    }

    /// Releases the pins kept for guests, once the last of them has gone.
    #[inline]
    pub fn recall_loans(&self) {
        if self.has_loans.load(Ordering::Relaxed) {
            let mut local = self.local();
            if !liveness::is_locked(&self.proof, guest_byte(self.ticket()), 1) {
                self.has_loans.store(false, Ordering::Relaxed);
                let loans = mem::take(&mut local.loans);
                drop(local);
                loans.into_keys().for_each(|slot| self.unpin(slot));
            }
        }
    }

    /// Prepares an extent for a large write, where this process has not been before.
    pub fn populate(&self, offset: u64, size: u64) {
        if size < GRANULE {
            return;
        }
        let granules = offset / GRANULE..(offset + size).div_ceil(GRANULE);
        let mut fresh = None;
        {
            let seen = &mut self.local().populated;
            seen.resize(seen.len().max(granules.end.div_ceil(64) as usize), 0);
            for granule in granules {
                let (word, bit) = (&mut seen[granule as usize / 64], 1 << (granule % 64));
                if *word & bit == 0 {
                    *word |= bit;
                    fresh = Some((fresh.map_or(granule, |(first, _)| first), granule + 1));
                }
            }
        }
        if let Some((first, end)) = fresh {
            let at = |granule: u64| (self.region.geometry.data_at + granule * GRANULE) as usize;
            self.region.writable.populate(at(first)..at(end));
        }
    }
}

/// Keeps an object's record and extent as they are, and the store mapped.
pub(super) struct Pin {
    pub client: Arc<Attachment>,
    pub slot: u32,
}

impl Pin {
    /// The table shows that the lock is held, and the slot must be one that it checked.
    #[inline]
    pub fn new(client: &Arc<Attachment>, _: &Table<'_>, slot: u32) -> Result<Self> {
        let seat = client.seat()?;
        let mut local = client.local();
        if local.pins.try_reserve(1).is_err() {
            return Err(error!(NoMemory, "cannot allocate a pin"));
        }
        let holders = local.pins.entry(slot).or_insert(0);
        if *holders == 0 {
            client.set_bit(slot, seat);
        }
        *holders += 1;
        Ok(Self {
            client: client.clone(),
            slot,
        })
    }

    #[inline]
    pub fn record(&self) -> &Record {
        self.client.region.record(self.slot)
    }
}

impl Drop for Pin {
    #[inline]
    fn drop(&mut self) {
        self.client.unpin(self.slot);
    }
}
