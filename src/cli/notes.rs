//! Telling what a command left out.

use super::{terminal::Terminal, text};
use crate::{
    Bundle,
    file::{
        Filter, Finding, Subject,
        jobs::{finding::Side, skipped},
    },
};

/// The most skipped entries that get a note of their own.
const MOST: usize = 10;

pub fn print(out: &mut Terminal, notes: impl IntoIterator<Item = Finding>) {
    let mut skipped = 0;
    for note in notes {
        skipped += usize::from(note.subject == Subject::Skipped);
        if note.subject != Subject::Skipped || skipped <= MOST {
            out.note(&note.text);
        }
    }
    if let Some(more @ 1..) = skipped.checked_sub(MOST) {
        let more = text::grouped(more as u64);
        out.note(&format!("skipped {more} more, which `dlferry info` lists"));
    }
}

/// Says that a command which was given a whole file did nothing with what that holds besides tensors.
pub fn skipped(out: &mut Terminal, bundle: &Bundle, filter: &Filter) {
    let entries = skipped::entries(
        Side {
            bundle,
            position: 0,
        },
        filter,
    );
    print(out, entries.into_iter().map(skipped::SkippedEntry::note));
}
