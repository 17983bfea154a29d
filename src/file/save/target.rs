//! The path that a save replaces: write beside it, sync, and rename.

use std::{
    fs::{self, Metadata},
    io,
    path::{Path, PathBuf},
};

use super::options::SaveOptions;
use crate::{
    Error,
    error::{Result, bail},
    file::{
        core::check_regular,
        encode::{Encoder, Output, Progress, Sink, write_failed},
    },
    sys::{atomic_file::AtomicFile, file},
};

pub(crate) struct Target {
    pub(super) path: PathBuf,
    /// The file that is there, whose permissions the new one gets.
    pub(super) old: Option<Metadata>,
    sync: bool,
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

impl Target {
    /// The file that writing to `path` would change: a symbolic link is followed, and stays.
    pub fn new(path: &Path, options: &SaveOptions) -> Result<Self> {
        let mut target = Self::unresolved(path, options)?;
        // The system has just followed these links, so they end unless they are being changed.
        for _ in 0..40 {
            match fs::read_link(&target.path) {
                Ok(next) => target.path = target.folder().join(next),
                Err(_) => break,
            }
        }
        Ok(target)
    }

    /// The name itself, even if it is a symbolic link.
    pub fn unresolved(path: &Path, options: &SaveOptions) -> Result<Self> {
        check_absent(path, options)?;
        let old = match path.metadata() {
            Ok(old) => {
                check_regular(path, &old, "replaced")?;
                file::check_writable(path).map(|()| Some(old))
            }
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(None),
            Err(cause) => Err(cause),
        };
        Ok(Self {
            path: path.into(),
            old: old.map_err(|cause| write_failed(path, &cause))?,
            sync: options.sync,
            overwrite: options.overwrite,
        })
    }

    fn folder(&self) -> &Path {
        let parent = self.path.parent().filter(|parent| *parent != Path::new(""));
        parent.unwrap_or(Path::new("."))
    }

    /// Writes a file in the target's folder. It has no name yet.
    pub fn write(&self, fill: impl FnOnce(&mut Output) -> Result<()>) -> Result<AtomicFile> {
        let failed = |cause| write_failed(&self.path, &cause);
        let new = AtomicFile::new(self.folder(), self.old.as_ref()).map_err(failed)?;
        Output::fill(Sink::File(&new, &self.path), fill)?;
        if self.sync {
            new.file().sync_all().map_err(failed)?;
        }
        Ok(new)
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
        match fs::remove_file(path) {
            Ok(()) => self.sync_folder(),
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(()),
            Err(cause) => Err(Error::io(format_args!("cannot remove {path:?}"), &cause)),
        }
    }

    pub fn save(&self, encoder: Encoder<'_>, progress: &mut Progress<'_>) -> Result<()> {
        let mut new = self.write(|output| encoder(output, progress))?;
        publish(&mut new, &self.path, self.overwrite)?;
        self.sync_folder()
    }
}
