//! How a client waits: on the caller's own thread, or through its watcher if the call is a [`Try`].

use std::{
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use super::{
    attachment::Attachment,
    lock::{Locked, RETRY},
    opening::Client,
};
use crate::{
    error::{Error, ErrorKind, Result, bail},
    store::layout::{Armed, Interest},
    sys::{file, process},
    wait::{Deadline, TICK},
    watch::{Try, Until, Watched, Watchers},
};

static WATCHERS: Watchers<Client> = Watchers::new();

/// What one attempt came to.
pub(crate) enum Attempt<T> {
    Done(T),
    Blocked(Interest),
    /// It wants what only one can have, as do all with this interest and this number.
    Rival(Interest, u64),
    /// It has a turn to keep, and so must look again within a tick.
    First(Interest),
}

impl Watched for Client {
    /// A try that waits for the lock alone has nothing armed.
    type Awaited = Option<Armed>;

    fn watch(self: &Arc<Self>) {
        let (region, signal) = (
            &self.region,
            self.region.watcher_signal(self.proof.ticket()),
        );
        let has_happened =
            |armed: &Option<Armed>| armed.is_some_and(|armed| region.has_happened(armed));
        loop {
            let seen = signal.arm();
            let Some(limit) = WATCHERS.wake(self, TICK, has_happened) else {
                return;
            };
            region.waker.sleep(&signal.0, seen, limit);
        }
    }

    fn nudge(&self) {
        (self.region.watcher_signal(self.proof.ticket())).raise(&self.region.waker);
    }
}

impl Attachment {
    fn suspend(
        &self,
        this: &Try,
        awaited: Option<Armed>,
        limit: Duration,
        rivals: Option<u64>,
    ) -> Error {
        let error = WATCHERS.suspend(
            &self.0,
            this,
            Until {
                awaited,
                limit,
                rivals,
            },
        );
        // The watcher may have been woken for it before it was listed.
        if awaited.is_some_and(|armed| self.region.has_happened(armed)) {
            self.nudge();
        }
        error
    }

    /// The store's lock.
    #[inline]
    pub fn lock(&self, deadline: &Deadline<'_>) -> Result<Locked<'_>> {
        self.0
            .lock(deadline)
            .map_err(|error| match Try::of(deadline) {
                Some(this) if error.kind() == ErrorKind::Pending => {
                    self.suspend(&this, None, RETRY, None)
                }
                _ => error,
            })
    }

    /// Repeats `attempt` until it is done, or the time is up. No sleep is long, since a process can be
    /// killed between a change and its wake-up.
    #[inline]
    pub fn until<T>(
        &self,
        deadline: &Deadline<'_>,
        mut attempt: impl FnMut() -> Result<Attempt<T>>,
    ) -> Result<Option<T>> {
        let mut armed = None;
        loop {
            let (interest, limit, rivals) = match attempt()? {
                Attempt::Done(value) => return Ok(Some(value)),
                Attempt::Blocked(interest) => (interest, Duration::MAX, None),
                Attempt::Rival(interest, number) => (interest, Duration::MAX, Some(number)),
                Attempt::First(interest) => (interest, TICK, None),
            };
            if !deadline.waits() || !self.pause(deadline, interest, (limit, rivals), &mut armed)? {
                return Ok(None);
            }
        }
    }

    /// What comes between two attempts: arming or sleeping, by turns, so that an attempt which succeeds
    /// after a sleep leaves nobody to be woken. Returns false if the time is up.
    fn pause(
        &self,
        deadline: &Deadline<'_>,
        interest: Interest,
        (limit, rivals): (Duration, Option<u64>),
        armed: &mut Option<Armed>,
    ) -> Result<bool> {
        let (this, region) = (Try::of(deadline), &self.region);
        let remaining = deadline.remaining();
        if remaining.is_zero() {
            return self.check_reachable().map(|()| false);
        }
        match (armed.take().filter(|armed| armed.0 == interest), this) {
            (None, None) => {
                deadline.ask(false)?;
                *armed = Some(region.arm(interest, None));
            }
            (None, Some(_)) => *armed = Some(region.arm(interest, Some(self.proof.ticket()))),
            (Some(armed), None) => {
                let woken =
                    self.spinner.spin(region, armed) || region.sleep(armed, remaining.min(TICK));
                deadline.ask(!woken)?;
                if !woken {
                    self.check_reachable()?;
                }
            }
            (armed, Some(this)) => {
                self.check_reachable()?;
                let hasher = BuildHasherDefault::<DefaultHasher>::new();
                let rivals = rivals.map(|number| hasher.hash_one((interest, number)));
                return Err(self.suspend(&this, armed, remaining.min(limit), rivals));
            }
        }
        Ok(true)
    }

    /// Whether the store has lost its name.
    pub fn is_destroyed(&self) -> bool {
        file::was_removed(&self.region.file, &self.path.file)
    }

    fn check_not_replaced(&self) -> Result<()> {
        if file::link_status(&self.path.file).is_ok() {
            let name = &self.region.name;
            bail!(
                Unavailable,
                "store {name:?} was destroyed, and a new one has its name; open it again"
            );
        }
        Ok(())
    }

    /// For a producer that drops old items rather than wait. It would never learn otherwise that its
    /// consumers have gone to a new store. It asks the system once a tick.
    pub fn check_heard(&self) -> Result<()> {
        let now = process::uptime_ms();
        if now.abs_diff(self.heard_ms.load(Ordering::Relaxed)) >= TICK.as_millis() as u64 {
            if self.is_destroyed() {
                self.check_not_replaced()?;
            }
            self.heard_ms.store(now, Ordering::Relaxed);
        }
        Ok(())
    }

    /// The clients of a destroyed store work on. But a wait is for nothing once the others have all gone,
    /// or once whoever opens the name gets another store.
    fn check_reachable(&self) -> Result<()> {
        if !self.is_destroyed() {
            return Ok(());
        }
        let (name, ours) = (&self.region.name, self.proof.ticket());
        let mut tickets = self
            .region
            .seats()
            .iter()
            .map(|seat| seat.ticket.load(Ordering::SeqCst));
        self.check_not_replaced()?;
        if !tickets.any(|ticket| ticket != 0 && ticket != ours && self.proof.lives(ticket)) {
            bail!(
                Unavailable,
                "store {name:?} was destroyed, and this is its last client"
            );
        }
        Ok(())
    }
}
