//! The path that a save replaces: write beside it, sync, and rename.

use std::{
    fs::{self, Metadata},
    io,
    path::{Path, PathBuf},
};

use super::{
    SaveOptions,
    output::{Output, write_failed},
};
use crate::{
    Error,
    error::{Result, bail},
    sys::{
        atomic_file::AtomicFile,
        file::{self, Lock},
    },
};

pub(in crate::file) struct Target {
    path: PathBuf,
    /// The file that is there, whose permissions the new one gets.
    old: Option<Metadata>,
    sync: bool,
    overwrite: bool,
}

/// A complete file that has no name yet.
pub(in crate::file) struct Finished(AtomicFile);

impl Finished {
    pub fn lock(&self) -> Option<Lock> {
        self.0.file().try_clone().ok().map(Lock::new)
    }

    pub fn publish(&mut self, path: &Path, replace: bool) -> Result<()> {
        (self.0.publish(path, replace)).map_err(|cause| write_failed(path, &cause))
    }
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
        if !options.overwrite && path.symlink_metadata().is_ok() {
            bail!(Exists, "{path:?} already exists");
        }
        let old = match path.metadata() {
            Ok(old) if old.is_dir() => bail!(Invalid, "{path:?} is a folder, not a file"),
            Ok(old) if !old.is_file() => bail!(
                Unsupported,
                "{path:?} is a pipe, socket or device; only a regular file can be replaced"
            ),
            Ok(old) => file::check_writable(path).map(|()| Some(old)),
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

    /// Takes the permissions of another target's file, if this one has none.
    pub fn or_like(self, other: Self) -> Self {
        let old = self.old.or(other.old);
        Self { old, ..self }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    fn folder(&self) -> &Path {
        let parent = self.path.parent().filter(|parent| *parent != Path::new(""));
        parent.unwrap_or(Path::new("."))
    }

    /// Writes a file in the target's folder.
    pub fn write(&self, fill: impl FnOnce(&Output) -> Result<()>) -> Result<Finished> {
        let failed = |cause| write_failed(&self.path, &cause);
        let draft = AtomicFile::new(self.folder(), self.old.as_ref()).map_err(failed)?;
        Output::to_file(&draft, &self.path, fill)?;
        if self.sync {
            draft.file().sync_all().map_err(failed)?;
        }
        Ok(Finished(draft))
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

    pub fn save(&self, fill: impl FnOnce(&Output) -> Result<()>) -> Result<()> {
        self.write(fill)?.publish(&self.path, self.overwrite)?;
        self.sync_folder()
    }
}
