//! A file's metadata, which is the text of a JSON object: showing it, and carrying it to a copy.

use std::collections::BTreeMap;

use serde_json::value::RawValue;

use super::{input::Input, terminal::Terminal, text};

/// The characters of a value that are shown without `--json`.
const LONGEST_VALUE: usize = 200;

fn parse(json: &str) -> Option<BTreeMap<String, &RawValue>> {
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

/// What a copy of a file gets, if anything. A checkpoint's totals would not be true of a copy.
pub fn of_file(input: &Input) -> Option<String> {
    let Some(mut entries) = parse(input.metadata()) else {
        return Some(input.metadata().into());
    };
    if input.format() != "safetensors" {
        return (!entries.is_empty()).then(|| input.metadata().into());
    }
    entries.retain(|key, value| {
        // A safetensors file's own values are all strings.
        !matches!(&**key, "total_size" | "total_parameters") || value.get().starts_with('"')
    });
    (serde_json::to_string(&entries).ok()).filter(|_| !entries.is_empty())
}

/// What a copy of a store's object gets, if anything. An object's metadata is any bytes.
pub fn of_object(out: &mut Terminal, bytes: &[u8]) -> Option<String> {
    let Ok(text) = str::from_utf8(bytes) else {
        out.note("the object's metadata is not text, so it was left out");
        return None;
    };
    match parse(text) {
        Some(entries) => (!entries.is_empty()).then(|| text.into()),
        None => (!text.is_empty()).then(|| serde_json::json!({ "metadata": text }).to_string()),
    }
}
