//! Safetensors: a length, a JSON header, and the members' bytes with no gap between them.

#[cfg(feature = "files")]
mod read;
mod signature;
#[cfg(feature = "files")]
mod write;

use super::spec::Spec;
#[cfg(feature = "files")]
pub(crate) use {read::check_keys, signature::MAX_JSON};

pub(super) const SPEC: Spec = Spec {
    #[cfg(feature = "files")]
    read: Some(read::read),
    #[cfg(feature = "files")]
    encode: Some(write::encode),
    metadata_limit: signature::MAX_JSON,
    ..Spec::new("safetensors", signature::probe)
};
