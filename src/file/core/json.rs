//! JSON objects, read one key at a time and in order, with each value left as its text.

use std::fmt;

use indexmap::IndexMap;
use serde::de::{self, Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use crate::error::{Error, Result, bail, error};

/// The most keys in metadata.
const MAX_KEYS: usize = 4_000_000;

/// The most arrays and objects inside one another in metadata. Its readers' parsers recurse.
const MAX_DEPTH: usize = 100;

/// How deeply a valid value is nested.
fn depth(value: &str) -> usize {
    let (mut depth, mut deepest, mut quoted) = (0, 0, false);
    let mut bytes = value.bytes();
    while let Some(byte) = bytes.next() {
        match (byte, quoted) {
            (b'"', _) => quoted = !quoted,
            (b'\\', true) => _ = bytes.next(),
            (b'[' | b'{', false) => depth += 1,
            (b']' | b'}', false) => depth -= 1,
            _ => {}
        }
        deepest = deepest.max(depth);
    }
    deepest
}

/// Calls a function with each pair, and keeps the error that stopped it.
struct Pairs<F>(F, Option<Error>);

impl<'a, F: FnMut(String, &'a str) -> Result<()>> Visitor<'a> for &mut Pairs<F> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<M: MapAccess<'a>>(self, mut map: M) -> Result<(), M::Error> {
        while let Some((key, value)) = map.next_entry::<String, &RawValue>()? {
            if let Err(error) = (self.0)(key, value.get()) {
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

/// The string that a value's text stands for, if it is one.
pub(crate) fn string(value: &str) -> Option<String> {
    value
        .starts_with('"')
        .then(|| serde_json::from_str(value).ok())?
}

pub(crate) fn quote(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

/// A JSON object, in order, whose values are kept as their text.
pub(crate) type Metadata = IndexMap<String, String>;

/// Adds the keys of an object.
pub(crate) fn extend(metadata: &mut Metadata, text: &[u8], what: &str) -> Result<()> {
    pairs(text, what, |key, value| {
        if metadata.len() == MAX_KEYS {
            bail!(Limit, "{what} has more than {MAX_KEYS} keys, the limit");
        }
        if depth(value) > MAX_DEPTH {
            bail!(
                Limit,
                "{what} has nesting deeper than {MAX_DEPTH}, the limit"
            );
        }
        metadata.insert(key, value.into());
        Ok(())
    })
}

pub(crate) fn text(metadata: &Metadata) -> String {
    let mut text = String::from("{");
    for (position, (key, value)) in metadata.iter().enumerate() {
        let comma = if position == 0 { "" } else { "," };
        text.extend([comma, &quote(key), ":", value]);
    }
    text + "}"
}
