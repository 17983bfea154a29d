//! Files that get their name only once they are complete.
//!
//! Where the file system allows it, such a file has no name at all until then, so a killed process
//! leaves nothing.

use std::{
    fs::{self, File, Metadata},
    hash::{BuildHasher, RandomState},
    io::{
        self,
        ErrorKind::{AlreadyExists, FileTooLarge, QuotaExceeded, StorageFull},
    },
    path::{Path, PathBuf},
};

use super::linux::{
    file,
    space::{self, SizeLimit},
};

const PRIVATE: u32 = 0o600;
const ORDINARY: u32 = 0o666;

pub(crate) struct AtomicFile {
    file: File,
    folder: PathBuf,
    /// A name that goes away unless the file is published.
    name: Option<PathBuf>,
    limit: SizeLimit,
}

fn temporary_name(folder: &Path) -> PathBuf {
    // A forked child inherits the hasher's keys, but not the process id.
    let unique = RandomState::new().hash_one(std::process::id());
    folder.join(format!(".dlferry-{unique:016x}.tmp"))
}

impl AtomicFile {
    fn of(file: File, folder: &Path, name: Option<PathBuf>) -> Self {
        Self {
            file,
            folder: folder.into(),
            name,
            limit: SizeLimit::now(),
        }
    }

    fn named(folder: &Path, permissions: u32) -> io::Result<Self> {
        let name = temporary_name(folder);
        Ok(Self::of(
            file::create(&name, permissions)?,
            folder,
            Some(name),
        ))
    }

    fn create(folder: &Path, permissions: u32) -> io::Result<Self> {
        match file::create_nameless(folder, permissions) {
            Some(file) => Ok(Self::of(file, folder, None)),
            None => Self::named(folder, permissions),
        }
    }

    /// A file that only this user can read.
    pub fn private(folder: &Path) -> io::Result<Self> {
        Self::create(folder, PRIVATE)
    }

    /// A file with the permissions and, if allowed, the owner of the one that it will replace.
    pub fn new(folder: &Path, like: Option<&Metadata>) -> io::Result<Self> {
        match like {
            None => Self::create(folder, ORDINARY),
            Some(old) => Self::private(folder).inspect(|new| file::make_like(&new.file, old)),
        }
    }

    /// A file of `len` bytes that have no blocks yet, with exactly these permissions.
    pub fn sparse(folder: &Path, len: u64, permissions: u32) -> io::Result<Self> {
        let new = Self::private(folder)?;
        new.limit.check(len)?;
        file::set_permissions(&new.file, permissions)?;
        new.file.set_len(len)?;
        Ok(new)
    }

    pub fn file(&self) -> &File {
        &self.file
    }

    /// Takes the blocks for the first `len` bytes, where the file system can, so that a full disk
    /// shows at once and writing goes faster.
    pub fn reserve(&self, len: u64) -> io::Result<()> {
        self.limit.check(len)?;
        space::reserve(&self.file, 0..len).or_else(|error| match error.kind() {
            StorageFull | QuotaExceeded | FileTooLarge => Err(error),
            _ => Ok(()),
        })
    }

    pub fn write_at(&self, bytes: &[u8], position: u64) -> io::Result<()> {
        self.limit.check(position + bytes.len() as u64)?;
        file::write_at(&self.file, bytes, position)
    }

    /// Gives the file a name in its folder, in one step. After a failure it can be tried again.
    pub fn publish(&mut self, path: &Path, replace: bool) -> io::Result<()> {
        let name = match &self.name {
            Some(name) => name,
            None => match file::link(&self.file, path) {
                Err(error) if replace && error.kind() == AlreadyExists => {
                    let name = temporary_name(&self.folder);
                    file::link(&self.file, &name)?;
                    self.name.insert(name)
                }
                outcome => return outcome,
            },
        };
        match replace {
            true => fs::rename(name, path)?,
            false => file::rename_new(name, path)?,
        }
        self.name = None;
        Ok(())
    }
}

impl Drop for AtomicFile {
    fn drop(&mut self) {
        if let Some(name) = &self.name {
            drop(fs::remove_file(name));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_that_needs_a_name_is_published_or_removed_like_any_other() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("file");
        let count = || fs::read_dir(&folder).unwrap().count();
        for (text, replace, kept) in [("a", false, "a"), ("b", false, "a"), ("c", true, "c")] {
            let before = count();
            let mut new = AtomicFile::named(folder.path(), PRIVATE).unwrap();
            assert_eq!(count(), before + 1);
            new.write_at(text.as_bytes(), 0).unwrap();
            assert_eq!(new.publish(&path, replace).is_ok(), text == kept);
            drop(new);
            assert_eq!((&*fs::read_to_string(&path).unwrap(), count()), (kept, 1));
        }
    }
}
