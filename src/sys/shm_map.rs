//! Mappings of shared memory. A huge page is mapped whole only where its address and its offset in
//! the file are both aligned, and the kernel does not choose such an address by itself.

use std::{fs::File, io, ops::Range, os::fd::AsRawFd, ptr};

use super::pages::HUGE_PAGE;

pub(crate) const HUGE: u64 = HUGE_PAGE as u64;
/// No ordinary page is larger.
const PAGE: u64 = 64 << 10;
/// From this size on, aligning a mapping costs less than the faults that it saves.
const ALIGN_FROM: u64 = 512 << 10;

/// A mapped range of a file.
pub(crate) struct Mapping {
    /// What is mapped, which may be more than the range.
    base: *mut u8,
    len: usize,
    /// Where the range starts in that.
    skip: usize,
}

// SAFETY: it gives out only addresses, and any thread may unmap.
unsafe impl Send for Mapping {}
// SAFETY: as above.
unsafe impl Sync for Mapping {}

fn mapped(address: *mut libc::c_void) -> io::Result<*mut u8> {
    match address {
        libc::MAP_FAILED => Err(io::Error::last_os_error()),
        _ => Ok(address.cast()),
    }
}

/// `len` inaccessible bytes on a huge page's boundary, to be mapped over.
fn reserve(len: usize) -> io::Result<*mut u8> {
    let kind = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
    // SAFETY: the mapping is new, and only its own two ends are unmapped.
    unsafe {
        let wide = libc::mmap(
            ptr::null_mut(),
            len + HUGE_PAGE,
            libc::PROT_NONE,
            kind,
            -1,
            0,
        );
        let wide = mapped(wide)?;
        let before = wide.addr().next_multiple_of(HUGE_PAGE) - wide.addr();
        if before != 0 {
            libc::munmap(wide.cast(), before);
        }
        libc::munmap(wide.add(before + len).cast(), HUGE_PAGE - before);
        Ok(wide.add(before))
    }
}

impl Mapping {
    fn new(file: &File, range: Range<u64>, access: i32, kind: i32) -> io::Result<Self> {
        let aligned = range.end - range.start >= ALIGN_FROM;
        let unit = if aligned { HUGE } else { PAGE };
        let offset = range.start / unit * unit;
        let (len, skip) = (
            range.end.next_multiple_of(unit) - offset,
            range.start - offset,
        );
        let (len, skip) = (len as usize, skip as usize);
        let (place, kind) = match aligned {
            true => (reserve(len)?, kind | libc::MAP_FIXED),
            false => (ptr::null_mut(), kind),
        };
        // SAFETY: the kernel chooses the address, or it is our own reservation.
        let base = mapped(unsafe {
            libc::mmap(
                place.cast(),
                len,
                access,
                kind,
                file.as_raw_fd(),
                offset.cast_signed(),
            )
        });
        // After a failure the reservation may be gone and its address reused, so it is left alone.
        base.map(|base| Self { base, len, skip })
    }

    /// A mapping that every process sees alike.
    pub fn shared(file: &File, range: Range<u64>, writable: bool) -> io::Result<Self> {
        let access = libc::PROT_READ | if writable { libc::PROT_WRITE } else { 0 };
        let mapping = Self::new(file, range, access, libc::MAP_SHARED)?;
        // A core dump would read every hole, and so fill it.
        mapping.advise(0..(mapping.len - mapping.skip) as u64, libc::MADV_DONTDUMP);
        Ok(mapping)
    }

    /// A copy-on-write mapping. A page that it has not written still follows the file.
    pub fn private(file: &File, range: Range<u64>) -> io::Result<Self> {
        let access = libc::PROT_READ | libc::PROT_WRITE;
        Self::new(file, range, access, libc::MAP_PRIVATE | libc::MAP_NORESERVE)
    }

    /// The address of the range's first byte.
    #[inline]
    pub fn start(&self) -> *mut u8 {
        self.base.wrapping_add(self.skip)
    }

    /// Advice that changes no contents, about whole pages of the range. A kernel may decline.
    pub(super) fn advise(&self, pages: Range<u64>, advice: i32) {
        assert!(pages.start <= pages.end && pages.end <= (self.len - self.skip) as u64);
        let start = self.start().wrapping_add(pages.start as usize);
        // SAFETY: the pages are ours, and the advice leaves them as they are.
        unsafe { libc::madvise(start.cast(), (pages.end - pages.start) as usize, advice) };
    }

    /// Enters pages in this process's tables at once, which is cheaper than a fault for each. On
    /// tmpfs they come writable.
    pub fn populate(&self, pages: Range<u64>) {
        self.advise(pages, libc::MADV_POPULATE_READ);
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: the mapping is ours, and its users are gone.
        unsafe { libc::munmap(self.base.cast(), self.len) };
    }
}
