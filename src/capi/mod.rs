//! The C interface: argument checks and conversions, and no logic of its own.
//!
//! The header is generated from this folder, doc comments included, so they are written for C
//! programmers. The rules that hold for every function, which are also each one's safety contract,
//! are stated once, at the top of the header (see `cbindgen.toml`).

#![allow(non_camel_case_types, clippy::missing_safety_doc)]

mod args;
mod cancel;
#[allow(dead_code, reason = "these exist for the header")]
mod codes;
mod desc;
mod file;
mod gate;
mod lent;
#[cfg(feature = "remote")]
mod plan;
mod python;
#[cfg(feature = "remote")]
mod remote;
mod status;
mod store;
mod tensor;
mod wait;
