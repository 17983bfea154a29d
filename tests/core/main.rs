//! The tensor core, through its Rust interface.

mod allocations;
mod chains;
mod dtypes;
mod exchange;
mod lifetimes;
mod printing;
mod sharing;
mod streams;
mod support;
mod validation;
mod views;
