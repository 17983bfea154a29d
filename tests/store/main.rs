//! The store, through its Rust interface. `injected` needs `make test-faults`, which builds the
//! crash points in. What needs a namespace, ptrace or two libraries is in `ctest/test_store_*.c`.

mod errors;
mod forks;
#[cfg(feature = "fault-injection")]
mod injected;
mod kills;
mod model;
mod network;
mod objects;
mod opening;
mod process;
mod room;
mod support;
mod waits;
