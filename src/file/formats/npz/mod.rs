//! NumPy's .npz: a zip archive of .npy files.

#[cfg(feature = "files")]
mod arrays;

use super::spec::{Likeness, Spec};

pub(super) const SPEC: Spec = Spec {
    has_extension: true,
    marks: &[b"PK\x03\x04", b"PK\x05\x06"],
    #[cfg(feature = "files")]
    read: Some(arrays::read),
    #[cfg(feature = "files")]
    encode: Some(arrays::encode),
    #[cfg(feature = "files")]
    verify: |source| crate::file::zip::verify(source, |file| file),
    metadata_limit: u16::MAX as usize,
    // Any archive may hold arrays, so a format that is certain of its own archives wins over this.
    ..Spec::new(".npz", |head, _| match head {
        [b'P', b'K', 3, 4, ..] | [b'P', b'K', 5 | 6, 6, ..] => Likeness::Likely,
        _ => Likeness::None,
    })
};
