//! `dlferry info`: what a file's headers say.

use std::path::PathBuf;

use clap::Args;

use super::{
    failure::Result,
    input::{Input, Patterns, Raw},
    json::Object,
    metadata, table,
    terminal::Terminal,
    text,
};
use crate::file::jobs::{
    finding::Side,
    skipped::{self, SkippedEntry},
};

/// List a file's tensors, with their dtypes, shapes and sizes, its metadata, and what else it holds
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
    patterns: Patterns,

    /// Print JSON
    #[arg(long)]
    json: bool,

    /// Read all of an .npz or PyTorch file, and fail if a checksum is wrong
    #[arg(long)]
    verify: bool,

    #[command(flatten)]
    raw: Raw,
}

impl Info {
    pub fn run(self, out: &mut Terminal) -> Result {
        let input = self.raw.open(&self.file, self.verify)?;
        let filter = self.patterns.filter();
        let skipped = skipped::entries(
            Side {
                bundle: &input,
                position: 0,
            },
            &filter,
        );
        let names = filter.select(&input, None)?;
        let members = names.iter().flat_map(|name| input.member(name));
        let elements: u128 = members.map(|member| u128::from(member.elements())).sum();
        let (format, bytes) = (input.format.name(), input.bytes(&names));
        if self.json {
            return Object::default()
                .field("path", self.file.to_string_lossy())
                .field("format", format)
                .field("tree", input.is_tree())
                .field("elements", elements)
                .field("bytes", bytes)
                .records("tensors", names.iter().map(|name| record(&input, name)))
                .records("skipped", skipped.iter().map(skipped_record))
                .raw("metadata", input.metadata())
                .print(out);
        }
        let mut count = text::counted(input.len() as u64, "tensor");
        if names.len() < input.len() {
            count = format!("{} of {count}", text::grouped(names.len() as u64));
        }
        let (elements, size) = (text::counted(elements, "element"), text::size(bytes));
        let path = text::path(&self.file);
        let tree = if input.is_tree() { "a tree, " } else { "" };
        writeln!(out, "{path}: {format}, {tree}{count}, {elements}, {size}")?;
        let rows: Vec<_> = names.iter().map(|name| row(&input, name)).collect();
        table::print_apart(out, "name | dtype | shape | >size", &rows)?;
        let rows: Vec<_> = skipped.iter().map(skipped_row).collect();
        table::print_apart(out, "skipped | >size | cause", &rows)?;
        let rows: Vec<_> = (metadata::entries(input.metadata()).iter())
            .map(|(key, value)| [text::quoted(key), metadata::cell(value)])
            .collect();
        table::print_apart(out, "metadata | ", &rows)
    }
}

fn row(input: &Input, name: &str) -> Vec<String> {
    match input.member(name) {
        Ok(member) => {
            let (shape, size) = (
                format!("{:?}", member.info.shape),
                text::size(member.bytes()),
            );
            let dtype = match input.encoding(name) {
                Ok(Some(encoding)) => format!("{} from {encoding}", member.info.dtype),
                _ => member.info.dtype.to_string(),
            };
            vec![text::name(name), dtype, shape, size]
        }
        Err(error) => {
            let reason = text::escaped(input.reason(name, &error));
            vec![text::name(name), format!("unreadable: {reason}")]
        }
    }
}

fn record(input: &Input, name: &str) -> Object {
    let mut record = Object::default().field("name", name);
    if let Ok(Some(encoding)) = input.encoding(name) {
        record = record.field("encoding", encoding);
    }
    match input.member(name) {
        Ok(member) => record
            .field("dtype", member.info.dtype.to_string())
            .field("shape", &member.info.shape)
            .field("bytes", member.bytes()),
        Err(error) => record.field("error", input.reason(name, &error)),
    }
}

fn skipped_row(entry: &SkippedEntry<'_>) -> [String; 3] {
    let size = entry.size().map_or_else(|_| "?".into(), text::size);
    [text::quoted(entry.name), size, text::escaped(entry.cause)]
}

fn skipped_record(entry: &SkippedEntry<'_>) -> Object {
    Object::default()
        .field("name", entry.name)
        .field("cause", entry.cause)
        .field("bytes", entry.size().ok())
}
