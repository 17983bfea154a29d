//! A word in shared memory that says when to look again.
//!
//! No sleep is long. A process can be killed between a change and its wake-up, so every waiter
//! looks again by itself, and asks its caller whether to go on.

use std::sync::atomic::{AtomicU32, Ordering};

use crate::{
    error::Result,
    store::fault,
    sys::wake,
    wait::{Deadline, TICK},
};

/// A counter whose low bit says that someone is about to sleep on it. Raising it clears the bit,
/// so a waiter that died costs one needless wake-up.
#[repr(transparent)]
pub(crate) struct Signal(AtomicU32);

impl Signal {
    fn arm(&self) -> u32 {
        self.0.fetch_or(1, Ordering::SeqCst) | 1
    }

    #[inline]
    pub fn raise(&self) {
        let seen = self.0.load(Ordering::SeqCst);
        if seen & 1 != 0 {
            fault::point();
            let (next, order) = (seen.wrapping_add(1), Ordering::SeqCst);
            if self.0.compare_exchange(seen, next, order, order).is_ok() {
                fault::point();
                wake::all(&self.0);
            }
        }
    }

    /// Repeats `attempt` until it gives something, or the time is up.
    #[inline]
    pub fn until<T>(
        &self,
        deadline: &Deadline<'_>,
        mut attempt: impl FnMut() -> Result<Option<T>>,
    ) -> Result<Option<T>> {
        // Every other attempt is unarmed, so that one which succeeds leaves nobody to be woken.
        let mut armed = None;
        loop {
            let found = attempt()?;
            if found.is_some() || !deadline.waits() {
                return Ok(found);
            }
            let remaining = deadline.remaining();
            if remaining.is_zero() {
                return Ok(None);
            }
            match armed.take() {
                None => {
                    deadline.ask(false)?;
                    armed = Some(self.arm());
                }
                Some(seen) => {
                    let woken = wake::sleep(&self.0, seen, remaining.min(TICK));
                    deadline.ask(!woken)?;
                }
            }
        }
    }
}
