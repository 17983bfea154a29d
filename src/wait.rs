//! How long a call waits, and how its caller gives a wait up.

use std::{
    cell::Cell,
    sync::Arc,
    time::{Duration, Instant},
};

use crate::error::{Result, bail};

/// The longest that a wait sleeps before it asks whether to go on.
pub(crate) const TICK: Duration = Duration::from_millis(50);

/// Says whether a wait should be given up.
pub(crate) type Cancel = Arc<dyn Fn() -> bool + Send + Sync>;

/// One call's timeout. Its clock starts when the call first has to wait.
pub(crate) struct Deadline<'a> {
    pub timeout: Option<Duration>,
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
            cancel,
            started: Cell::new(None),
            due: Cell::new(Duration::ZERO),
        }
    }

    pub fn waits(&self) -> bool {
        self.timeout != Some(Duration::ZERO)
    }

    pub fn waited(&self) -> Duration {
        let now = Instant::now();
        let started = self.started.get().unwrap_or(now);
        self.started.set(Some(started));
        now - started
    }

    pub fn remaining(&self) -> Duration {
        let waited = self.waited();
        (self.timeout).map_or(Duration::MAX, |timeout| timeout.saturating_sub(waited))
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
}
