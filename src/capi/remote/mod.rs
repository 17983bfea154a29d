//! Locations, pointers and workers.

mod call;
mod location;
mod objects;
mod pointer;
mod worker;
