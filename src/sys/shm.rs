//! Files that processes share as memory: making them, and backing them.

use std::{
    ffi::CString,
    fs::{self, File, OpenOptions, Permissions},
    io,
    ops::Range,
    os::{
        fd::AsRawFd,
        unix::{
            ffi::OsStrExt,
            fs::{FileExt, MetadataExt, OpenOptionsExt, PermissionsExt},
        },
    },
    path::{Path, PathBuf},
};

use super::{
    mapping, process,
    shm_map::{HUGE, Mapping},
};

/// The folder of the system's shared memory.
pub(crate) const FOLDER: &str = "/dev/shm";

fn checked(result: i32) -> io::Result<()> {
    match result {
        -1 => Err(io::Error::last_os_error()),
        _ => Ok(()),
    }
}

fn read_write() -> OpenOptions {
    let mut options = OpenOptions::new();
    options.read(true).write(true);
    options
}

fn descriptor_path(file: &File) -> String {
    format!("/proc/thread-self/fd/{}", file.as_raw_fd())
}

/// Opens a file for reading and writing. It follows no final symlink, and waits for no pipe.
pub(crate) fn open(path: &Path) -> io::Result<File> {
    let flags = libc::O_NOFOLLOW | libc::O_NONBLOCK | libc::O_NOCTTY;
    read_write().custom_flags(flags).open(path)
}

/// A new open file description of the same file, even if it has lost its name.
pub(crate) fn reopen(file: &File) -> io::Result<File> {
    read_write().open(descriptor_path(file))
}

/// Fills `buffer` from the start of the file.
pub(crate) fn read_start(file: &File, buffer: &mut [u8]) -> io::Result<()> {
    file.read_exact_at(buffer, 0)
}

/// Writes at an offset, through no mapping.
pub(crate) fn write_at(file: &File, bytes: &[u8], offset: u64) -> io::Result<()> {
    file.write_all_at(bytes, offset)
}

/// What tells a file from every other that exists.
pub(crate) fn identity(found: &fs::Metadata) -> (u64, u64) {
    (found.dev(), found.ino())
}

/// The user who owns a file.
pub(crate) fn owner(found: &fs::Metadata) -> u32 {
    found.uid()
}

/// Whether a file still has a name.
pub(crate) fn is_linked(file: &File) -> bool {
    file.metadata().is_ok_and(|found| found.nlink() > 0)
}

/// A new file that others cannot find until it is published, so that they never see half of it.
pub(crate) struct Unpublished {
    pub file: File,
    /// The name that it has meanwhile, on a file system that has no nameless files.
    scratch: Option<PathBuf>,
}

impl Unpublished {
    /// A sparse file of `len` bytes in `folder`, with exactly these permissions.
    pub fn new(folder: &Path, len: u64, permissions: u32) -> io::Result<Self> {
        if len > mapping::size_limit() {
            // The kernel would answer with SIGXFSZ.
            return Err(io::Error::from_raw_os_error(libc::EFBIG));
        }
        let mut nameless = read_write();
        nameless.mode(0o600).custom_flags(libc::O_TMPFILE);
        let (file, scratch) = match nameless.open(folder) {
            Err(error) if matches!(error.raw_os_error(), Some(libc::EOPNOTSUPP | libc::EISDIR)) => {
                let path = folder.join(format!(".dlferry-{:016x}", process::random()?));
                let file = read_write().mode(0o600).create_new(true).open(&path)?;
                (file, Some(path))
            }
            other => (other?, None),
        };
        let made = Self { file, scratch };
        made.file
            .set_permissions(Permissions::from_mode(permissions))?;
        made.file.set_len(len)?;
        Ok(made)
    }

    /// Gives it a name, unless that name is taken.
    pub fn publish(&self, path: &Path) -> io::Result<()> {
        let from = CString::new(descriptor_path(&self.file))?;
        let to = CString::new(path.as_os_str().as_bytes())?;
        let (here, follow) = (libc::AT_FDCWD, libc::AT_SYMLINK_FOLLOW);
        // SAFETY: both strings end with a NUL.
        checked(unsafe { libc::linkat(here, from.as_ptr(), here, to.as_ptr(), follow) })
    }
}

impl Drop for Unpublished {
    fn drop(&mut self) {
        if let Some(scratch) = &self.scratch {
            drop(fs::remove_file(scratch));
        }
    }
}

fn file_system(file: &File) -> io::Result<libc::statfs> {
    // SAFETY: zeros are a valid `statfs`, and the call writes one.
    unsafe {
        let mut found: libc::statfs = std::mem::zeroed();
        checked(libc::fstatfs(file.as_raw_fd(), &raw mut found))?;
        Ok(found)
    }
}

/// The name of the file's file system, if it is one whose memory and locks may not be shared.
pub(crate) fn network_file_system(file: &File) -> io::Result<Option<&'static str>> {
    Ok(Some(match file_system(file)?.f_type as u32 {
        0x6969 => "NFS",
        0x517b | 0xff53_4d42 | 0xfe53_4d42 => "SMB",
        0x6573_5546 => "FUSE",
        0x0102_1997 => "9P",
        0x00c3_6400 => "Ceph",
        0x0bd0_0bd0 => "Lustre",
        0x4750_4653 => "GPFS",
        0x1983_0326 => "BeeGFS",
        0x5346_414f | 0x6b41_4653 => "AFS",
        0x0116_1970 => "GFS2",
        0x7461_636f => "OCFS2",
        _ => return Ok(None),
    }))
}

fn allocate(file: &File, start: u64, len: u64) -> io::Result<()> {
    loop {
        // SAFETY: it changes no contents.
        let result =
            unsafe { libc::fallocate(file.as_raw_fd(), 0, start.cast_signed(), len.cast_signed()) };
        match checked(result) {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            result => return result,
        }
    }
}

/// Fails if the file system plainly cannot let the file have `total` bytes. What [`back`] gets
/// before it fails is kept, and would fill the file system for nothing.
pub(crate) fn check_room(file: &File, total: u64) -> io::Result<()> {
    let system = file_system(file)?;
    let free = system.f_bavail.saturating_mul(system.f_bsize as u64);
    if system.f_blocks != 0 && total.saturating_sub(file.metadata()?.blocks() * 512) > free {
        return Err(io::Error::from_raw_os_error(libc::ENOSPC));
    }
    Ok(())
}

/// Gives a range of the file its blocks, so that touching it cannot raise SIGBUS.
pub(crate) fn back(file: &File, range: Range<u64>) -> io::Result<()> {
    // A signal undoes the whole call on tmpfs, so each must be short enough to finish between two.
    let mut starts = range.clone().step_by(HUGE as usize);
    starts.try_for_each(|start| allocate(file, start, HUGE.min(range.end - start)))
}

/// [`back`], with a huge page for each 2 MiB of the file that the range completes, where the
/// kernel grants one. They are several times cheaper to get, to map and to reach at random.
/// `whole` maps the file from its start.
pub(crate) fn back_huge(file: &File, whole: &Mapping, range: Range<u64>) -> io::Result<()> {
    /// Since Linux 6.1. Unlike `MADV_HUGEPAGE`, it needs no setting that is off by default.
    const MADV_COLLAPSE: i32 = 25;
    const TMPFS: u32 = 0x0102_1994;
    let (start, end) = (range.start / HUGE * HUGE, range.end / HUGE * HUGE);
    if start < end && file_system(file)?.f_type as u32 == TMPFS {
        // The kernel fills in the rest of a huge page, but skips one that has nothing at all.
        (start..end)
            .step_by(HUGE as usize)
            .try_for_each(|at| allocate(file, at, 1))?;
        whole.advise(start..end, MADV_COLLAPSE);
    }
    back(file, range)
}
