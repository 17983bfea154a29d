//! What a user calls: the methods of `Store`, by job, and what they take and give.

pub(super) mod get;
pub(super) mod handle;
pub(super) mod inspect;
mod open;
pub(super) mod options;
mod put;
mod reserve;
pub(super) mod stored;
pub(super) mod subscribe;
