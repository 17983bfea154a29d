//! Giving up a wait for a result or a server when the caller says so.
//!
//! The caller is asked only once an operation has lasted a [`TICK`], so one that need not wait
//! succeeds. It is never asked on our own threads, nor where giving up could lose an object.

use std::{cell::Cell, fmt, process, sync::Arc, time::Instant};

use crate::{
    error::{Error, Result, error},
    sys::socket::{GiveUp, TICK},
};

thread_local! {
    static SHIELDED: Cell<bool> = const { Cell::new(false) };
    /// When this thread's exchange began, or its caller was last asked.
    static ASKED: Cell<Option<Instant>> = const { Cell::new(None) };
}

#[derive(Clone, Default)]
pub(super) struct Interrupt(Option<GiveUp>);

impl Interrupt {
    pub fn new(ask: impl Fn() -> bool + Send + Sync + 'static) -> Self {
        Self(Some(Arc::new(ask)))
    }

    /// Asks the caller now.
    pub fn check(&self) -> Result<()> {
        // The caller may fork, and its child must not go on with the parent's connection.
        let stops = |ask: &GiveUp| {
            let before = process::id();
            ask() || before != process::id()
        };
        match &self.0 {
            Some(ask) if !SHIELDED.get() && stops(ask) => Err(cancelled()),
            _ => Ok(()),
        }
    }

    /// Marks the start of an exchange on this thread.
    pub fn begin(&self) {
        if self.0.is_some() {
            ASKED.set(Some(Instant::now()));
        }
    }

    /// What a socket may call as often as it likes. It asks the caller once in a tick.
    pub fn paced(&self) -> Option<GiveUp> {
        self.0.as_ref()?;
        let this = self.clone();
        Some(Arc::new(move || {
            ASKED.get().is_none_or(|asked| asked.elapsed() >= TICK) && {
                this.begin();
                this.check().is_err()
            }
        }))
    }
}

impl fmt::Debug for Interrupt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.is_some().fmt(f)
    }
}

pub(super) fn cancelled() -> Error {
    error!(Cancelled, "the wait was interrupted")
}

/// Runs `work` to its end, whatever the caller would say.
pub(super) fn shielded<T>(work: impl FnOnce() -> T) -> T {
    struct Restore(bool);
    impl Drop for Restore {
        fn drop(&mut self) {
            SHIELDED.set(self.0);
        }
    }
    let _restore = Restore(SHIELDED.replace(true));
    work()
}
