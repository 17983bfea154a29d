//! The file that a command writes. It appears whole or not at all, and replaces none unasked.

use std::path::Path;

use clap::Args;

use super::{
    failure::{Failure, Result},
    info, parse,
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
            Failure::new(format!(
                "the name {path:?} does not say which format to write"
            ))
            .hint("end it in .npy, .npz, .safetensors or .t7, or give --format")
        })
    }

    /// `metadata` is the text of a JSON object.
    pub fn save(
        &self,
        out: &mut Terminal,
        path: &Path,
        entries: Vec<Entry<'_>>,
        metadata: &str,
    ) -> Result {
        let (format, count) = (self.format(path)?, entries.len() as u64);
        let has_metadata = !info::metadata_entries(metadata).is_empty();
        let mut options = SaveOptions::default();
        options.format = Some(format);
        let limit = format.metadata_limit();
        options.metadata = (has_metadata && metadata.len() <= limit).then(|| metadata.into());
        options.compress = self.compress;
        options.overwrite = self.force;
        options.shard_bytes = self.shard_size;
        let (mut progress, mut bytes) = (Progress::new("writing", 0), 0);
        file::save_with_progress(path, entries, &options, |done, total| {
            progress.set(done, total);
            bytes = done;
            Ok(())
        })
        .map_err(Failure::of_writing)?;
        drop(progress);
        if has_metadata && options.metadata.is_none() {
            let past = match limit {
                0 => String::new(),
                _ => format!(" of more than {} bytes", text::grouped(limit as u64)),
            };
            out.note(&format!(
                "{format} cannot hold metadata{past}, so that was left out"
            ));
        }
        let written = match self.shard_size {
            Some(_) => path.with_added_extension("index.json"),
            None => path.into(),
        };
        let (tensors, size) = (text::counted(count, "tensor"), text::size(bytes));
        writeln!(out, "wrote {}: {tensors}, {size}", text::path(&written))
    }
}
