//! Files that processes share as memory: opening them, and backing them.

use std::{
    fs::{self, File, OpenOptions},
    io,
    ops::Range,
    os::{
        fd::AsRawFd,
        unix::fs::{FileExt, MetadataExt, OpenOptionsExt},
    },
    path::Path,
};

use super::{
    checked,
    process::descriptor_path,
    shm_map::{HUGE, Mapping},
};

/// The folder of the system's shared memory.
pub(crate) const FOLDER: &str = "/dev/shm";

fn read_write() -> OpenOptions {
    let mut options = OpenOptions::new();
    options.read(true).write(true);
    options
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
