//! What is in a store's file. `docs/store-format.md` describes it, and any change to it, or to the
//! hash or the size classes, needs a new version or feature bit.

mod extent;
mod geometry;
mod header;
mod key;
mod preamble;
mod record;
mod region;
mod word;

pub use key::MAX_KEY;
pub(super) use {
    extent::*, geometry::*, header::*, key::*, preamble::*, record::*, region::*, word::*,
};
