//! What a forked child gets in place of its parent's clients.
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
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{
        Arc, MutexGuard,
        atomic::Ordering::{Relaxed, SeqCst},
    },
    thread,
    time::Duration,
};

use super::{
    local::Local,
    lock::{self, LOCK_LIMIT},
    opening::{CLIENTS, Client, NO_SEAT},
    proof::Proof,
};
use crate::{
    store::table::mailbox,
    sync,
    sys::fork::{Afterwards, Hook, Side},
    wait::Deadline,
};

pub(super) static HOOK: Hook = Hook(before_fork);

fn before_fork() -> Afterwards {
    let clients = sync::lock(&CLIENTS);
    let seated = clients.iter().filter(|client| !client.proof.is_guest());
    let prepare = |client| catch_unwind(AssertUnwindSafe(|| Inheritance::prepare(client))).ok();
    let mut prepared: Vec<_> = seated.filter_map(prepare).collect();
    Box::new(move |side| {
        if side == Side::Child {
            prepared.iter_mut().for_each(Inheritance::take_up);
        }
        // The list of clients is unlocked last.
        drop((prepared, clients));
    })
}

/// A client whose threads keep out of the store's lock. A large process can take seconds to fork,
/// and a thread that waited for that with the lock held would stall every other process.
struct Paused(Arc<Client>);

impl Paused {
    fn new(client: &Arc<Client>) -> Self {
        // A thread takes the lock and then reads the flag, and this does the reverse.
        client.forking.store(true, SeqCst);
        // The holder could be this thread, if it forks in a signal handler.
        let deadline = Deadline::new(Some(LOCK_LIMIT), None);
        while lock::owner(&client.region) == client.ticket() && !deadline.remaining().is_zero() {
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

struct Inheritance {
    /// Declared first, since it borrows from `client`.
    local: MutexGuard<'static, Local>,
    client: Paused,
    proof: Option<Proof>,
    /// The child's ticket and seat, unless it is a guest.
    seated: Option<(u64, u32)>,
}

/// The file of the child's proof. With no descriptor to spare the mapped one serves, for as long as
/// either process maps it.
fn proof_file<'a>(client: &'a Client, proof: &'a Option<Proof>) -> &'a File {
    proof
        .as_ref()
        .map_or(&client.region.file, |proof| &proof.file)
}

impl Inheritance {
    fn prepare(client: &Arc<Client>) -> Self {
        let (paused, region) = (Paused::new(client), &client.region);
        let proof = Proof::new(region).ok().flatten();
        let brief = Deadline::new(Some(Duration::from_nanos(1)), None);
        let claim = |ticket| Some((ticket, client.claim_seat(ticket, &brief).ok()?));
        let seated = proof.as_ref().map(Proof::ticket).and_then(claim);
        // SAFETY: the guard is dropped before the reference to the client that is kept beside it.
        let mut local = sync::lock(&unsafe { &*Arc::as_ptr(client) }.local);
        if let Some((_, seat)) = seated {
            (local.holders.keys()).for_each(|&slot| region.pins(slot).set(seat));
            region.header().forks.fetch_add(1, SeqCst);
            let count = (client.own_seat()).map_or(0, |own| own.subscriptions.load(Relaxed));
            (region.seats()[seat as usize].subscriptions).store(count, Relaxed);
        } else {
            client.proof.admit_guest(proof_file(client, &proof));
            local.lend_all();
            client.has_loans.store(!local.loans.is_empty(), Relaxed);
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
        let (ticket, seat) = self.seated.unwrap_or((0, NO_SEAT));
        (client.proof).replace(proof_file(client, &self.proof), ticket);
        client.seat.store(seat, Relaxed);
        client.has_loans.store(false, Relaxed);
        // Page tables of shared mappings are not inherited.
        self.local.populated.clear();
        let loans = mem::take(&mut self.local.loans);
        let Some(own) = client.own_seat() else { return };
        own.sign();
        for slot in loans.into_keys().filter(|&slot| self.local.release(slot)) {
            client.region.pins(slot).clear(seat);
            mailbox::post(client.region.header(), slot);
        }
    }
}
