//! Saving. Everything that can be refused is refused before a byte is written, and the old file or
//! checkpoint stays whole until one rename replaces it.

mod draft;
mod entry;
mod in_place;
mod leftovers;
mod options;
mod shards;
mod steps;
mod target;

use std::{io::Write, path::Path};

pub use draft::{Draft, create};
pub use entry::Entry;
pub use options::SaveOptions;
pub(crate) use options::metadata_of;
pub(super) use steps::format_for;
use steps::{check, check_forms, check_tree, gather, remove_other_form};
pub(super) use target::Target;

use super::encode::{Encoder, Output, Progress, Sink};
use crate::{
    Tensor,
    error::{Result, bail},
};

/// Saves tensors of any strides, given as pairs of a name and a tensor or as [`Entry`] values.
///
/// A .npy file takes one tensor, and drops its name. If the save fails or is killed, what was at the
/// path stays whole, and tensors that view it stay valid either way. The exception is a file that is
/// itself mounted, which can only be overwritten in place.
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
    let path = path.as_ref();
    let tensors = gather(entries, options)?;
    let format = format_for(path, options)?;
    let metadata = options.check(format)?;
    check_tree(&tensors, format)?;
    let progress = &mut Progress {
        done: 0,
        total: check(&tensors)?,
        report: Some(&mut progress),
    };
    check_forms(path, format, options)?;
    if let Some(limit) = options.shard_bytes {
        return shards::save(path, tensors, metadata, limit, options, progress);
    }
    let encoder = format.encode()?(tensors, &metadata, options.compress)?;
    Target::new(path, options)?.save(encoder, progress)?;
    remove_other_form(path, format);
    Ok(())
}

/// Checks a file that is to have no path, and gives what writes it, with the bytes of its elements.
fn pathless<'a>(
    entries: impl IntoIterator<Item = impl Into<Entry<'a>>>,
    options: &SaveOptions,
    place: &str,
) -> Result<(Encoder<'a>, u64)> {
    let Some(format) = options.format else {
        bail!(Invalid, "no format is given; saving to {place} needs one");
    };
    if options.shard_bytes.is_some() {
        bail!(Invalid, "shards are files, and cannot be saved to {place}");
    }
    let tensors = gather(entries, options)?;
    let metadata = options.check(format)?;
    check_tree(&tensors, format)?;
    let total = check(&tensors)?;
    Ok((
        format.encode()?(tensors, &metadata, options.compress)?,
        total,
    ))
}

/// As [`save`], into a new uint8 tensor of one axis. The format must be given.
pub fn save_bytes<'a>(
    entries: impl IntoIterator<Item = impl Into<Entry<'a>>>,
    options: &SaveOptions,
) -> Result<Tensor> {
    let (encoder, _) = pathless(entries, options, "bytes")?;
    Output::to_bytes(|output| encoder(output, &mut Progress::default()))
}

/// As [`save`], into a stream, which need not seek and is not flushed. The format must be given.
///
/// Row-major elements go to the stream from where they lie, and must not change meanwhile. What is
/// refused is refused before the first write. After a later failure the stream has part of a file.
pub fn save_stream<'a>(
    mut stream: impl Write,
    entries: impl IntoIterator<Item = impl Into<Entry<'a>>>,
    options: &SaveOptions,
) -> Result<()> {
    let (encoder, _) = pathless(entries, options, "a stream")?;
    let fill = |output: &mut Output| encoder(output, &mut Progress::default());
    Output::fill(Sink::Stream(&mut stream), fill).map(drop)
}

/// As [`save_with_progress`], into a temporary file that a pipe can be fed from. A format may go
/// back over what it wrote, and a pipe must get nothing of a save that fails.
#[cfg(feature = "cli")]
pub(crate) fn save_nameless(
    entries: Vec<Entry<'_>>,
    options: &SaveOptions,
    mut progress: impl FnMut(u64, u64) -> Result<()>,
) -> Result<crate::sys::atomic_file::AtomicFile> {
    let (encoder, total) = pathless(entries, options, "a pipe")?;
    let progress = &mut Progress {
        done: 0,
        total,
        report: Some(&mut progress),
    };
    let (new, folder) = target::temporary()?;
    Output::fill(Sink::File(&new, &folder), |output| {
        encoder(output, progress)
    })?;
    Ok(new)
}

/// Puts bytes at a path in the way that a tensor file is put there.
#[cfg(all(feature = "cli", feature = "remote"))]
pub(crate) fn save_as_is(path: &Path, bytes: &[u8], options: &SaveOptions) -> Result<()> {
    let encoder = Box::new(|output: &mut Output, _: &mut Progress<'_>| output.put(bytes));
    Target::new(path, options)?.save(encoder, &mut Progress::default())
}
