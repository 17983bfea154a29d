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
        // SAFETY: the page is part of our own mapping, and nothing refers to it.
        unsafe { crate::sys::map::forbid(self.0.as_mut_ptr().add(offset), PAGE) }.unwrap();
    }

    pub fn start(&mut self) -> *mut u8 {
        self.0.as_mut_ptr().wrapping_add(PAGE)
    }
}
