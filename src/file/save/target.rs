//! The path that a save replaces: write beside it, sync, and rename.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use super::{in_place, leftovers, options::SaveOptions};
use crate::{
    Error,
    error::{Result, bail},
    file::{
        core::check_regular,
        encode::{Encoder, Output, Progress, Sink, write_failed},
    },
    sys::{
        atomic_file::AtomicFile,
        file::{self, Status},
        temporary::folder_of,
    },
};

pub(crate) struct Target {
    pub(super) path: PathBuf,
    /// The path that temporary files are named after. For an index, that is its checkpoint's.
    pub(super) saved_as: PathBuf,
    /// Whether the file that is there is mounted, so that nothing can be renamed over it.
    pub(super) mounted: bool,
    /// The file that is there, whose permissions the new one gets.
    pub(super) old: Option<Status>,
    pub(super) sync: bool,
    overwrite: bool,
}

/// Gives a complete file its name.
pub(super) fn publish(new: &mut AtomicFile, path: &Path, replace: bool) -> Result<()> {
    (new.publish(path, replace)).map_err(|cause| write_failed(path, &cause))
}

/// Refuses a path that is taken, unless it may be overwritten.
pub(super) fn check_absent(path: &Path, options: &SaveOptions) -> Result<()> {
    if !options.overwrite && path.symlink_metadata().is_ok() {
        bail!(Exists, "{path:?} already exists");
    }
    Ok(())
}

/// Refuses a save whose other form, sharded or not, would stay beside it.
pub(super) fn check_removable(other: &Path) -> Result<()> {
    file::check_removable(other)
        .map_err(|cause| Error::io(format_args!("cannot remove {other:?}"), &cause))
}

impl Target {
    /// The file that writing to `path` would change: a symbolic link is followed, and stays.
    pub fn new(path: &Path, options: &SaveOptions) -> Result<Self> {
        let mut target = Self::unresolved(path, options)?;
        // The system has just followed these links, so they end unless they are being changed.
        for _ in 0..40 {
            match fs::read_link(&target.path) {
                Ok(next) => target = Self::unresolved(&target.folder().join(next), options)?,
                Err(_) => break,
            }
        }
        Ok(target)
    }

    /// The name itself, even if it is a symbolic link.
    pub fn unresolved(path: &Path, options: &SaveOptions) -> Result<Self> {
        check_absent(path, options)?;
        let old = match file::status_at(path) {
            Ok(old) => {
                check_regular(path, &old, "replaced")?;
                file::check_writable(path).map(|()| Some(old))
            }
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(None),
            Err(cause) => Err(cause),
        };
        let old = old.map_err(|cause| write_failed(path, &cause))?;
        Ok(Self {
            path: path.into(),
            saved_as: path.into(),
            mounted: old.is_some() && file::is_mounted(path),
            old,
            sync: options.sync,
            overwrite: options.overwrite,
        })
    }

    fn folder(&self) -> &Path {
        folder_of(&self.path)
    }

    fn begin(&self) -> Result<AtomicFile> {
        AtomicFile::new(&self.saved_as, self.old.as_ref())
            .map_err(|cause| write_failed(&self.path, &cause))
    }

    fn settle(&self, new: &AtomicFile) -> Result<()> {
        let synced = if self.sync {
            file::sync(new.file())
        } else {
            Ok(())
        };
        synced.map_err(|cause| write_failed(&self.path, &cause))
    }

    /// Writes a file in the target's folder. It has no name yet.
    pub fn write(&self, fill: impl FnOnce(&mut Output) -> Result<()>) -> Result<AtomicFile> {
        let new = self.begin()?;
        Output::fill(Sink::File(&new, &self.path), fill)?;
        self.settle(&new).map(|()| new)
    }

    pub fn sync_folder(&self) -> Result<()> {
        match self.sync {
            true => file::sync_folder(self.folder()).map_err(|cause| {
                Error::io(format_args!("cannot sync {:?}", self.folder()), &cause)
            }),
            false => Ok(()),
        }
    }

    /// Removes another file in the target's folder, if it is there.
    pub fn remove_sibling(&self, path: &Path) -> Result<()> {
        match file::remove(path) {
            Ok(()) => self.sync_folder(),
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(()),
            Err(cause) => Err(Error::io(format_args!("cannot remove {path:?}"), &cause)),
        }
    }

    /// An empty file for [`Self::commit`], with the path that an error about it names.
    pub fn start(&self) -> Result<(AtomicFile, PathBuf)> {
        leftovers::remove(&self.path, false);
        match self.mounted {
            // The folder around a mounted file is often read-only.
            true => temporary(),
            false => Ok((self.begin()?, self.path.clone())),
        }
    }

    /// Puts a complete file in place.
    pub fn commit(&self, mut new: AtomicFile) -> Result<()> {
        if !self.mounted {
            self.settle(&new)?;
            match new.publish(&self.path, self.overwrite) {
                // It is mounted after all.
                Err(cause) if cause.kind() == io::ErrorKind::ResourceBusy => {}
                Err(cause) => return Err(write_failed(&self.path, &cause)),
                Ok(()) => {
                    // Most Windows programs cannot open it while we have it open for writing.
                    drop(new);
                    return self.sync_folder();
                }
            }
        }
        in_place::overwrite(&self.path, new.file(), self.sync)
            .map_err(|cause| write_failed(&self.path, &cause))
    }

    pub fn save(&self, encoder: Encoder<'_>, progress: &mut Progress<'_>) -> Result<()> {
        let (new, place) = self.start()?;
        Output::fill(Sink::File(&new, &place), |output| encoder(output, progress))?;
        self.commit(new)
    }
}

/// An empty file that never gets a name, and the folder for temporary files, in which it is.
pub(super) fn temporary() -> Result<(AtomicFile, PathBuf)> {
    let folder = std::env::temp_dir();
    let new = AtomicFile::private(&folder).map_err(|cause| write_failed(&folder, &cause))?;
    Ok((new, folder))
}
