//! Keeping a pass through a large file in bounded memory.

use std::ops::Range;

use super::source::Source;

/// The part of a source that a pass has touched. The mapped pages that it leaves behind are
/// released, so that the pass takes the same resident memory whatever the file's size.
#[derive(Default)]
pub(crate) struct ResidentWindow(Option<Range<usize>>);

impl ResidentWindow {
    /// The most of a mapping that a pass keeps resident.
    pub const LENGTH: usize = 16 << 20;

    /// Notes that the pass is about to read at `position`.
    pub fn reach(&mut self, source: &Source, position: usize) {
        let touched = self.0.get_or_insert(position..position);
        *touched = touched.start.min(position)..touched.end.max(position);
        if touched.len() > Self::LENGTH {
            self.release(source);
            self.0 = Some(position..position);
        }
    }

    pub fn release(&mut self, source: &Source) {
        if let (Source::Mapped(mapping), Some(touched)) = (source, self.0.take()) {
            mapping.release(touched);
        }
    }
}
