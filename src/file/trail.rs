//! Keeping a pass through a large file in bounded memory.

use std::ops::Range;

use super::source::Source;

/// Follows a pass through a source, and releases the mapped pages that it leaves behind, so that
/// the pass takes the same resident memory whatever the file's size.
pub(super) struct Trail {
    source: Source,
    touched: Option<Range<usize>>,
}

impl Trail {
    /// The most of a mapping that a pass keeps resident.
    pub const LENGTH: usize = 16 << 20;
    /// How much a pass may read between two calls of [`Self::reach`].
    pub const STEP: usize = 256 << 10;

    pub fn new(source: &Source) -> Self {
        Self {
            source: source.clone(),
            touched: None,
        }
    }

    /// Notes that the pass is about to read at `position`.
    pub fn reach(&mut self, position: usize) {
        let touched = self.touched.get_or_insert(position..position);
        *touched = touched.start.min(position)..touched.end.max(position);
        if touched.len() > Self::LENGTH {
            self.release();
            self.touched = Some(position..position);
        }
    }

    pub fn release(&mut self) {
        if let (Source::Mapped(mapping), Some(touched)) = (&self.source, self.touched.take()) {
            mapping.release(touched);
        }
    }
}
