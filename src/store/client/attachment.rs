//! How a client begins, and how it ends when it is closed or its process exits.

use std::{
    io::ErrorKind::NotFound,
    ops::Deref,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    thread,
    time::Duration,
};

use super::{
    fork::HOOK,
    opening::{CLIENTS, Client, NO_SEAT},
    path::StorePath,
    proof::{PRESENCE_BYTE, Proof},
    trimmer,
};
use crate::{
    error::{Error, Result},
    store::layout::Region,
    sync::lock,
    sys::{file, liveness, process},
    wait::Deadline,
};

/// A client on this process's list. Stores, tensors and subscriptions share it, and the last of
/// them to go closes it.
pub(crate) struct Attachment(pub(super) Arc<Client>);

impl Attachment {
    /// A client with a seat. `None` if the file is being discarded.
    pub fn new(path: &StorePath, region: Region, deadline: &Deadline<'_>) -> Result<Option<Self>> {
        static WATCHES_EXIT: AtomicBool = AtomicBool::new(false);
        (HOOK.add()).map_err(|cause| Error::io("cannot register the handlers for fork", &cause))?;
        let mut clients = lock(&CLIENTS);
        if !WATCHES_EXIT.load(Relaxed) {
            WATCHES_EXIT.store(process::at_exit(at_exit), Relaxed);
        }
        let failed = |cause| Error::io("cannot open it again and lock it", &cause);
        let proof = match Proof::new(&region) {
            Ok(Some(proof)) => proof,
            Ok(None) => return Ok(None),
            // Not every system can open a file that has just lost its name.
            Err(cause) if cause.kind() == NotFound && !file::is_linked(&region.file) => {
                return Ok(None);
            }
            Err(cause) => return Err(failed(cause)),
        };
        let client = Self(Arc::new(Client {
            path: path.clone(),
            region,
            bookmarks: Default::default(),
            hand: Default::default(),
            proof,
            seat: NO_SEAT.into(),
            has_loans: false.into(),
            forking: false.into(),
            local: Default::default(),
            spinner: Default::default(),
            heard_ms: 0.into(),
        }));
        clients.push(client.0.clone());
        drop(clients);
        let seat = client.claim_seat(client.proof.ticket(), deadline)?;
        client.seat.store(seat, Relaxed);
        Ok(Some(client))
    }

    /// To be called after freeing something: sees to it that memory which stays free is given back.
    #[inline]
    pub fn freed(&self) {
        trimmer::arrange(self);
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
        // A lost thread may have held the list. The client then ends as if it were killed.
        if process::has_lost_threads() {
            return;
        }
        let mut clients = lock(&CLIENTS);
        clients.retain(|client| !Arc::ptr_eq(client, &self.0));
        // A guest shares its proof with its own children, and may only close it.
        if self.proof.is_guest() {
            return;
        }
        self.recall_loans();
        trimmer::before_leaving(self);
        if let Some(seat) = self.own_seat()
            && !self.has_loans.load(Relaxed)
        {
            seat.vacate();
        }
        leave(self);
        liveness::unlock_all(&self.proof.file);
    }
}

/// Deletes a temporary store if this client is its last. Its proof of life stays.
fn leave(client: &Client) {
    let discard = || client.path.discard(&client.proof.file).unwrap_or(true);
    if client.region.preamble.temporary && !discard() {
        // Of two that leave at once, the later to unlock finds itself alone.
        liveness::unlock(&client.proof.file, PRESENCE_BYTE);
        discard();
    }
}

/// Removes the temporary stores that this process leaves open and is the last to have.
extern "C" fn at_exit() {
    // The trimmer has the list for a moment at a time. Any other holder may never let go.
    let pause = |_: &_| thread::sleep(Duration::from_micros(100));
    if let Some(clients) = (0..200).find_map(|_| CLIENTS.try_lock().inspect_err(pause).ok()) {
        // Other threads may still be at work, so the proofs of life stay.
        let seated = clients.iter().filter(|client| !client.proof.is_guest());
        for client in seated {
            trimmer::before_leaving(client);
            leave(client);
        }
    }
}
