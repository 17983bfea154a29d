//! The C interface: argument checks and conversions, and no logic of its own.
//!
//! The header is generated from this folder, doc comments included, so they are written for C
//! programmers. The rules that hold for every function, which are also each one's safety contract,
//! are stated once, at the top of the header (see `cbindgen.toml`).

#![allow(non_camel_case_types, clippy::missing_safety_doc)]

mod args;
mod bundle;
#[allow(dead_code, reason = "these exist for the header")]
mod codes;
mod copy;
mod create;
mod desc;
mod file;
#[cfg(feature = "files")]
mod file_graph;
#[cfg(feature = "files")]
mod file_save;
mod inspect;
#[cfg(feature = "remote")]
mod remote;
#[cfg(feature = "remote")]
mod remote_builder;
#[cfg(feature = "remote")]
mod remote_plan;
#[cfg(feature = "remote")]
mod remote_pointer;
#[cfg(feature = "remote")]
mod remote_worker;
mod status;
mod store;
mod store_cancel;
mod store_get;
mod store_inspect;
mod text;
mod view;
