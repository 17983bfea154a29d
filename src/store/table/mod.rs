//! A store's bookkeeping. It takes the region, relies on its caller for the lock, and knows no client.
//!
//! The records are the only truth. Each change commits with one write to a record's state, and the
//! index, chains and gaps, which follow, can all be rebuilt.

pub(super) mod chain;
pub(super) mod events;
pub(super) mod index;
pub(super) mod mailbox;
pub(super) mod objects;
pub(super) mod queue;
pub(super) mod records;
pub(super) mod recover;
pub(super) mod room;
pub(super) mod slot_map;
pub(super) mod space;
mod wakes;
