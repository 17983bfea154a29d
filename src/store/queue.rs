//! The oldest object under a prefix.
//!
//! Objects join the chain only at its end, so what was passed over once need not be looked at
//! again. A client remembers how far it got, and a queue stays fast behind any number of others.

use super::{chain::Chain, format::SEALED, lock::Table};
use crate::error::Result;

/// A mark is left after passing this many objects.
const STRIDE: u32 = 16;
/// How many prefixes are remembered.
const PREFIXES: usize = 64;

/// The slot and sequence number of an object up to which no key has some prefix.
type Mark = (u32, u64);

/// The marks of the prefixes that were last used.
#[derive(Default)]
pub(super) struct Bookmarks(Vec<(Box<str>, Vec<Mark>)>);

impl Table<'_> {
    /// The checked slot of the oldest object whose key starts with `prefix`.
    pub fn oldest(&self, prefix: &str) -> Result<Option<u32>> {
        let holds = |&(slot, sequence): &Mark| {
            let record = self.region.record(slot);
            record.state() == SEALED && record.sequence.get() == sequence
        };
        let known = {
            let books = &mut self.client.local().bookmarks.0;
            let at = books.iter().rposition(|book| &*book.0 == prefix);
            at.map(|at| books.remove(at))
        };
        let (name, mut marks) = known.map_or((None, Vec::new()), |book| (Some(book.0), book.1));
        while marks.pop_if(|mark| !holds(mark)).is_some() {}
        if marks.len() > 2 * (self.region.slots_used() / STRIDE) as usize {
            marks.retain(holds);
        }

        let mut passed = 0;
        let start = marks.last().map_or(0, |mark| mark.0);
        let found = self.walk(Chain::Sealed, start, |slot| {
            let record = self.region.record(slot);
            if record.key().starts_with(prefix.as_bytes()) {
                return Ok(Some(slot));
            }
            passed += 1;
            if passed % STRIDE == 0 {
                marks.push((slot, record.sequence.get()));
            }
            Ok(None)
        })?;

        if !marks.is_empty() {
            let books = &mut self.client.local().bookmarks.0;
            if books.len() == PREFIXES {
                books.remove(0);
            }
            books.push((name.unwrap_or_else(|| prefix.into()), marks));
        }
        Ok(found)
    }
}
