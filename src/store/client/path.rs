//! Where a store's file is, who may be trusted with it, and when it is deleted.

use std::{
    fs::{self, File},
    io,
    path::{Path, PathBuf},
};

use super::proof;
use crate::{
    error::{Error, Result, bail, error},
    store::layout::Preamble,
    sys::{file, process},
};

/// What a plain name's file starts with.
const PREFIX: &str = "dlferry.";
const MAX_NAME: usize = 255 - PREFIX.len();

#[derive(Clone)]
pub(crate) struct StorePath {
    /// What opens this store from any working directory.
    pub name: String,
    pub file: PathBuf,
    /// In the system's shared memory, where any user can plant a file.
    plain: bool,
}

impl StorePath {
    pub fn new(name: &str) -> Result<Self> {
        if name.is_empty() || name.contains('\0') {
            bail!(Invalid, "a store's name cannot be empty or contain a NUL");
        }
        if name.contains('/') {
            return Self::of_path(Path::new(name));
        }
        if name.len() > MAX_NAME {
            bail!(
                Limit,
                "the name has {} bytes; the limit is {MAX_NAME}",
                name.len()
            );
        }
        Ok(Self {
            name: name.into(),
            file: Path::new(file::SHARED_MEMORY).join(format!("{PREFIX}{name}")),
            plain: true,
        })
    }

    fn of_path(given: &Path) -> Result<Self> {
        let failed = |cause| Error::io("cannot resolve the path", &cause);
        let absolute = std::path::absolute(given).map_err(failed)?;
        Ok(Self {
            name: absolute
                .to_str()
                .map_or_else(|| given.to_string_lossy().into(), String::from),
            file: fs::canonicalize(&absolute).unwrap_or(absolute),
            plain: false,
        })
    }

    pub fn unique() -> Result<Self> {
        let random = process::random().map_err(|cause| Error::io("cannot draw a name", &cause))?;
        Self::new(&format!("tmp-{random:016x}"))
    }

    pub fn folder(&self) -> &Path {
        self.file.parent().unwrap_or(Path::new("/"))
    }

    /// The file and its first bytes, which are those of some version of a store.
    pub fn open(&self) -> Result<Option<(File, [u8; Preamble::SIZE])>> {
        let failed = |cause| Error::io(format_args!("cannot open {:?}", self.file), &cause);
        // Once before, so that no device is opened, and once after, in case of a swap.
        if let Ok(found) = fs::symlink_metadata(&self.file) {
            self.vet(&found)?;
        }
        let file = match file::open_no_link(&self.file) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Ok(None),
            other => other.map_err(failed)?,
        };
        let found = file.metadata().map_err(failed)?;
        self.vet(&found)?;
        let mut start = [0; Preamble::SIZE];
        if found.len() < start.len() as u64 {
            bail!(
                Format,
                "it is not a dlferry store: it has only {} bytes",
                found.len()
            );
        }
        file::read_at(&file, &mut start, 0).map_err(failed)?;
        Preamble::check_magic(&start)?;
        Ok(Some((file, start)))
    }

    fn vet(&self, found: &fs::Metadata) -> Result<()> {
        let path = &self.file;
        if found.is_symlink() {
            return Err(match self.plain {
                true => error!(Denied, "{path:?} is a symbolic link"),
                false => error!(NotFound, "{path:?} is a symbolic link to nothing"),
            });
        }
        if self.plain
            && let Some(owner) = file::other_owner(found)
        {
            bail!(
                Denied,
                "{path:?} belongs to user {owner}; to share a store between users, open it by its path"
            );
        }
        if !found.is_file() {
            bail!(
                Format,
                "it is not a dlferry store: {path:?} is not a regular file"
            );
        }
        Ok(())
    }

    /// Deletes the file unless a client has it open. Returns whether it is gone.
    pub fn discard(&self, file: &File) -> io::Result<bool> {
        proof::if_alone(file, || {
            let ours = file::identity(&file.metadata()?);
            // The name may have passed to another store.
            match fs::symlink_metadata(&self.file) {
                Ok(named) if file::identity(&named) == ours => fs::remove_file(&self.file),
                _ => Ok(()),
            }
        })
    }
}

/// Deletes this user's temporary stores whose clients were all killed.
pub(crate) fn sweep() {
    let entries = fs::read_dir(file::SHARED_MEMORY).into_iter().flatten();
    for entry in entries.flatten() {
        if let Some(name) = entry.file_name().to_str()
            && let Some(Ok(path)) = name.strip_prefix(PREFIX).map(StorePath::new)
            && let Ok(Some((file, start))) = path.open()
            && Preamble::decode(&start).is_ok_and(|preamble| preamble.temporary)
        {
            drop(path.discard(&file));
        }
    }
}
