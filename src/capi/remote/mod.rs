//! Locations, pointers and workers.

mod location;
mod objects;
mod pointer;
mod worker;
