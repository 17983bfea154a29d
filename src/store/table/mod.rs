//! A store's bookkeeping. It takes the region, relies on its caller for the lock, and knows no client.
//!
//! The records are the only truth. Each change commits with one write to a record's state, and the
//! index, chains and gaps, which follow, can all be rebuilt.

mod chain;
mod events;
pub(super) mod index;
pub(super) mod mailbox;
mod objects;
mod queue;
mod records;
pub(super) mod recover;
pub(super) mod room;
mod slot_map;
mod space;

pub use events::{Event, EventKind};
pub(super) use {
    chain::Chain, events::EventRing, objects::Table, queue::Bookmarks, records::Records,
    slot_map::SlotMap, space::Space,
};
