//! What a file holds besides its tensors: listing it, remarking on it, and comparing it.

use std::collections::HashMap;

use super::{
    compare,
    filter::Filter,
    finding::{Finding, Side, Subject},
    text,
};
use crate::{Result, file::member::Member};

/// The bytes that are compared at a time.
const PIECE: usize = 1 << 20;

/// An entry of a file's [`Bundle::skipped`](crate::Bundle::skipped).
#[derive(Clone, Copy)]
pub struct SkippedEntry<'a> {
    pub side: Side<'a>,
    index: usize,
    pub name: &'a str,
    pub cause: &'a str,
}

/// Those that `exclude` does not name. An `only` is about tensors, and one may be in any of them.
pub fn entries<'a>(side: Side<'a>, filter: &Filter) -> Vec<SkippedEntry<'a>> {
    let all = side.bundle.skipped().iter().enumerate();
    all.filter(|(_, skipped)| !filter.excludes(skipped.name()))
        .map(|(index, skipped)| SkippedEntry {
            side,
            index,
            name: skipped.name(),
            cause: skipped.cause(),
        })
        .collect()
}

/// Pairs two files' entries by name, and in order where a name is repeated.
pub fn pairs<'a>(
    left: Vec<SkippedEntry<'a>>,
    right: Vec<SkippedEntry<'a>>,
) -> Vec<(SkippedEntry<'a>, Option<SkippedEntry<'a>>)> {
    let mut unpaired = HashMap::<_, Vec<_>>::new();
    for entry in right.into_iter().rev() {
        unpaired.entry(entry.name).or_default().push(entry);
    }
    let paired = |entry: SkippedEntry<'a>| (entry, unpaired.get_mut(entry.name).and_then(Vec::pop));
    let mut pairs: Vec<_> = left.into_iter().map(paired).collect();
    let mut rest: Vec<_> = unpaired.into_values().flatten().collect();
    rest.sort_by_key(|entry| entry.index);
    pairs.extend(rest.into_iter().map(|entry| (entry, None)));
    pairs
}

impl SkippedEntry<'_> {
    pub fn size(self) -> Result<u64> {
        Ok(Member::skipped(self.side.bundle, self.index)?.elements())
    }

    /// Says that a job which was given a whole file did nothing with it.
    pub fn note(self) -> Finding {
        let Self {
            side, name, cause, ..
        } = self;
        Finding::new(
            Subject::Skipped,
            name,
            format!("skipped {name:?} in {side}: {cause}"),
        )
    }

    /// Each way in which the two differ.
    pub fn compare(self, other: Self) -> Result<Vec<String>> {
        let (mut findings, sizes) = (Vec::new(), [self.size()?, other.size()?]);
        if self.cause != other.cause {
            findings.push(format!("{:?} vs {:?}", self.cause, other.cause));
        }
        if sizes[0] != sizes[1] {
            let [left, right] = sizes.map(text::grouped);
            findings.push(format!("{left} vs {right} bytes"));
            return Ok(findings);
        }
        let pieces = |entry: Self| Member::skipped(entry.side.bundle, entry.index)?.pieces(PIECE);
        let mut first = None;
        // This goes on to the end, where a checksum is checked.
        for ((left, right), start) in pieces(self)?.zip(pieces(other)?).zip((0..).step_by(PIECE)) {
            let (left, right) = (left?, right?);
            let (left, right) = (compare::bytes(&left), compare::bytes(&right));
            if first.is_none() && left != right {
                first = (left.iter().zip(right).position(|(a, b)| a != b)).map(|at| start + at);
            }
        }
        let place = |at| format!("the bytes differ, first at {}", text::grouped(at as u64));
        findings.extend(first.map(place));
        Ok(findings)
    }
}
