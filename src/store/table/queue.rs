//! The oldest object under a prefix.
//!
//! Objects join the chain only at its end, so what was passed over once need not be looked at
//! again. Bookmarks remember how far a search got, and a queue stays fast behind any number of others.

use super::{chain::Chain, records::Records};
use crate::{error::Result, store::layout::SEALED};

/// A mark is left after passing this many objects.
const STRIDE: u32 = 16;
/// How many prefixes are remembered.
const PREFIXES: usize = 64;

/// The slot and sequence number of an object up to which no key has some prefix.
type Mark = (u32, u64);

/// The marks of the prefixes that were last used.
#[derive(Default)]
pub(crate) struct Bookmarks(Vec<(Box<str>, Vec<Mark>)>);

impl Bookmarks {
    /// The checked slot of the oldest object whose key starts with `prefix`.
    pub fn oldest(&mut self, records: Records<'_>, prefix: &str) -> Result<Option<u32>> {
        let holds = |&(slot, sequence): &Mark| {
            let record = records.region.record(slot);
            record.state() == SEALED && record.sequence.get() == sequence
        };
        let known = self.0.iter().rposition(|book| &*book.0 == prefix);
        let (name, marks) = known.map(|at| self.0.remove(at)).unzip();
        let mut marks = marks.unwrap_or_default();
        while marks.pop_if(|mark| !holds(mark)).is_some() {}
        if marks.len() > 2 * (records.region.slots_used() / STRIDE) as usize {
            marks.retain(holds);
        }

        let mut passed = 0;
        let start = marks.last().map_or(0, |mark| mark.0);
        let found = Chain::Sealed.walk(records, start, |slot| {
            let record = records.region.record(slot);
            if record.key().bytes.starts_with(prefix.as_bytes()) {
                return Ok(Some(slot));
            }
            passed += 1;
            if passed % STRIDE == 0 {
                marks.push((slot, record.sequence.get()));
            }
            Ok(None)
        })?;

        if !marks.is_empty() {
            if self.0.len() == PREFIXES {
                self.0.remove(0);
            }
            self.0.push((name.unwrap_or_else(|| prefix.into()), marks));
        }
        Ok(found)
    }
}
