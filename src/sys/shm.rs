//! Files that processes share as memory: making, backing and mapping them.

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

use memmap2::{Advice, MmapOptions, MmapRaw};

use super::process;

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
        let mut limit = libc::rlimit {
            rlim_cur: 0,
            rlim_max: 0,
        };
        // SAFETY: it writes one `rlimit`.
        checked(unsafe { libc::getrlimit(libc::RLIMIT_FSIZE, &raw mut limit) })?;
        if len > limit.rlim_cur {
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

/// Gives a range of the file its blocks, so that touching it cannot raise SIGBUS.
pub(crate) fn back(file: &File, range: Range<u64>) -> io::Result<()> {
    // A signal undoes the whole call on tmpfs, so each must be short enough to finish between two.
    const STEP: u64 = 4 << 20;
    if range.end.saturating_sub(range.start) > STEP {
        // Steps that succeed are kept, and must not fill the file system for nothing.
        let system = file_system(file)?;
        let free = system.f_bavail.saturating_mul(system.f_bsize as u64);
        if system.f_blocks != 0 && range.end - range.start > free {
            return Err(io::Error::from_raw_os_error(libc::ENOSPC));
        }
    }
    let mut at = range.start;
    while at < range.end {
        let len = STEP.min(range.end - at);
        // SAFETY: it changes no contents.
        let result =
            unsafe { libc::fallocate(file.as_raw_fd(), 0, at.cast_signed(), len.cast_signed()) };
        match checked(result) {
            Ok(()) => at += len,
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
    Ok(())
}

/// A mapped range of a file.
pub(crate) struct Mapping(MmapRaw);

impl Mapping {
    fn options(range: Range<u64>) -> MmapOptions {
        let mut options = MmapOptions::new();
        options
            .offset(range.start)
            .len((range.end - range.start) as usize);
        options
    }

    /// A mapping that every process sees alike.
    pub fn shared(file: &File, range: Range<u64>, writable: bool) -> io::Result<Self> {
        let map = match writable {
            true => Self::options(range).map_raw(file)?,
            false => Self::options(range).map_raw_read_only(file)?,
        };
        // A core dump would read every hole, and so fill it.
        drop(map.advise(Advice::DontDump));
        Ok(Self(map))
    }

    /// A copy-on-write mapping. A page that it has not written still follows the file.
    pub fn private(file: &File, range: Range<u64>) -> io::Result<Self> {
        // SAFETY: the memory is only ever reached through raw pointers.
        let map = unsafe { Self::options(range).no_reserve_swap().map_copy(file) }?;
        Ok(Self(map.into()))
    }

    /// The address of the range's first byte.
    #[inline]
    pub fn start(&self) -> *mut u8 {
        self.0.as_mut_ptr()
    }

    /// Enters pages in this process's tables at once, which is cheaper than a fault for each. On
    /// tmpfs they come writable. An old kernel may decline.
    pub fn populate(&self, range: Range<u64>) {
        let (start, len) = (range.start as usize, (range.end - range.start) as usize);
        drop(self.0.advise_range(Advice::PopulateRead, start, len));
    }
}
