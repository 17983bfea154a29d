//! What a format says of itself, which is all that the rest of the library knows of it.

#[cfg(feature = "files")]
use crate::file::encode::{Declare, Encode};
use crate::{
    error::Result,
    file::core::{Contents, Source},
};

/// How much a file looks like a format. The greatest wins, and of equals the first in the table.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Likeness {
    None,
    /// It ends inside what would be the format's signature.
    Truncated,
    /// It is damaged if it is of the format, whose reader will say how.
    Faint,
    /// A weak signature, or that of a container which formats share.
    Likely,
    Certain,
}

/// Judges a source by its [head](Source::head). It reads on only if that cannot decide.
type Probe = fn(head: &[u8], &Source) -> Likeness;

pub(super) struct Spec {
    /// What a message calls it: its name, with a dot in front if it is known by its extension.
    pub title: &'static str,
    /// Whether a save to a path that ends in its name is in this format.
    pub has_extension: bool,
    pub probe: Probe,
    /// If the probe chose a file, one of these in its head shows that this was not by chance.
    pub marks: &'static [&'static [u8]],
    /// Lists the members from the headers alone. There is none if this build leaves it out.
    pub read: Option<fn(&mut Source) -> Result<Contents>>,
    /// Reads all that has a checksum, and checks it.
    pub verify: fn(&Source) -> Result<()>,
    /// There is none if the format is only read.
    #[cfg(feature = "files")]
    pub encode: Option<Encode>,
    /// There is one if a file is a header and then only elements, and so can be filled in place.
    #[cfg(feature = "files")]
    pub declare: Option<Declare>,
    pub metadata_limit: usize,
}

impl Spec {
    /// A format that is recognised, and no more.
    pub const fn new(title: &'static str, probe: Probe) -> Self {
        Self {
            title,
            has_extension: false,
            probe,
            marks: &[],
            read: None,
            verify: |_| Ok(()),
            #[cfg(feature = "files")]
            encode: None,
            #[cfg(feature = "files")]
            declare: None,
            metadata_limit: 0,
        }
    }
}
