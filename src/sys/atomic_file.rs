//! Files that get their name only once they are complete.
//!
//! Where the file system allows it, such a file has no name at all until then, so a killed process
//! leaves nothing.

use std::{
    fs::File,
    io::{self, ErrorKind::AlreadyExists},
    path::{Path, PathBuf},
};

use super::{
    file::{self, Status},
    space::{self, SizeLimit},
    temporary::{Temporary, folder_of, mark_name, remove_abandoned, unique_name},
};

const PRIVATE: u32 = 0o600;
const ORDINARY: u32 = 0o666;

pub(crate) struct AtomicFile {
    file: File,
    /// The path that its temporary names are made for.
    target: PathBuf,
    temporary: Option<Temporary>,
    /// It goes after the name that it tells of.
    mark: Option<Temporary>,
    limit: SizeLimit,
}

impl AtomicFile {
    fn of(
        file: File,
        target: &Path,
        temporary: Option<Temporary>,
        mark: Option<Temporary>,
    ) -> Self {
        Self {
            file,
            target: target.into(),
            temporary,
            mark,
            limit: SizeLimit::now(),
        }
    }

    fn named(target: &Path, permissions: u32, mark: Option<Temporary>) -> io::Result<Self> {
        let (file, name) = Temporary::create(unique_name(target), permissions)?;
        Ok(Self::of(file, target, Some(name), mark))
    }

    fn create(target: &Path, permissions: u32, marked: bool) -> io::Result<Self> {
        match file::create_nameless(folder_of(target), permissions) {
            Some(file) => Ok(Self::of(file, target, None, None)),
            None if marked => Self::named(target, permissions, Temporary::mark(target)),
            None => {
                // These have no path whose next save would clear up after them.
                remove_abandoned(target, |_| false);
                Self::named(target, permissions, None)
            }
        }
    }

    /// A file that only this user can read.
    pub fn private(folder: &Path) -> io::Result<Self> {
        Self::create(&folder.join("private"), PRIVATE, false)
    }

    /// A file beside `target`, with the permissions and, if allowed, the owner of the one that it
    /// will replace.
    pub fn new(target: &Path, like: Option<&Status>) -> io::Result<Self> {
        let Some(old) = like else {
            return Self::create(target, ORDINARY, true);
        };
        Self::create(target, file::UNTIL_LIKE, true).inspect(|new| file::make_like(&new.file, old))
    }

    /// A file of `len` bytes that have no blocks yet, with exactly these permissions.
    pub fn sparse(folder: &Path, len: u64, permissions: u32) -> io::Result<Self> {
        let new = Self::private(folder)?;
        new.limit.check(len)?;
        file::set_permissions(&new.file, permissions)?;
        space::make_sparse(&new.file, len)?;
        Ok(new)
    }

    /// The path's mark, if this file made it, for a save that has more to leave once this one is done.
    pub fn take_mark(&mut self) -> Option<Temporary> {
        self.mark.take()
    }

    pub fn file(&self) -> &File {
        &self.file
    }

    /// Takes the blocks for the first `len` bytes, where the file system can, so that a full disk
    /// shows at once and writing goes faster.
    pub fn reserve(&self, len: u64) -> io::Result<()> {
        self.limit.check(len)?;
        space::reserve_if_possible(&self.file, len)
    }

    pub fn write_at(&self, bytes: &[u8], position: u64) -> io::Result<()> {
        self.limit.check(position + bytes.len() as u64)?;
        file::write_at(&self.file, bytes, position)
    }

    /// Gives the file a name in its folder, in one step. After a failure it can be tried again.
    pub fn publish(&mut self, path: &Path, replace: bool) -> io::Result<()> {
        let temporary = match &mut self.temporary {
            Some(temporary) => temporary,
            none => match file::link(&self.file, path) {
                Err(error) if replace && error.kind() == AlreadyExists => {
                    // Under this name, it is its own mark.
                    let named = Temporary::link(&self.file, mark_name(&self.target))
                        .or_else(|_| Temporary::link(&self.file, unique_name(&self.target)));
                    none.insert(named?)
                }
                outcome => return outcome,
            },
        };
        temporary.rename(path, replace)
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn a_file_that_needs_a_name_is_published_or_removed_like_any_other() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("file");
        let count = || fs::read_dir(&folder).unwrap().count();
        for (text, replace, kept) in [("a", false, "a"), ("b", false, "a"), ("c", true, "c")] {
            let before = count();
            let mut new = AtomicFile::named(&path, PRIVATE, None).unwrap();
            assert_eq!(count(), before + 1);
            new.write_at(text.as_bytes(), 0).unwrap();
            assert_eq!(new.publish(&path, replace).is_ok(), text == kept);
            drop(new);
            assert_eq!((&*fs::read_to_string(&path).unwrap(), count()), (kept, 1));
        }
    }
}
