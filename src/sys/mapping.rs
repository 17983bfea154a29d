//! Files mapped into memory. No call here costs more for a larger file.

use std::{
    fs::{File, OpenOptions},
    io,
    ops::Range,
    os::{fd::AsRawFd, unix::fs::OpenOptionsExt},
    path::Path,
};

use memmap2::{MmapOptions, MmapRaw};

use super::pages::HUGE_PAGE;

/// What a mapping allows.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Access {
    Read,
    /// Writes stay in this process.
    Private,
    /// Writes reach the file.
    Shared,
}

/// A range of a file. It holds no descriptor.
#[derive(Debug)]
pub(crate) struct Mapping {
    map: MmapRaw,
    access: Access,
    /// Small neighbouring ranges that wait to be released together.
    #[cfg(feature = "files")]
    pending: std::sync::Mutex<Option<Range<usize>>>,
}

/// Opens an existing file. It returns at once even for a named pipe that has no writer.
pub(crate) fn open(path: &Path, access: Access) -> io::Result<File> {
    OpenOptions::new()
        .read(true)
        .write(access == Access::Shared)
        .custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY)
        .open(path)
}

/// Gives a file `len` bytes of real blocks, so that a full disk is an error now and not a SIGBUS
/// at a later write.
pub(crate) fn reserve(file: &File, len: u64) -> io::Result<()> {
    if len > size_limit() {
        return Err(io::Error::from_raw_os_error(libc::EFBIG));
    }
    let len = i64::try_from(len).map_err(|_| io::ErrorKind::FileTooLarge)?;
    let (mut done, mut step) = (0, len);
    while done < len {
        let part = step.min(len - done);
        // SAFETY: the descriptor is open, and no memory is passed.
        match unsafe { libc::posix_fallocate(file.as_raw_fd(), done, part) } {
            0 => done += part,
            // A signal undoes the whole call on tmpfs, so the next must fit between two.
            libc::EINTR => step = HUGE_PAGE as i64,
            code => return Err(io::Error::from_raw_os_error(code)),
        }
    }
    Ok(())
}

/// The largest file that this process may write. The kernel answers a larger one with SIGXFSZ.
pub(crate) fn size_limit() -> u64 {
    let mut limit = libc::rlimit {
        rlim_cur: libc::RLIM_INFINITY,
        rlim_max: libc::RLIM_INFINITY,
    };
    // SAFETY: the pointer is to a live `rlimit`.
    unsafe { libc::getrlimit(libc::RLIMIT_FSIZE, &mut limit) };
    limit.rlim_cur
}

impl Mapping {
    /// Maps `len` bytes from any offset. They must lie inside the file.
    pub fn new(file: &File, offset: u64, len: usize, access: Access) -> io::Result<Self> {
        let mut options = MmapOptions::new();
        options.offset(offset).len(len);
        let map = match access {
            Access::Read => options.map_raw_read_only(file)?,
            Access::Shared => options.map_raw(file)?,
            // Reserving swap for every page would refuse a file that is larger than memory.
            // SAFETY: it becomes a raw mapping at once, so no reference to its bytes is made.
            Access::Private => unsafe { options.no_reserve_swap().map_copy(file)? }.into(),
        };
        Ok(Self {
            map,
            access,
            #[cfg(feature = "files")]
            pending: Default::default(),
        })
    }

    pub fn start(&self) -> *mut u8 {
        self.map.as_mut_ptr()
    }

    pub fn len(&self) -> usize {
        self.map.len()
    }

    pub fn access(&self) -> Access {
        self.access
    }

    /// Takes the pages around a range out of this process's resident memory. They stay in the page
    /// cache, and come back when touched. A private mapping is left alone: it would lose its writes.
    #[cfg(feature = "files")]
    pub fn release(&self, range: Range<usize>) {
        let discard = |range: Range<usize>| {
            // A fault maps its neighbours too, up to a huge page of them.
            let start = range.start.saturating_sub(HUGE_PAGE);
            let end = range.end.saturating_add(HUGE_PAGE).min(self.len());
            if self.access != Access::Private && start < end {
                let advice = memmap2::UncheckedAdvice::DontNeed;
                // SAFETY: the pages are the file's own, so their contents do not change.
                drop(unsafe { self.map.unchecked_advise_range(advice, start, end - start) });
            }
        };
        // A call, and the fault after it, cost ten times the reading of a small member.
        let Ok(mut pending) = self.pending.try_lock() else {
            return discard(range);
        };
        let before = pending.take().unwrap_or(range.clone());
        let both = before.start.min(range.start)..before.end.max(range.end);
        if both.len() < HUGE_PAGE / 2 {
            *pending = Some(both);
        } else {
            discard(both);
        }
    }

    /// Waits until the writes to a range of it are on the disk.
    pub fn flush(&self, range: Range<usize>) -> io::Result<()> {
        match range.is_empty() {
            true => Ok(()),
            false => self.map.flush_range(range.start, range.len()),
        }
    }
}
