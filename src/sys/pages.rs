//! Advice to the kernel about anonymous memory.

/// The size and alignment of a transparent huge page.
pub(crate) const HUGE_PAGE: usize = 2 << 20;

/// Asks for huge pages behind the whole ones in a range that starts on a [`HUGE_PAGE`] boundary.
/// Faulting small pages in costs more than copying into them. A kernel may decline.
pub(crate) fn prefer_huge(start: *mut u8, len: usize) {
    // SAFETY: this advice changes neither the contents nor the validity of any memory.
    unsafe { libc::madvise(start.cast(), len - len % HUGE_PAGE, libc::MADV_HUGEPAGE) };
}
