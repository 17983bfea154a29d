//! This process's clients, and what `fork` and `exit` do with them.
//!
//! A child must not share its parent's proof of life, or the parent's death would go unnoticed. It
//! needs its own pins before the parent can free anything, so the parent prepares all of it before
//! the fork. If the fork fails, or the child calls `exec`, that seat is just a dead client's.
//!
//! With no seat free, the child is a guest: it can only read what it inherited, which its parent's
//! seat keeps pinned until the last guest has gone, even if the parent dies.

use std::{
    fs::File,
    mem,
    ops::Deref,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{
        Arc, Mutex, MutexGuard, PoisonError,
        atomic::{
            AtomicBool,
            Ordering::{Relaxed, SeqCst},
        },
    },
    thread,
    time::{Duration, Instant},
};

use super::{
    client::{Client, Local, NO_SEAT, new_proof},
    format::{PRESENCE_BYTE, guest_byte},
    place::Place,
    region::Region,
    wait::LOCK_LIMIT,
};
use crate::{
    error::{Error, Result},
    sys::{
        fork::{Afterwards, Hook, Side},
        liveness::{self, Mode},
        process,
    },
    wait::Deadline,
};

/// Proofs are opened and given up under this lock, so that no child inherits one unawares.
static CLIENTS: Mutex<Vec<Arc<Client>>> = Mutex::new(Vec::new());

fn clients() -> MutexGuard<'static, Vec<Arc<Client>>> {
    CLIENTS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A client on this process's list. Stores, tensors and subscriptions share it, and the last of
/// them to go closes it.
pub(super) struct Attachment(Arc<Client>);

impl Attachment {
    /// A client that has no seat yet. `None` if the file is being discarded.
    pub fn new(place: Place, region: Region) -> Result<Option<Self>> {
        static FORK: Hook = Hook(before_fork);
        static WATCHES_EXIT: AtomicBool = AtomicBool::new(false);
        (FORK.add()).map_err(|cause| Error::io("cannot register the handlers for fork", &cause))?;
        let mut clients = clients();
        if !WATCHES_EXIT.load(Relaxed) {
            WATCHES_EXIT.store(process::at_exit(at_exit), Relaxed);
        }
        let proof = new_proof(&region)
            .map_err(|cause| Error::io("cannot open it again and lock it", &cause))?;
        Ok(proof.map(|(proof, ticket)| {
            let client = Arc::new(Client::new(place, region, proof, ticket));
            clients.push(client.clone());
            Self(client)
        }))
    }
}

impl Deref for Attachment {
    type Target = Client;

    #[inline]
    fn deref(&self) -> &Client {
        &self.0
    }
}

impl Drop for Attachment {
    fn drop(&mut self) {
        let mut clients = clients();
        clients.retain(|client| !Arc::ptr_eq(client, &self.0));
        // A guest shares its proof with its own children, and may only close it.
        if self.ticket() == 0 {
            return;
        }
        self.recall_loans();
        if let Some(seat) = self.own_seat()
            && !self.has_loans.load(Relaxed)
        {
            seat.vacate();
        }
        self.leave();
        liveness::unlock_all(&self.proof);
    }
}

impl Client {
    /// Deletes a temporary store if this client is its last.
    fn leave(&self) {
        let discard = || self.place.discard(&self.proof).unwrap_or(true);
        if self.region.preamble.temporary && !discard() {
            // Of two that leave at once, the later to unlock finds itself alone.
            liveness::unlock(&self.proof, PRESENCE_BYTE);
            discard();
        }
    }
}

/// Returns once no thread is forking.
#[cold]
pub(super) fn wait_until_done() {
    drop(clients());
}

/// A client whose threads keep out of the store's lock. A large process can take seconds to fork,
/// and a thread that waited for that with the lock held would stall every other process.
struct Paused(Arc<Client>);

impl Paused {
    fn new(client: &Arc<Client>) -> Self {
        // A thread takes the lock and then reads the flag, and this does the reverse.
        client.forking.store(true, SeqCst);
        // The holder could be this thread, if it forks in a signal handler.
        let started = Instant::now();
        while client.holds_lock() && started.elapsed() < LOCK_LIMIT {
            thread::sleep(Duration::from_micros(50));
        }
        Self(client.clone())
    }
}

impl Drop for Paused {
    fn drop(&mut self) {
        self.0.forking.store(false, SeqCst);
    }
}

/// What a child gets in place of one of its parent's clients.
struct Inheritance {
    /// Declared first, since it borrows from `client`.
    local: MutexGuard<'static, Local>,
    client: Paused,
    proof: Option<File>,
    /// The child's ticket and seat, unless it is a guest.
    seated: Option<(u64, u32)>,
}

impl Inheritance {
    fn prepare(client: &Arc<Client>) -> Self {
        let paused = Paused::new(client);
        let (proof, ticket) = new_proof(&client.region).ok().flatten().unzip();
        let brief = Deadline::new(Some(Duration::from_nanos(1)), None);
        let seated =
            ticket.and_then(|ticket| Some((ticket, client.claim_seat(ticket, &brief).ok()?)));
        // SAFETY: the guard is dropped before the reference to the client that is kept beside it.
        let mut local = unsafe { &*Arc::as_ptr(client) }.local();
        if let Some((_, seat)) = seated {
            (local.pins.keys()).for_each(|&slot| client.set_bit(slot, seat));
            client.region.header().forks.fetch_add(1, SeqCst);
            let subscriptions =
                (client.own_seat()).map_or(0, |own| own.subscriptions.load(Relaxed));
            (client.region.seats()[seat as usize].subscriptions).store(subscriptions, Relaxed);
        } else {
            // With no descriptor to spare, the mapped one serves, for as long as either maps it.
            let holder = proof.as_ref().unwrap_or(&client.region.file);
            drop(liveness::try_lock(
                holder,
                guest_byte(client.ticket()),
                Mode::Shared,
            ));
            let Local { pins, loans, .. } = &mut *local;
            for (&slot, holders) in pins {
                *holders += usize::from(loans.insert(slot, ()).is_none());
            }
            client.has_loans.store(!loans.is_empty(), Relaxed);
        }
        Self {
            local,
            client: paused,
            proof,
            seated,
        }
    }

    fn take_up(&mut self) {
        let client = &self.client.0;
        // This closes the parent's proof here. Unlocking it would unlock it for the parent too.
        liveness::redirect(
            &client.proof,
            self.proof.as_ref().unwrap_or(&client.region.file),
        );
        let (ticket, seat) = self.seated.unwrap_or((0, NO_SEAT));
        client.ticket.store(ticket, Relaxed);
        client.seat.store(seat, Relaxed);
        client.has_loans.store(false, Relaxed);
        // Page tables of shared mappings are not inherited.
        self.local.populated.clear();
        let loans = mem::take(&mut self.local.loans);
        let Some(own) = client.own_seat() else { return };
        own.sign();
        for slot in loans.into_keys() {
            match self.local.pins.get_mut(&slot) {
                Some(holders @ 2..) => *holders -= 1,
                _ => {
                    self.local.pins.remove(&slot);
                    client.clear_bit(slot, seat);
                    client.post(slot);
                }
            }
        }
    }
}

fn before_fork() -> Afterwards {
    let clients = clients();
    let seated = clients.iter().filter(|client| client.ticket() != 0);
    let prepared = seated
        .filter_map(|client| catch_unwind(AssertUnwindSafe(|| Inheritance::prepare(client))).ok());
    let mut prepared: Vec<_> = prepared.collect();
    Box::new(move |side| {
        if side == Side::Child {
            prepared.iter_mut().for_each(Inheritance::take_up);
        }
        // The list of clients is unlocked last.
        drop((prepared, clients));
    })
}

/// Removes the temporary stores that this process leaves open and is the last to have.
extern "C" fn at_exit() {
    let Ok(clients) = CLIENTS.try_lock() else {
        return;
    };
    // Other threads may still be at work, so the proofs of life stay.
    let seated = clients.iter().filter(|client| client.ticket() != 0);
    seated.for_each(|client| client.leave());
}
