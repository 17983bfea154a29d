//! One process's part in a store: its proof of life, its seat, the lock, its pins, and `fork`.
//!
//! The order of locks is the list of clients, then the store's, then a client's `local`. Only a fork
//! holds that for long, and it first sees to it that no thread will wait for it with the store's
//! lock held.

pub(super) mod attachment;
mod fork;
mod local;
pub(super) mod lock;
mod opening;
pub(super) mod path;
pub(super) mod pin;
mod proof;
