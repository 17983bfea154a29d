//! JSON objects, read one key at a time and in order, with each value left as its text.

use std::fmt;

use indexmap::IndexMap;
use serde::de::{self, Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

pub(crate) use crate::tensor::Quoted;
use crate::{
    error::{Error, Result, bail, error},
    heap::{self, Grow},
};

/// The most keys in metadata.
pub(crate) const MAX_KEYS: usize = 4_000_000;

/// The most arrays and objects inside one another in metadata. Its readers' parsers recurse.
pub(crate) const MAX_DEPTH: usize = 100;

/// The parser takes an unchecked byte for each level, so it is given nothing deeper than this.
const MAX_PARSED_DEPTH: usize = 1 << 19;

/// How deeply a value is nested, and how many of its levels it leaves open.
fn depth(value: &[u8]) -> (usize, usize) {
    let (mut depth, mut deepest, mut quoted) = (0usize, 0, false);
    let mut bytes = value.iter();
    while let Some(byte) = bytes.next() {
        match (byte, quoted) {
            (b'"', _) => quoted = !quoted,
            (b'\\', true) => _ = bytes.next(),
            (b'[' | b'{', false) => depth += 1,
            (b']' | b'}', false) => depth = depth.saturating_sub(1),
            _ => {}
        }
        deepest = deepest.max(depth);
    }
    (deepest, depth)
}

fn too_deep(what: &str) -> Error {
    error!(
        Limit,
        "{what} has nesting deeper than {MAX_DEPTH}, the limit"
    )
}

/// Calls a function with each pair, and keeps the error that stopped it.
struct Pairs<F>(F, Option<Error>);

impl<'a, F: FnMut(String, &'a str) -> Result<()>> Visitor<'a> for &mut Pairs<F> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<M: MapAccess<'a>>(self, mut map: M) -> Result<(), M::Error> {
        while let Some((key, value)) = map.next_entry::<&RawValue, &RawValue>()? {
            let outcome = match string(key.get()) {
                Ok(Some(key)) => (self.0)(key, value.get()),
                Ok(None) => return Err(de::Error::custom("a key has half of a surrogate pair")),
                Err(error) => Err(error),
            };
            if let Err(error) = outcome {
                self.1 = Some(error);
                return Err(de::Error::custom(""));
            }
        }
        Ok(())
    }
}

/// Calls `each` with every key and value of an object. `what` names the text in an error.
pub(crate) fn pairs<'a>(
    text: &'a [u8],
    what: &str,
    each: impl FnMut(String, &'a str) -> Result<()>,
) -> Result<()> {
    if text.len() > MAX_PARSED_DEPTH
        && let (deepest, open) = depth(text)
        && deepest > MAX_PARSED_DEPTH
    {
        return Err(match open {
            0 => too_deep(what),
            _ => error!(Format, "{what} is truncated: {open} brackets are left open"),
        });
    }
    // The parser's own error would hold a copy of it.
    if text.trim_ascii_start().starts_with(b"\"") {
        bail!(Format, "{what} is not a JSON object: it is a string");
    }
    let mut pairs = Pairs(each, None);
    let mut parser = serde_json::Deserializer::from_slice(text);
    let outcome = parser.deserialize_map(&mut pairs);
    outcome.and_then(|()| parser.end()).map_err(|cause| {
        pairs.1.unwrap_or_else(|| match cause.is_eof() {
            true => error!(Format, "{what} is truncated: {cause}"),
            false => error!(Format, "{what} is not a JSON object: {cause:.200}"),
        })
    })
}

/// The string that a valid value's text stands for, if it is one.
pub(crate) fn string(value: &str) -> Result<Option<String>> {
    match value
        .strip_prefix('"')
        .and_then(|rest| rest.strip_suffix('"'))
    {
        None => Ok(None),
        Some(plain) if !plain.contains('\\') => heap::string(plain).map(Some),
        // The parser unescapes into a buffer that doubles, and then copies that.
        Some(_) => heap::need(3 * value.len()).map(|()| serde_json::from_str(value).ok()),
    }
}

/// Adds a line with a key and the text of its value.
pub(crate) fn print_pair(lines: &mut String, key: &str, value: &str) -> Result<()> {
    heap::print(lines, format_args!("{}:{value}\n", Quoted(key)))
}

/// A JSON object, in order, whose values are kept as their text.
pub(crate) type Metadata = IndexMap<String, String>;

/// Adds the keys of an object.
pub(crate) fn extend(metadata: &mut Metadata, text: &[u8], what: &str) -> Result<()> {
    replace(metadata, text, what, |_, _, _| Ok(()))
}

/// As [`extend`], and gives `lost` each key whose value is replaced, with the old and the new.
pub(crate) fn replace(
    metadata: &mut Metadata,
    text: &[u8],
    what: &str,
    mut lost: impl FnMut(&str, &str, &str) -> Result<()>,
) -> Result<()> {
    pairs(text, what, |key, value| {
        if metadata.len() == MAX_KEYS {
            bail!(Limit, "{what} has more than {MAX_KEYS} keys, the limit");
        }
        if depth(value.as_bytes()).0 > MAX_DEPTH {
            return Err(too_deep(what));
        }
        if let Some(old) = metadata.get(&key).filter(|&old| old != value) {
            lost(&key, old, value)?;
        }
        metadata.grow(1)?.insert(key, heap::string(value)?);
        Ok(())
    })
}

pub(crate) fn text(metadata: &Metadata) -> Result<String> {
    let mut text = String::from("{");
    for (position, (key, value)) in metadata.iter().enumerate() {
        let comma = if position == 0 { "" } else { "," };
        heap::print(&mut text, format_args!("{comma}{}:{value}", Quoted(key)))?;
    }
    heap::print(&mut text, "}").map(|()| text)
}
