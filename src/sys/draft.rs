//! Files that get their name only once they are complete.
//!
//! Where the file system allows it, a draft has no name at all, so a killed process leaves nothing.

use std::{
    ffi::CString,
    fs::{self, File, Metadata, OpenOptions, Permissions},
    hash::{BuildHasher, RandomState},
    io,
    os::{
        fd::AsRawFd,
        unix::{
            ffi::OsStrExt,
            fs::{FileExt, MetadataExt, OpenOptionsExt, PermissionsExt, fchown},
        },
    },
    path::{Path, PathBuf},
};

use super::{
    checked,
    mapping::{self, Access, size_limit},
    process::{DESCRIPTORS, descriptor_path},
    shm::identity,
};

pub(crate) struct Draft {
    file: File,
    folder: PathBuf,
    /// A name that goes away with the draft.
    name: Option<PathBuf>,
    size_limit: u64,
}

fn c_path(path: &Path) -> io::Result<CString> {
    Ok(CString::new(path.as_os_str().as_bytes())?)
}

fn temporary_name(folder: &Path) -> PathBuf {
    // A forked child inherits the hasher's keys, but not the process id.
    let unique = RandomState::new().hash_one(std::process::id());
    folder.join(format!(".dlferry-{unique:016x}.tmp"))
}

/// Whether `path` still leads to an open file.
pub(crate) fn is_same_file(file: &File, path: &Path) -> bool {
    matches!(
        (file.metadata(), path.metadata()),
        (Ok(ours), Ok(theirs)) if identity(&ours) == identity(&theirs)
    )
}

/// An advisory lock on a file, where the file system has them.
pub(crate) struct Lock(File);

impl Lock {
    /// Locks an open file.
    pub fn new(file: File) -> Self {
        while file
            .lock()
            .is_err_and(|error| error.kind() == io::ErrorKind::Interrupted)
        {}
        Self(file)
    }

    /// Locks whichever file has the name once the lock is held, if any does.
    pub fn on(path: &Path) -> Option<Self> {
        // Some file systems do not give a file one lasting identity, so this must end without it.
        for _ in 0..1000 {
            let lock = Self::new(mapping::open(path, Access::Shared).ok()?);
            if is_same_file(&lock.0, path) {
                return Some(lock);
            }
        }
        None
    }
}

impl Drop for Lock {
    /// Closing is not enough: a child that was forked meanwhile has the descriptor too.
    fn drop(&mut self) {
        drop(self.0.unlock());
    }
}

/// Fails if this process may not write to an existing file. A rename would not ask.
pub(crate) fn check_writable(path: &Path) -> io::Result<()> {
    let path = c_path(path)?;
    // SAFETY: the string lives through the call.
    checked(unsafe { libc::faccessat(libc::AT_FDCWD, path.as_ptr(), libc::W_OK, libc::AT_EACCESS) })
}

/// Waits until a folder's names are on the disk, if the file system has a way to.
pub(crate) fn sync_folder(folder: &Path) -> io::Result<()> {
    use io::ErrorKind::{InvalidInput, PermissionDenied, Unsupported};
    match File::open(folder).and_then(|folder| folder.sync_all()) {
        Err(error) if matches!(error.kind(), InvalidInput | PermissionDenied | Unsupported) => {
            Ok(())
        }
        outcome => outcome,
    }
}

/// Renames a file unless the new name is taken.
fn rename_new(from: &Path, to: &Path) -> io::Result<()> {
    let (old, new, here) = (c_path(from)?, c_path(to)?, libc::AT_FDCWD);
    // SAFETY: both strings live through the call.
    let status = unsafe {
        libc::syscall(
            libc::SYS_renameat2,
            here,
            old.as_ptr(),
            here,
            new.as_ptr(),
            libc::RENAME_NOREPLACE,
        )
    };
    let taken = |error: &io::Error| error.kind() == io::ErrorKind::AlreadyExists;
    match checked(status as libc::c_int) {
        // Network file systems lack the flag, and some lack links too.
        Err(error) if !taken(&error) => match fs::hard_link(from, to) {
            Ok(()) => fs::remove_file(from).or(Ok(())),
            Err(error) if taken(&error) || to.symlink_metadata().is_ok() => {
                Err(io::ErrorKind::AlreadyExists.into())
            }
            Err(_) => fs::rename(from, to),
        },
        outcome => outcome,
    }
}

impl Draft {
    fn create(folder: &Path, mode: u32) -> io::Result<Self> {
        // A file with no name can be given one only through its entry there.
        Self::open(folder, mode, Path::new(DESCRIPTORS).exists())
    }

    fn open(folder: &Path, mode: u32, try_nameless: bool) -> io::Result<Self> {
        let mut options = OpenOptions::new();
        options.read(true).write(true).mode(mode);
        let nameless =
            try_nameless.then(|| options.clone().custom_flags(libc::O_TMPFILE).open(folder));
        let (file, name) = match nameless {
            Some(Ok(file)) => (file, None),
            _ => {
                let name = temporary_name(folder);
                (options.create_new(true).open(&name)?, Some(name))
            }
        };
        Ok(Self {
            file,
            folder: folder.into(),
            name,
            size_limit: size_limit(),
        })
    }

    /// A draft that only this user can read.
    pub fn private(folder: &Path) -> io::Result<Self> {
        Self::create(folder, 0o600)
    }

    /// A draft with the permissions and, if allowed, the owner of the file that it will replace.
    pub fn new(folder: &Path, like: Option<&Metadata>) -> io::Result<Self> {
        let Some(old) = like else {
            return Self::create(folder, 0o666);
        };
        let draft = Self::private(folder)?;
        // Only root may give a file away, and some file systems have no owners or modes.
        if fchown(&draft.file, Some(old.uid()), Some(old.gid())).is_err() {
            drop(fchown(&draft.file, None, Some(old.gid())));
        }
        drop(
            draft
                .file
                .set_permissions(Permissions::from_mode(old.mode() & 0o777)),
        );
        Ok(draft)
    }

    /// A draft of `len` bytes that have no blocks yet, with exactly these permissions.
    pub fn sparse(folder: &Path, len: u64, mode: u32) -> io::Result<Self> {
        let draft = Self::private(folder)?;
        draft.check_size(len)?;
        draft.file.set_permissions(Permissions::from_mode(mode))?;
        draft.file.set_len(len)?;
        Ok(draft)
    }

    pub fn file(&self) -> &File {
        &self.file
    }

    /// Past this process's limit the kernel would send SIGXFSZ, which kills it.
    fn check_size(&self, size: u64) -> io::Result<()> {
        match size <= self.size_limit {
            true => Ok(()),
            false => Err(io::Error::from_raw_os_error(libc::EFBIG)),
        }
    }

    /// Takes the blocks for the first `len` bytes, where the file system can, so that a full disk
    /// shows at once and writing goes faster.
    pub fn reserve(&self, len: u64) -> io::Result<()> {
        self.check_size(len)?;
        let (file, len) = (self.file.as_raw_fd(), len.min(i64::MAX as u64) as i64);
        // SAFETY: the descriptor is open, and no memory is passed.
        match checked(unsafe { libc::fallocate(file, libc::FALLOC_FL_KEEP_SIZE, 0, len) }) {
            Err(error)
                if matches!(
                    error.raw_os_error(),
                    Some(libc::ENOSPC | libc::EDQUOT | libc::EFBIG)
                ) =>
            {
                Err(error)
            }
            _ => Ok(()),
        }
    }

    pub fn write_at(&self, bytes: &[u8], position: u64) -> io::Result<()> {
        self.check_size(position + bytes.len() as u64)?;
        self.file.write_all_at(bytes, position)
    }

    fn link(&self, path: &Path) -> io::Result<()> {
        let from = CString::new(descriptor_path(&self.file))?;
        let (to, here) = (c_path(path)?, libc::AT_FDCWD);
        // SAFETY: both strings live through the call.
        checked(unsafe {
            libc::linkat(
                here,
                from.as_ptr(),
                here,
                to.as_ptr(),
                libc::AT_SYMLINK_FOLLOW,
            )
        })
    }

    /// Gives the draft a name in its folder, in one step. After a failure it is still a draft.
    pub fn publish(&mut self, path: &Path, replace: bool) -> io::Result<()> {
        let name = match &self.name {
            Some(name) => name,
            None => match self.link(path) {
                Err(error) if replace && error.kind() == io::ErrorKind::AlreadyExists => {
                    let name = temporary_name(&self.folder);
                    self.link(&name)?;
                    self.name.insert(name)
                }
                outcome => return outcome,
            },
        };
        match replace {
            true => fs::rename(name, path)?,
            false => rename_new(name, path)?,
        }
        self.name = None;
        Ok(())
    }
}

impl Drop for Draft {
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
    fn a_draft_that_needs_a_name_is_published_or_removed_like_any_other() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("file");
        let count = || fs::read_dir(&folder).unwrap().count();
        for (text, replace, kept) in [("a", false, "a"), ("b", false, "a"), ("c", true, "c")] {
            let before = count();
            let mut draft = Draft::open(folder.path(), 0o600, false).unwrap();
            assert_eq!(count(), before + 1);
            draft.write_at(text.as_bytes(), 0).unwrap();
            assert_eq!(draft.publish(&path, replace).is_ok(), text == kept);
            drop(draft);
            assert_eq!((&*fs::read_to_string(&path).unwrap(), count()), (kept, 1));
        }
    }
}
