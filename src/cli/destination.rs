//! The file that a command writes. It appears whole or not at all, and replaces none unasked.

use std::path::Path;

use clap::Args;

use super::{
    failure::{Failure, Result},
    parse,
    progress::Progress,
    terminal::Terminal,
    text,
};
use crate::file::{self, Entry, Format, SaveOptions};

#[derive(Args)]
#[command(next_help_heading = "Output")]
pub struct Destination {
    /// Replace the output file if it exists
    #[arg(short, long)]
    pub force: bool,

    /// npy, npz, safetensors or t7 [default: by the output's extension]
    #[arg(long)]
    format: Option<Format>,

    /// Deflate the members of an .npz file
    #[arg(long)]
    compress: bool,

    /// Split safetensors into shards of at most this size, such as 5GB, with an index
    #[arg(long, value_name = "SIZE", value_parser = parse::size)]
    shard_size: Option<u64>,
}

impl Destination {
    pub fn format(&self, path: &Path) -> Result<Format> {
        (self.format.or_else(|| Format::from_extension(path))).ok_or_else(|| {
            let cause = format!("the name {path:?} does not say which format to write");
            Failure::new(cause).hint("end it in .npy, .npz, .safetensors or .t7, or give --format")
        })
    }

    /// `metadata` is the text of a JSON object.
    pub fn save(
        &self,
        out: &mut Terminal,
        path: &Path,
        entries: Vec<Entry<'_>>,
        metadata: Option<String>,
    ) -> Result {
        let (format, count) = (self.format(path)?, entries.len() as u64);
        let limit = format.metadata_limit();
        let left_out = metadata.as_ref().is_some_and(|json| json.len() > limit);
        let options = SaveOptions {
            format: Some(format),
            metadata: metadata.filter(|_| !left_out),
            compress: self.compress,
            overwrite: self.force,
            shard_bytes: self.shard_size,
            ..SaveOptions::default()
        };
        let (mut progress, mut bytes) = (Progress::new("writing", 0), 0);
        file::save_with_progress(path, entries, &options, |done, total| {
            progress.set(done, total);
            bytes = done;
            Ok(())
        })
        .map_err(Failure::of_writing)?;
        drop(progress);
        if left_out {
            let past = match limit {
                0 => String::new(),
                _ => format!(" of more than {} bytes", text::grouped(limit as u64)),
            };
            let note = format!("{format} cannot hold metadata{past}, so that was left out");
            out.note(&note);
        }
        let written = match self.shard_size {
            Some(_) => path.with_added_extension("index.json"),
            None => path.into(),
        };
        let (tensors, size) = (text::counted(count, "tensor"), text::size(bytes));
        writeln!(out, "wrote {}: {tensors}, {size}", text::path(&written))
    }
}
