//! JSON objects, read one key at a time and in order, with each value left as its text.

use std::{borrow::Cow, fmt};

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

struct Pairs<'f, F> {
    each: F,
    failure: &'f mut Option<Error>,
}

impl<'a, F: FnMut(String, &'a str) -> Result<()>> Visitor<'a> for Pairs<'_, F> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<M: MapAccess<'a>>(mut self, mut map: M) -> Result<(), M::Error> {
        while let Some((key, value)) = map.next_entry::<String, &RawValue>()? {
            if let Err(error) = (self.each)(key, value.get()) {
                *self.failure = Some(error);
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
    let mut failure = None;
    let visitor = Pairs {
        each,
        failure: &mut failure,
    };
    let mut parser = serde_json::Deserializer::from_slice(text);
    let outcome = parser.deserialize_map(visitor).and_then(|()| parser.end());
    outcome.map_err(|cause| {
        failure.unwrap_or_else(|| match cause.is_eof() {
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
#[derive(Default)]
pub(crate) struct Metadata {
    pub entries: IndexMap<String, String>,
}

impl Metadata {
    /// Adds the keys of an object.
    pub fn extend(&mut self, text: &[u8], what: &str) -> Result<()> {
        pairs(text, what, |key, value| {
            if self.entries.len() == MAX_KEYS {
                bail!(Limit, "{what} has more than {MAX_KEYS} keys, the limit");
            }
            if depth(value) > MAX_DEPTH {
                bail!(
                    Limit,
                    "{what} has nesting deeper than {MAX_DEPTH}, the limit"
                );
            }
            self.entries.insert(key, value.into());
            Ok(())
        })
    }

    fn write<'a>(&'a self, value: impl Fn(&'a str) -> Cow<'a, str>) -> String {
        let mut text = String::from("{");
        for (position, (key, raw)) in self.entries.iter().enumerate() {
            let comma = if position == 0 { "" } else { "," };
            text.extend([comma, &quote(key), ":", &value(raw)]);
        }
        text + "}"
    }

    pub fn text(&self) -> String {
        self.write(Cow::Borrowed)
    }

    /// The object, with each value that is not a string turned into a string of its JSON text.
    pub fn text_of_strings(&self) -> String {
        self.write(|raw| string(raw).map_or_else(|| quote(raw).into(), |_| raw.into()))
    }
}
