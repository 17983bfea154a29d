//! Users' names and tags, and names that are made from content.

use ring::digest::Algorithm;

use crate::{
    error::{Result, bail},
    heap,
};

pub(crate) const MAX_BYTES: usize = 1024;
const MAX_TAGS: usize = 256;

/// Checks a name or a tag. `what` is the argument's name.
pub(crate) fn check(name: &str, what: &str) -> Result<()> {
    let len = name.len();
    if len > MAX_BYTES {
        bail!(Limit, "{what} has {len} bytes; the limit is {MAX_BYTES}");
    }
    if name.is_empty() || name.contains('\0') {
        bail!(
            Invalid,
            "{what} is {name:?}; it must not be empty or hold a NUL"
        );
    }
    Ok(())
}

/// Checked tags, sorted and each once.
pub(crate) fn tags(tags: impl IntoIterator<Item = impl AsRef<str>>) -> Result<Vec<String>> {
    let mut tags = heap::strings(tags)?;
    tags.sort_unstable();
    tags.dedup();
    let count = tags.len();
    if count > MAX_TAGS {
        bail!(Limit, "there are {count} tags; the limit is {MAX_TAGS}");
    }
    tags.iter().try_for_each(|tag| check(tag, "a tag"))?;
    Ok(tags)
}

/// A hash, in hexadecimal.
pub(crate) fn digest(algorithm: &'static Algorithm, bytes: &[u8]) -> String {
    ring::digest::digest(algorithm, bytes)
        .as_ref()
        .iter()
        .map(|byte| format!("{byte:02x}"))
        .collect()
}
