//! The signals that a change calls for. They are raised once the lock is free, or those whom they
//! wake would only wait for it.

use std::cell::Cell;

use crate::store::layout::{Header, ones};

#[derive(Default)]
pub(crate) struct Wakes {
    /// A bit for each key signal.
    pub keys: Cell<u64>,
    pub change: Cell<bool>,
    pub room: Cell<bool>,
}

impl Wakes {
    #[inline]
    pub fn raise(&self, header: &Header) {
        ones(self.keys.get()).for_each(|signal| header.keys[signal].raise());
        if self.change.get() {
            header.change.raise();
        }
        if self.room.get() {
            header.room.raise();
        }
    }
}
