//! Releases for runtimes that cannot be called back: they are queued, and the runtime collects them.

use std::{
    collections::VecDeque,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use crate::error::{Result, error};

#[derive(Default)]
struct State {
    released: VecDeque<u64>,
    /// Tickets not yet dropped. `released` has room for them all, so a release never allocates.
    outstanding: usize,
}

#[derive(Default, Clone)]
pub(crate) struct ReleaseQueue(Arc<Mutex<State>>);

/// The owner of wrapped memory. Dropping it queues its token.
pub(crate) struct Ticket {
    queue: ReleaseQueue,
    token: u64,
}

impl ReleaseQueue {
    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn ticket(&self, token: u64) -> Result<Ticket> {
        let mut state = self.state();
        // One spare place lets the token be queued even when this reservation is the one to fail.
        let room = state.outstanding + 2;
        if state.released.try_reserve(room).is_err() {
            if state.released.capacity() > state.released.len() + state.outstanding {
                state.released.push_back(token);
            }
            return Err(error!(NoMemory, "cannot grow the release queue"));
        }
        state.outstanding += 1;
        Ok(Ticket {
            queue: self.clone(),
            token,
        })
    }

    /// The oldest token whose memory is no longer used.
    pub fn pop(&self) -> Option<u64> {
        self.state().released.pop_front()
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        let mut state = self.queue.state();
        state.outstanding -= 1;
        state.released.push_back(self.token);
    }
}
