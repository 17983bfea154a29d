//! Saving. Everything that can be refused is refused before a byte is written, and the old file or
//! checkpoint stays whole until one rename replaces it.

mod entry;
mod output;
mod target;

use std::{collections::HashSet, path::Path};

pub use entry::Entry;
pub(super) use entry::Progress;
pub(super) use output::Output;
pub(super) use target::{Finished, Target};

use super::{
    Format,
    contents::check_count,
    json::Metadata,
    npy,
    npz::write::Archive,
    safetensors::{shards, write::Layout},
    t7,
};
use crate::{
    Error, ErrorKind, Tensor,
    error::{Result, bail, error},
};

/// How to save. Start from the default, and set fields.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct SaveOptions {
    /// The default is the one that the path's extension names.
    pub format: Option<Format>,
    /// The text of a JSON object. Where a format cannot hold a value, its JSON text is saved.
    pub metadata: Option<String>,
    /// Deflate the members of an .npz file.
    pub compress: bool,
    /// Wait until the file is on the disk, as is the default. Without it, a save is still atomic,
    /// but not across a power cut.
    pub sync: bool,
    /// Replace what is at the path, as is the default. Without it, that is [`ErrorKind::Exists`].
    pub overwrite: bool,
    /// Save safetensors as `<path>.index.json` and shards with at most this many bytes of data. A
    /// larger tensor gets a shard to itself. Opening the path then finds the index.
    pub shard_bytes: Option<u64>,
}

impl Default for SaveOptions {
    fn default() -> Self {
        Self {
            format: None,
            metadata: None,
            compress: false,
            sync: true,
            overwrite: true,
            shard_bytes: None,
        }
    }
}

impl SaveOptions {
    /// Refuses what a format cannot do, and parses the metadata.
    pub(super) fn check(&self, format: Format) -> Result<Metadata> {
        if self.compress && format != Format::Npz {
            bail!(Invalid, "only npz can be compressed, not {format}");
        }
        match self.shard_bytes {
            Some(0) => bail!(Invalid, "shard_bytes is 0; it must be at least 1"),
            Some(_) if format != Format::Safetensors => {
                bail!(Invalid, "only safetensors can be sharded, not {format}")
            }
            _ => {}
        }
        let mut metadata = Metadata::default();
        if let Some(text) = &self.metadata {
            let parsed = metadata.extend(text.as_bytes(), "metadata");
            parsed.map_err(|error| match error.kind() {
                ErrorKind::Format => Error::new(ErrorKind::Invalid, error.message()),
                _ => error,
            })?;
        }
        if !metadata.entries.is_empty() && format.metadata_limit() == 0 {
            bail!(Unsupported, "{format} cannot hold metadata");
        }
        Ok(metadata)
    }
}

/// A whole file that has passed every check.
enum Plan<'a> {
    Npy(Entry<'a>, Vec<u8>),
    Npz(Archive<'a>),
    Safetensors(Layout<'a>),
    T7(t7::Script<'a>),
}

impl<'a> Plan<'a> {
    fn new(
        format: Format,
        entries: Vec<Entry<'a>>,
        metadata: &Metadata,
        options: &SaveOptions,
    ) -> Result<Self> {
        Ok(match format {
            Format::Npy => {
                let [entry] = <[_; 1]>::try_from(entries).map_err(|all| {
                    error!(Invalid, "npy holds one tensor, not {}; use npz", all.len())
                })?;
                let header = npy::header(entry.dtype(), entry.shape())?;
                Self::Npy(entry, header)
            }
            Format::Npz => Self::Npz(Archive::plan(entries, metadata, options.compress)?),
            Format::Safetensors => Self::Safetensors(Layout::plan(entries, metadata)?),
            Format::T7 => Self::T7(t7::Script::flat(entries, metadata)?),
        })
    }

    fn write(self, output: &Output, progress: &mut Progress<'_>) -> Result<()> {
        match self {
            Self::Npy(entry, header) => {
                output.reserve(header.len() as u64 + entry.nbytes())?;
                output.put(&header)?;
                entry.write(progress, |bytes| output.put(bytes))
            }
            Self::Npz(archive) => archive.write(output, progress),
            Self::Safetensors(layout) => layout.write(output, progress),
            Self::T7(script) => script.write(output, progress),
        }
    }
}

/// Checks what every format asks of its members, and adds up their bytes.
fn check(entries: &[Entry<'_>]) -> Result<u64> {
    check_count(entries.len()).map_err(|error| error.context("the file to be saved"))?;
    let (mut names, mut total) = (HashSet::new(), 0u64);
    for entry in entries {
        let name = entry.name();
        if name.contains('\0') {
            bail!(Invalid, "the name {name:?} has a NUL in it");
        }
        if !names.insert(name) {
            bail!(Invalid, "two tensors are named {name:?}");
        }
        entry.check().map_err(|error| entry.blame(error))?;
        total += entry.nbytes();
        if total > 1 << 62 {
            bail!(Limit, "the tensors have more than 2^62 bytes");
        }
    }
    Ok(total)
}

/// Saves tensors of any strides, given as pairs of a name and a tensor or as [`Entry`] values.
///
/// A .npy file takes one tensor, and drops its name. If the save fails or is killed, what was at the
/// path stays whole, and tensors that view it stay valid either way.
pub fn save<'a>(
    path: impl AsRef<Path>,
    entries: impl IntoIterator<Item = impl Into<Entry<'a>>>,
    options: &SaveOptions,
) -> Result<()> {
    save_with_progress(path, entries, options, |_, _| Ok(()))
}

/// As [`save`], and calls `progress` after each piece with the bytes of elements written so far and
/// in all. An error from it stops the save, which then changes nothing.
pub fn save_with_progress<'a>(
    path: impl AsRef<Path>,
    entries: impl IntoIterator<Item = impl Into<Entry<'a>>>,
    options: &SaveOptions,
    mut progress: impl FnMut(u64, u64) -> Result<()>,
) -> Result<()> {
    let entries = entries.into_iter().map(Into::into).collect();
    save_entries(path.as_ref(), entries, options, &mut progress)
}

fn save_entries(
    path: &Path,
    entries: Vec<Entry<'_>>,
    options: &SaveOptions,
    report: &mut dyn FnMut(u64, u64) -> Result<()>,
) -> Result<()> {
    let Some(format) = options.format.or_else(|| Format::from_extension(path)) else {
        bail!(
            Invalid,
            "{path:?} does not end in .npy, .npz, .safetensors or .t7, and no format is given"
        );
    };
    let metadata = options.check(format)?;
    let mut progress = Progress::new(check(&entries)?, report);
    if format == Format::Safetensors {
        shards::check_absent(path, options)?;
    }
    if let Some(limit) = options.shard_bytes {
        return shards::save(path, entries, metadata, limit, options, &mut progress);
    }
    let plan = Plan::new(format, entries, &metadata, options)?;
    Target::new(path, options)?.save(|output| plan.write(output, &mut progress))?;
    if format == Format::Safetensors {
        shards::remove(path);
    }
    Ok(())
}

/// As [`save`], into a new uint8 tensor of one axis. The format must be given.
pub fn save_bytes<'a>(
    entries: impl IntoIterator<Item = impl Into<Entry<'a>>>,
    options: &SaveOptions,
) -> Result<Tensor> {
    let Some(format) = options.format else {
        bail!(Invalid, "no format is given; saving to bytes needs one");
    };
    if options.shard_bytes.is_some() {
        bail!(Invalid, "shards are files, and cannot be saved to bytes");
    }
    let entries: Vec<_> = entries.into_iter().map(Into::into).collect();
    let (metadata, total) = (options.check(format)?, check(&entries)?);
    let plan = Plan::new(format, entries, &metadata, options)?;
    Output::to_bytes(|output| plan.write(output, &mut Progress::new(total, &mut |_, _| Ok(()))))
}
