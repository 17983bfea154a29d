//! Staying awake at the start of a wait, for as long as that has been worth it.

use std::{
    ops::RangeInclusive,
    sync::atomic::{AtomicU32, Ordering::Relaxed},
    time::Duration,
};

use crate::store::layout::{Armed, Region};

/// How long a waiter stays awake. An answer that comes by then costs neither side a system call.
const SPIN: Duration = Duration::from_micros(30);
/// How many waits sleep at once after one that stayed awake for nothing. It doubles each time, since such a
/// waiter may be keeping the core from those that it waits for.
const REST: RangeInclusive<u32> = 16..=256;

#[derive(Default)]
pub(super) struct Spinner {
    /// How many more waits sleep at once.
    to_skip: AtomicU32,
    /// What `to_skip` last started from, less a quarter for each wait since that was right to stay awake.
    rest: AtomicU32,
}

impl Spinner {
    /// Whether what was armed has happened, without a sleep.
    pub fn spin(&self, region: &Region, armed: Armed) -> bool {
        if let Some(left) = self.to_skip.load(Relaxed).checked_sub(1) {
            self.to_skip.store(left, Relaxed);
            return false;
        }
        let happened = region.spin(armed, SPIN);
        let mut rest = self.rest.load(Relaxed);
        if happened {
            rest -= rest.div_ceil(4);
        } else {
            rest = (2 * rest).clamp(*REST.start(), *REST.end());
            self.to_skip.store(rest, Relaxed);
        }
        self.rest.store(rest, Relaxed);
        happened
    }
}
