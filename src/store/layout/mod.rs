//! What is in a store's file. `docs/store-format.md` describes it, and any change to it, or to the
//! hash or the size classes, needs a new version or feature bit.

pub(super) mod directory;
mod field;
mod geometry;
mod header;
mod key;
mod preamble;
mod record;
mod region;
mod signal;
mod spec;

pub use key::MAX_KEY;
pub(super) use {
    field::*, geometry::*, header::*, key::*, preamble::*, record::*, region::*, signal::*, spec::*,
};
