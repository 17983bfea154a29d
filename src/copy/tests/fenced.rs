//! Memory between two pages that fault when they are touched.

use memmap2::MmapMut;

/// A multiple of every page size in use.
pub const PAGE: usize = 64 << 10;

pub struct Fenced(MmapMut);

impl Fenced {
    pub fn new(len: usize) -> Self {
        let mut fenced = Self(MmapMut::map_anon(len.next_multiple_of(PAGE) + 2 * PAGE).unwrap());
        let last = fenced.0.len() - PAGE;
        fenced.forbid(0);
        fenced.forbid(last);
        fenced
    }

    /// Makes the page at `offset` in the whole mapping fault.
    pub fn forbid(&mut self, offset: usize) {
        // SAFETY: the page is part of our own mapping.
        let status = unsafe {
            libc::mprotect(
                self.0.as_mut_ptr().add(offset).cast(),
                PAGE,
                libc::PROT_NONE,
            )
        };
        assert_eq!(status, 0);
    }

    pub fn start(&mut self) -> *mut u8 {
        self.0.as_mut_ptr().wrapping_add(PAGE)
    }
}
