//! Waiting: signals in shared memory, and how long a call is prepared to wait for one.
//!
//! No sleep is long. A process can be killed between a change and its wake-up, so every waiter
//! looks again by itself, and asks its caller whether to go on.

use std::{
    cell::Cell,
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering},
    },
    time::{Duration, Instant},
};

use super::fault;
use crate::{
    error::{Result, bail},
    sys::futex,
};

/// The longest sleep.
const NAP: Duration = Duration::from_millis(50);
/// How long a call that waits for nothing else waits for the lock.
pub(super) const LOCK_LIMIT: Duration = Duration::from_secs(5);
/// The least that any call waits for the lock, since a healthy holder can be descheduled.
pub(super) const LOCK_GRACE: Duration = Duration::from_millis(250);

/// Says whether a wait should be given up.
pub(super) type Interrupt = Arc<dyn Fn() -> bool + Send + Sync>;

/// A counter whose low bit says that someone is about to sleep on it. Raising it clears the bit,
/// so a waiter that died costs one needless wake-up.
#[repr(transparent)]
pub(super) struct Signal(AtomicU32);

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
                futex::wake(self.0.as_ptr(), i32::MAX);
            }
        }
    }
}

/// One call's timeout. Its clock starts when the call first has to wait.
pub(super) struct Patience<'a> {
    pub timeout: Option<Duration>,
    interrupt: Option<&'a Interrupt>,
    started: Cell<Option<Instant>>,
    /// How long it will have waited when `interrupt` is next due.
    due: Cell<Duration>,
}

impl<'a> Patience<'a> {
    #[inline]
    pub fn new(timeout: Option<Duration>, interrupt: Option<&'a Interrupt>) -> Self {
        Self {
            timeout,
            interrupt,
            started: Cell::new(None),
            due: Cell::new(Duration::ZERO),
        }
    }

    pub fn waits(&self) -> bool {
        self.timeout != Some(Duration::ZERO)
    }

    fn waited(&self) -> Duration {
        let now = Instant::now();
        let started = self.started.get().unwrap_or(now);
        self.started.set(Some(started));
        now - started
    }

    fn remaining(&self) -> Duration {
        let waited = self.waited();
        (self.timeout).map_or(Duration::MAX, |timeout| timeout.saturating_sub(waited))
    }

    /// How long to wait for the lock from now.
    pub fn lock_limit(&self) -> Duration {
        match self.waits() {
            true => self.remaining().max(LOCK_GRACE),
            false => LOCK_LIMIT,
        }
    }

    /// Asks the caller whether to go on, if `now` or if that is due. The caller's code may fork or
    /// use the store, so no lock may be held.
    pub fn ask(&self, now: bool) -> Result<()> {
        let Some(interrupt) = self.interrupt else {
            return Ok(());
        };
        let waited = self.waited();
        if now || waited >= self.due.get() {
            self.due.set(waited + NAP);
            if interrupt() {
                bail!(Cancelled, "the wait was cancelled after {waited:.0?}");
            }
        }
        Ok(())
    }

    /// Repeats `attempt` until it gives something, or the time is up.
    #[inline]
    pub fn until<T>(
        &self,
        signal: &Signal,
        mut attempt: impl FnMut() -> Result<Option<T>>,
    ) -> Result<Option<T>> {
        // Every other attempt is unarmed, so that one which succeeds leaves nobody to be woken.
        let mut armed = None;
        loop {
            let found = attempt()?;
            if found.is_some() || !self.waits() {
                return Ok(found);
            }
            let remaining = self.remaining();
            if remaining.is_zero() {
                return Ok(None);
            }
            match armed.take() {
                None => {
                    self.ask(false)?;
                    armed = Some(signal.arm());
                }
                Some(seen) => {
                    let woken = futex::wait(signal.0.as_ptr(), seen, remaining.min(NAP));
                    self.ask(!woken)?;
                }
            }
        }
    }
}
