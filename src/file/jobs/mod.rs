//! Work on whole files, in bounded memory: statistics, comparison and conversion.
//!
//! Each takes any bundles. The command is these, with its arguments in front and its printing behind.

#![cfg_attr(
    not(feature = "cli"),
    allow(dead_code, reason = "only the command needs all of it")
)]

mod compare;
pub(crate) mod convert;
pub(crate) mod diff;
pub(crate) mod filter;
pub(crate) mod finding;
pub(crate) mod metadata;
pub(crate) mod parse;
pub(crate) mod skipped;
pub(crate) mod summary;
pub(crate) mod text;
pub(crate) mod tree;
pub(crate) mod values;
