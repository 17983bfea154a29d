//! The store's one lock: a futex word that holds its owner's ticket.
//!
//! A waiter takes it over only when the kernel has dropped that ticket's file lock, so the owner
//! can never write again. A ticket is not reused, so the takeover cannot hit a later owner.

use std::{
    cell::Cell,
    hint,
    sync::atomic::Ordering,
    thread,
    time::{Duration, Instant},
};

use super::{
    client::Client,
    fault, fork,
    format::{Header, KEY_SIGNALS},
    region::Region,
    wait::LOCK_GRACE,
};
use crate::{
    error::{Error, Result, error},
    sys::wake,
    wait::Deadline,
};

const SLEEPERS: u64 = 1;
const SPINS: u32 = 100;
/// How long a waiter sleeps before it asks whether the owner lives.
const NAP: Duration = Duration::from_millis(5);

/// The store's bookkeeping, locked. Signals are raised once it is unlocked.
pub(super) struct Table<'a> {
    pub client: &'a Client,
    pub region: &'a Region,
    pub header: &'a Header,
    /// A bit for each key signal.
    pub wake_keys: Cell<u64>,
    pub wake_change: Cell<bool>,
    pub wake_room: Cell<bool>,
    /// A tensor can be dropped, and so take the lock, in a panic that has nothing to do with it.
    was_panicking: bool,
}

impl Client {
    #[inline]
    fn swap_owner(&self, from: u64, sleepers: u64) -> Option<Table<'_>> {
        let header = self.region.header();
        let ours = self.ticket() << 1 | sleepers;
        let swapped =
            (header.lock).compare_exchange(from, ours, Ordering::SeqCst, Ordering::Relaxed);
        swapped.is_ok().then(|| Table {
            client: self,
            region: &self.region,
            header,
            wake_keys: Cell::new(0),
            wake_change: Cell::new(false),
            wake_room: Cell::new(false),
            was_panicking: thread::panicking(),
        })
    }

    /// The lock, if it can be had without sleeping. The table may be dirty.
    #[inline]
    pub fn try_lock(&self) -> Option<Table<'_>> {
        self.swap_owner(0, 0).or_else(|| {
            (0..SPINS).find_map(|_| {
                hint::spin_loop();
                let free = self.region.header().lock.load(Ordering::Relaxed) == 0;
                free.then(|| self.swap_owner(0, 0))?
            })
        })
    }

    /// The lock, for a client that may have no seat yet. The table is in order.
    #[inline]
    pub fn lock_unseated(&self, deadline: &Deadline<'_>) -> Result<Table<'_>> {
        let table = match self.try_lock() {
            Some(table) => table,
            None => self.wait_for_lock(deadline)?,
        };
        if table.header.dirty.get() != 0 {
            table.rebuild()?;
        }
        if table.header.posted.load(Ordering::SeqCst) != 0 {
            table.collect_posted()?;
        }
        Ok(table)
    }

    /// The lock. The table is in order.
    #[inline]
    pub fn lock(&self, deadline: &Deadline<'_>) -> Result<Table<'_>> {
        loop {
            self.seat()?;
            self.recall_loans();
            let table = self.lock_unseated(deadline)?;
            if !self.forking.load(Ordering::SeqCst) {
                return Ok(table);
            }
            drop(table);
            fork::wait_until_done();
        }
    }

    /// Whether any thread of this client has the lock.
    pub fn holds_lock(&self) -> bool {
        self.region.header().lock.load(Ordering::SeqCst) >> 1 == self.ticket()
    }

    #[cold]
    fn wait_for_lock(&self, deadline: &Deadline<'_>) -> Result<Table<'_>> {
        let word = &self.region.header().lock;
        let (started, limit) = (Instant::now(), super::wait::lock_limit(deadline));
        let (mut suspect, mut looked, mut reprieve) = (false, Duration::ZERO, None);
        loop {
            deadline.ask(false)?;
            // That call may have forked, and left this process with no ticket of its own.
            if self.ticket() == 0 {
                self.seat()?;
            }
            let seen = word.load(Ordering::Relaxed);
            let owner = seen >> 1;
            if seen == 0 || suspect && !self.lives(owner) {
                // Others may still sleep, so this owner must wake the next.
                let Some(table) = self.swap_owner(seen, SLEEPERS) else {
                    continue;
                };
                if seen != 0 {
                    table.header.dirty.set(1);
                }
                return Ok(table);
            }
            let waited = started.elapsed();
            // Ctrl-Z or a paused container stops the holder with its waiters, and resumes them in
            // any order. So one that was away itself when its time ran out waits a little more.
            if waited >= limit && waited - looked > LOCK_GRACE {
                reprieve.get_or_insert(waited + LOCK_GRACE);
            }
            looked = waited;
            if suspect && waited >= reprieve.unwrap_or(limit) {
                return Err(self.stalled(owner, limit));
            }
            let marked = seen | SLEEPERS;
            if (word.compare_exchange(seen, marked, Ordering::Relaxed, Ordering::Relaxed)).is_ok() {
                suspect = !wake::sleep(wake::low_half(word), marked as u32, NAP);
            }
        }
    }

    fn stalled(&self, owner: u64, limit: Duration) -> Error {
        let mut seats = self.region.seats().iter();
        let holder = match seats.find(|seat| seat.ticket.load(Ordering::Relaxed) == owner) {
            Some(seat) => format!("process {}", seat.pid.load(Ordering::Relaxed)),
            None => "another process".into(),
        };
        error!(
            Timeout,
            "store {:?} stayed locked for {limit:.0?} by {holder}, which is alive but may be stopped",
            self.place.name
        )
    }
}

impl Drop for Table<'_> {
    #[inline]
    fn drop(&mut self) {
        let header = self.header;
        if thread::panicking() && !self.was_panicking {
            header.dirty.set(1);
        }
        fault::point();
        if header.lock.swap(0, Ordering::SeqCst) & SLEEPERS != 0 {
            fault::point();
            wake::one(wake::low_half(&header.lock));
        }
        let mut keys = self.wake_keys.get();
        while keys != 0 {
            header.keys[keys.trailing_zeros() as usize % KEY_SIGNALS].raise();
            keys &= keys - 1;
        }
        if self.wake_change.get() {
            header.change.raise();
        }
        if self.wake_room.get() {
            header.room.raise();
        }
    }
}
