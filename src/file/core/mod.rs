//! What reading has in common, whatever the format.
//!
//! A format finds [`Contents`] in a [`Source`], and says in which [`Block`] each tensor lies. Views,
//! copies and [`Pieces`] all follow from that.

mod block;
mod contents;
#[cfg(feature = "files")]
pub(crate) mod json;
mod mode;
mod open_file;
mod opening;
mod pieces;
mod private;
mod quantised;
mod scanner;
mod source;

pub(crate) use block::{Block, Decoder, decode, swap};
pub(crate) use contents::{
    Contents, Extra, FileTensor, Label, MAX_JSON, Retype, check_count, check_limit, visible_nul,
};
#[cfg(feature = "files")]
pub(crate) use json::Metadata;
pub use mode::{Mode, OpenOptions};
pub(crate) use opening::{Named, check_regular};
pub use pieces::Pieces;
pub(crate) use private::PrivateCopies;
pub(crate) use quantised::Quantised;
pub(crate) use scanner::{Scanner, without_bom};
pub(crate) use source::{RESIDENT_WINDOW, Source};
