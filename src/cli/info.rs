//! `dlferry info`: what a file's headers say.

use std::{collections::BTreeMap, path::PathBuf};

use clap::Args;
use serde_json::value::RawValue;

use super::{
    failure::Result,
    input::{Filter, Input, Raw},
    json::Object,
    table::Table,
    terminal::Terminal,
    text,
};

/// The characters of a metadata value that are shown without `--json`.
const LONGEST_VALUE: usize = 200;

/// List a file's tensors, with their dtypes, shapes and sizes, and its metadata
///
/// Only headers are read, so a file of any size opens at once.
#[derive(Args)]
#[command(after_help = "\
Examples:
  dlferry info model.safetensors
  dlferry info checkpoint/ --only '*.bias' --json
  dlferry info frames.bin --dtype uint8 --shape -1,480,640,3")]
pub struct Info {
    /// A tensor file, or a sharded checkpoint's index or folder
    file: PathBuf,

    #[command(flatten)]
    filter: Filter,

    /// Print JSON
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    raw: Raw,
}

impl Info {
    pub fn run(self, out: &mut Terminal) -> Result {
        let input = self.raw.open(&self.file)?;
        let names = self.filter.select(&input)?;
        let headers = names.iter().flat_map(|name| input.header(name));
        let elements: u128 = headers.map(|header| u128::from(header.elements())).sum();
        if self.json {
            return Object::default()
                .field("path", self.file.to_string_lossy())
                .field("format", input.format())
                .field("elements", elements)
                .field("bytes", input.bytes(&names))
                .records("tensors", names.iter().map(|name| record(&input, name)))
                .raw("metadata", input.metadata())
                .print(out);
        }
        let mut count = text::counted(input.names().len() as u64, "tensor");
        if names.len() < input.names().len() {
            count = format!("{} of {count}", text::grouped(names.len() as u64));
        }
        writeln!(
            out,
            "{}: {}, {count}, {}, {}",
            text::path(&self.file),
            input.format(),
            text::counted(elements, "element"),
            text::size(input.bytes(&names)),
        )?;
        let mut table = Table::new(&["name", "dtype", "shape", ">size"]);
        for name in &names {
            match input.header(name) {
                Ok(header) => table.row([
                    text::name(name),
                    header.dtype.to_string(),
                    text::list(header.shape),
                    text::size(header.bytes()),
                ]),
                Err(error) => {
                    let reason = text::escaped(input.reason(name, &error));
                    table.row([text::name(name), format!("unreadable: {reason}")]);
                }
            }
        }
        if !names.is_empty() {
            writeln!(out)?;
        }
        table.print(out)?;
        print_metadata(out, input.metadata())
    }
}

fn record(input: &Input, name: &str) -> Object {
    let record = Object::default().field("name", name);
    match input.header(name) {
        Ok(header) => record
            .field("dtype", header.dtype.to_string())
            .field("shape", header.shape)
            .field("bytes", header.bytes()),
        Err(error) => record.field("error", input.reason(name, &error)),
    }
}

/// Each key of a JSON object, and its value as text: a string's own, and any other's JSON.
pub fn metadata_entries(json: &str) -> BTreeMap<String, String> {
    let Ok(entries) = serde_json::from_str::<BTreeMap<String, &RawValue>>(json) else {
        return BTreeMap::from([(String::new(), json.into())]);
    };
    let text = |json: &str| serde_json::from_str(json).unwrap_or_else(|_| json.to_owned());
    let entries = entries.into_iter();
    entries
        .map(|(key, value)| (key, text(value.get())))
        .collect()
}

/// A metadata value on one line of a table.
pub fn metadata_cell(value: &str) -> String {
    match value.char_indices().nth(LONGEST_VALUE) {
        Some((end, _)) => format!(
            "{}... ({})",
            text::quoted(&value[..end]),
            text::size(value.len() as u64)
        ),
        None => text::quoted(value),
    }
}

fn print_metadata(out: &mut Terminal, json: &str) -> Result {
    let entries = metadata_entries(json);
    if !entries.is_empty() {
        writeln!(out)?;
    }
    let mut table = Table::new(&["metadata", ""]);
    for (key, value) in entries {
        table.row([text::quoted(&key), metadata_cell(&value)]);
    }
    table.print(out)
}
