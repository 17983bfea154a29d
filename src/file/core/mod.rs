//! What reading has in common, whatever the format.
//!
//! A format finds [`Contents`] in a [`Source`], and says in which [`Block`] each tensor lies. Views,
//! copies and [`Pieces`] all follow from that.

#![cfg_attr(
    not(feature = "files"),
    allow(dead_code, unused_imports, reason = ".npy alone needs little of it")
)]

mod block;
mod contents;
#[cfg(feature = "files")]
pub(crate) mod json;
mod mode;
mod pieces;
mod scanner;
mod source;
mod window;

pub(crate) use block::{Block, Coding, Decoder};
pub(crate) use contents::{Contents, FileTensor, Label, check_count, check_size};
pub use mode::{Mode, OpenOptions};
pub use pieces::Pieces;
pub(crate) use scanner::{Scanner, without_bom};
pub(crate) use source::{Source, check_regular, open_regular};
pub(crate) use window::ResidentWindow;
