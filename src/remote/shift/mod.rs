//! The running of a location's calls, for a worker or for the location itself.

mod event;
mod options;
mod serve;

pub use event::Event;
pub use options::WorkerOptions;
pub(super) use serve::Shift;
