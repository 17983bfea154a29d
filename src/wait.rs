//! How long a call waits, and how its caller gives a wait up.
//!
//! Every call that can wait has one [`Deadline`], whether it sleeps on shared memory, on a socket or
//! on another thread. It sleeps for at most a [`TICK`] at a time, and asks in between. A call that
//! need not wait never reads the clock and never asks, so it succeeds even if it is cancelled.

#![cfg_attr(
    not(feature = "remote"),
    allow(dead_code, reason = "a store needs only part of it")
)]

use std::{
    cell::Cell,
    sync::{Arc, Condvar, Mutex, MutexGuard},
    time::{Duration, Instant},
};

use crate::{
    error::{Result, bail},
    sync::wait_while,
};

/// The longest that a wait sleeps before it asks whether to go on.
pub(crate) const TICK: Duration = Duration::from_millis(50);

/// The least that a server may be silent or out of reach before it is given up. It covers a blocking
/// command, a lost packet or a busy moment.
pub(crate) const LEAST_GRACE: Duration = Duration::from_millis(500);

/// Says whether a wait should be given up. It is asked only on the waiting thread.
pub(crate) type Cancel = Arc<dyn Fn() -> bool + Send + Sync>;

/// Asks once in a [`TICK`] at most, for long work that is done in many short calls.
pub(crate) fn ask_when_due(cancel: Option<&Cancel>) -> Result<()> {
    thread_local!(static ASKED: Cell<Option<Instant>> = const { Cell::new(None) });
    if let Some(cancel) = cancel
        && ASKED.get().is_none_or(|asked| asked.elapsed() >= TICK)
    {
        if cancel() {
            bail!(Cancelled, "the reading was cancelled");
        }
        ASKED.set(Some(Instant::now()));
    }
    Ok(())
}

/// One call's timeout. Its clock starts when the call first has to wait.
pub(crate) struct Deadline<'a> {
    pub timeout: Option<Duration>,
    /// How long the other side may be silent, even when the time is up.
    pub grace: Duration,
    /// Whether the call can be made again from its start, and so leaves its sleeping to a bound `Wait`.
    pub repeatable: bool,
    cancel: Option<&'a Cancel>,
    started: Cell<Option<Instant>>,
    /// How long it will have waited when `cancel` is next due.
    due: Cell<Duration>,
}

impl<'a> Deadline<'a> {
    #[inline]
    pub fn new(timeout: Option<Duration>, cancel: Option<&'a Cancel>) -> Self {
        Self {
            timeout,
            grace: Duration::ZERO,
            repeatable: false,
            cancel,
            started: Cell::new(None),
            due: Cell::new(Duration::ZERO),
        }
    }

    /// For a transfer, which may take any time, but may not stand still for the whole `timeout`.
    pub fn for_transfer(timeout: Option<Duration>, cancel: Option<&'a Cancel>) -> Self {
        let timeout = timeout.map(|timeout| timeout.max(LEAST_GRACE));
        let mut deadline = Self::new(timeout, cancel);
        deadline.grace = timeout.unwrap_or(Duration::MAX);
        deadline
    }

    /// For a thread of our own, which stops retrying after `limit`, but waits for a slow answer.
    pub fn for_retries(limit: Duration) -> Self {
        let mut deadline = Self::new(Some(limit), None);
        deadline.grace = Duration::MAX;
        deadline
    }

    pub fn waits(&self) -> bool {
        self.timeout != Some(Duration::ZERO)
    }

    /// Counts from an earlier try of the same call.
    pub fn resume(&self, started: Instant) {
        self.started.set(Some(started));
    }

    pub fn waited(&self) -> Duration {
        let now = Instant::now();
        let started = self.started.get().unwrap_or(now);
        self.started.set(Some(started));
        now - started
    }

    pub fn remaining(&self) -> Duration {
        (self.timeout).map_or(Duration::MAX, |all| all.saturating_sub(self.waited()))
    }

    /// Whether attempts that have `failed` for this long are to end. A transfer that was moving when
    /// its time ran out may still stand still for its whole timeout.
    pub fn ends_retries(&self, failed: Duration) -> bool {
        self.remaining().is_zero() && failed >= self.grace.min(self.timeout.unwrap_or_default())
    }

    /// Asks the caller whether to go on, if `now` or if that is due. The caller's code may fork or
    /// use the store, so no lock may be held.
    pub fn ask(&self, now: bool) -> Result<()> {
        let Some(cancel) = self.cancel else {
            return Ok(());
        };
        let waited = self.waited();
        if now || waited >= self.due.get() {
            self.due.set(waited + TICK);
            if cancel() {
                bail!(Cancelled, "the wait was cancelled after {waited:.0?}");
            }
        }
        Ok(())
    }

    /// As [`Self::ask`], for work that may yet be brief: nothing is due in its first tick.
    pub fn ask_in_passing(&self, now: bool) -> Result<()> {
        self.due.set(self.due.get().max(TICK));
        self.ask(now)
    }

    /// Waits for as long as `condition` holds, or until the time is up.
    pub fn wait_while<'t, T>(
        &self,
        changed: &Condvar,
        state: &'t Mutex<T>,
        condition: impl Fn(&T) -> bool,
    ) -> Result<MutexGuard<'t, T>> {
        loop {
            let left = self.remaining();
            let state = wait_while(changed, state, left.min(TICK), |state| condition(state));
            if left <= TICK || !condition(&state) {
                return Ok(state);
            }
            drop(state);
            self.ask(true)?;
        }
    }
}
