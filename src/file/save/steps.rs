//! What every way to make a file does before it writes, and afterwards.

use std::{collections::HashSet, path::Path};

use super::{
    entry::Entry,
    leftovers,
    options::SaveOptions,
    shards,
    target::{check_absent, check_removable},
};
use crate::{
    error::{Result, bail, error},
    file::{
        cast::Cast,
        core::check_count,
        encode::Outgoing,
        formats::{Format, one_of},
        names::index_path,
    },
    heap::{self, Grow},
    tensor::bundle::SKELETON,
};

/// The tensors, in the dtypes that they are saved in.
pub(super) fn gather<'a>(
    entries: impl IntoIterator<Item = impl Into<Entry<'a>>>,
    options: &SaveOptions,
) -> Result<Vec<Outgoing<'a>>> {
    let mut tensors = heap::try_collect(entries.into_iter().map(|entry| {
        // The conversion may have copied the name.
        let tensor = entry.into().0;
        heap::need(tensor.name.len()).map(|()| tensor)
    }))?;
    let dtypes = tensors
        .iter()
        .filter(|tensor| tensor.name != SKELETON)
        .map(|tensor| tensor.dtype);
    let cast = Cast::new(options.dtype, options.cast_all, dtypes);
    for tensor in tensors.iter_mut().filter(|tensor| tensor.name != SKELETON) {
        tensor.dtype = cast.of(tensor.dtype);
    }
    Ok(tensors)
}

/// A .npy file would take a tree's skeleton for its one tensor.
pub(super) fn check_tree(tensors: &[Outgoing<'_>], format: Format) -> Result<()> {
    if format.holds_one() && tensors.iter().any(|tensor| tensor.name == SKELETON) {
        bail!(
            Unsupported,
            "{format} holds one tensor, and cannot hold a tree"
        );
    }
    Ok(())
}

/// Checks what every format asks of its members, and adds up their bytes.
pub(super) fn check(tensors: &[Outgoing<'_>]) -> Result<u64> {
    check_count(tensors.len()).map_err(|error| error.context("the file to be saved"))?;
    let (mut names, mut total) = (HashSet::new(), 0u64);
    for tensor in tensors {
        let name = &tensor.name;
        if name.contains('\0') {
            bail!(Invalid, "the name {name:?} has a NUL in it");
        }
        if !names.grow(1)?.insert(name) {
            bail!(Invalid, "two tensors are named {name:?}");
        }
        tensor.check().map_err(|error| tensor.blame(error))?;
        total += tensor.nbytes();
        if total > 1 << 62 {
            bail!(Limit, "the tensors have more than 2^62 bytes");
        }
    }
    Ok(total)
}

/// The format that is given, or else the one that a path's extension names.
pub(crate) fn format_for(path: &Path, options: &SaveOptions) -> Result<Format> {
    options
        .format
        .or_else(|| Format::from_extension(path))
        .ok_or_else(|| {
            let endings = one_of(|format| {
                Format::from_extension(format!("x.{format}")).map(|_| format!(".{format}"))
            });
            error!(
                Invalid,
                "{path:?} does not end in {endings}, and no format is given"
            )
        })
}

/// A checkpoint is one file or shards under an index, and either form would hide the other.
pub(super) fn check_forms(path: &Path, format: Format, options: &SaveOptions) -> Result<()> {
    if format == Format::Safetensors {
        check_absent(path, options)?;
        check_absent(&index_path(path), options)?;
        if options.shard_bytes.is_none() {
            check_removable(&index_path(path))?;
        }
    }
    Ok(())
}

/// Removes the shards that a single file has just replaced.
pub(super) fn remove_other_form(path: &Path, format: Format) {
    if format == Format::Safetensors && index_path(path).exists() {
        shards::remove(path);
        leftovers::remove(path, true);
    }
}
