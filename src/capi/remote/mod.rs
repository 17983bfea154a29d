//! Locations, pointers and workers.

mod location;
mod pointer;
mod worker;
