//! One process's part in a store: its proof of life, its seat, the lock, its pins, and `fork`.
//!
//! The order of locks is the list of clients, then the store's, then a client's `local`. Only a fork
//! holds that for long, and it first sees to it that no thread will wait for it with the store's
//! lock held.

mod attachment;
mod fork;
mod lock;
mod opening;
mod path;
mod pin;
mod pressure;
mod proof;
mod spinner;
mod trimmer;
mod waiting;

pub(crate) use pressure::Pressure;
pub(super) use {attachment::*, lock::*, path::*, pin::*, waiting::Attempt};
