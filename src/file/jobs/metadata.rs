//! A file's metadata, which is the text of a JSON object: showing it, and carrying it to a copy.

use std::collections::BTreeMap;

use serde_json::value::RawValue;

use super::text;
use crate::{
    Bundle, Result,
    file::{core::json, save::metadata_of},
};

/// The characters of a value that are shown on one line.
const LONGEST_VALUE: usize = 200;

pub fn parse(json: &str) -> Option<BTreeMap<String, &RawValue>> {
    serde_json::from_str(json).ok()
}

/// Each key, and its value as text: a string's own, and any other's JSON.
pub fn entries(json: &str) -> BTreeMap<String, String> {
    let Some(entries) = parse(json) else {
        return BTreeMap::from([(String::new(), json.into())]);
    };
    let text = |json: &str| serde_json::from_str(json).unwrap_or_else(|_| json.to_owned());
    BTreeMap::from_iter((entries.into_iter()).map(|(key, value)| (key, text(value.get()))))
}

/// A value on one line of a table.
pub fn cell(value: &str) -> String {
    let size = text::size(value.len() as u64);
    match value.char_indices().nth(LONGEST_VALUE) {
        Some((end, _)) => format!("{}... ({size})", text::quoted(&value[..end])),
        None => text::quoted(value),
    }
}

/// What a copy of a file gets, if anything.
pub fn of_file(bundle: &Bundle) -> Result<Option<String>> {
    let kept = metadata_of(bundle)?;
    (!kept.is_empty()).then(|| json::text(&kept)).transpose()
}
