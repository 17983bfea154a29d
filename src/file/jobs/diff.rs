//! Whether two bundles hold the same, whatever their formats and layouts.

use std::collections::{BTreeSet, HashSet};

use super::{
    compare::{Comparison, Tolerance},
    filter::Filter,
    finding::{Finding, Refusal, Side, Subject},
    metadata, skipped,
    summary::Advance,
    tree,
};
use crate::{
    Bundle, ErrorKind, Result, Skipped, error::bail, file::member::Member, tensor::bundle::SKELETON,
};

/// How to [compare](diff). The default is exact.
#[derive(Debug, Clone, PartialEq, Default)]
#[non_exhaustive]
pub struct DiffOptions {
    /// Elements match if |a - b| <= atol + rtol * |b|.
    pub atol: f64,
    /// The relative part of that tolerance.
    pub rtol: f64,
    /// Count NaN as different from NaN.
    pub nan_differs: bool,
    /// Let tensors of different dtypes match if their values do.
    pub ignore_dtype: bool,
    /// Compare the metadata too.
    pub metadata: bool,
    /// Stop at the first difference, whose count of elements is then not complete.
    pub first: bool,
    /// The tensors to compare.
    pub filter: Filter,
}

/// Each way in which two bundles differ, with their tensors paired by name. They match if there is none.
///
/// NaN matches NaN, 0 matches -0, and an infinity matches only itself. A tree's structure and plain values
/// are compared exactly, and what else a file holds is compared as bytes.
pub fn diff(a: &Bundle, b: &Bundle, options: &DiffOptions) -> Result<Vec<Finding>> {
    for (name, value) in [("atol", options.atol), ("rtol", options.rtol)] {
        if !(value.is_finite() && value >= 0.0) {
            bail!(
                Invalid,
                "{name} is {value}; it must be a number that is at least 0"
            );
        }
    }
    Diff::new(a, b, options)
        .map_err(Refusal::joined)?
        .run(&mut drop)
}

/// A tensor, by its name in each file that has it.
enum Pair<'a> {
    Both(&'a str, &'a str),
    Only(Side<'a>, &'a str),
}

pub(crate) struct Diff<'a> {
    pub sides: [Side<'a>; 2],
    pairs: Vec<Pair<'a>>,
    options: &'a DiffOptions,
}

/// What has been found so far.
struct Findings {
    all: Vec<Finding>,
    stops_at_first: bool,
    differs: bool,
}

impl Findings {
    fn is_enough(&self) -> bool {
        self.stops_at_first && self.differs
    }

    /// A failure that is about one thing does not stop the rest.
    fn add(&mut self, name: &str, found: Result<impl IntoIterator<Item = Finding>>) -> Result<()> {
        match found {
            Ok(found) => {
                let before = self.all.len();
                self.all.extend(found);
                self.differs |= self.all.len() > before;
            }
            Err(error) if matches!(error.kind(), ErrorKind::Cancelled | ErrorKind::NoMemory) => {
                return Err(error);
            }
            Err(error) => self
                .all
                .push(Finding::new(Subject::Unreadable, name, error.message())),
        }
        Ok(())
    }
}

fn joined(subject: Subject, name: &str, texts: Vec<String>) -> Option<Finding> {
    (!texts.is_empty()).then(|| Finding::new(subject, name, texts.join("; ")))
}

impl<'a> Diff<'a> {
    pub fn new(a: &'a Bundle, b: &'a Bundle, options: &'a DiffOptions) -> Result<Self, Refusal> {
        let (filter, sides) = (
            &options.filter,
            [(a, 0), (b, 1)].map(|(bundle, position)| Side { bundle, position }),
        );
        let [mut left, mut right] = [a, b].map(|bundle| filter.candidates(bundle));
        let skipped = a.skipped().iter().chain(b.skipped()).map(Skipped::name);
        filter.check(&Vec::from_iter(
            left.iter().chain(&right).copied().chain(skipped),
        ))?;
        for names in [&mut left, &mut right] {
            if *names != [""] {
                names.retain(|name| filter.keeps(name));
            }
        }
        let pairs = match (&left[..], &right[..]) {
            // A tensor with no name can only be meant for the other file's single tensor.
            (&[x], &[y]) if x.is_empty() || y.is_empty() => vec![Pair::Both(x, y)],
            _ => {
                let seen: HashSet<_> = left.iter().copied().collect();
                right.retain(|name| !seen.contains(name));
                let pair = |name, own, other: &Bundle| match other.contains(name) {
                    true => Pair::Both(name, name),
                    false => Pair::Only(own, name),
                };
                let left = left.into_iter().map(|name| pair(name, sides[0], b));
                left.chain(right.into_iter().map(|name| pair(name, sides[1], a)))
                    .collect()
            }
        };
        Ok(Self {
            sides,
            pairs,
            options,
        })
    }

    /// The names of the tensors, as the findings have them.
    pub fn names(&self) -> impl ExactSizeIterator<Item = &'a str> {
        self.pairs.iter().map(|pair| match *pair {
            Pair::Both(x, y) => x.max(y),
            Pair::Only(_, name) => name,
        })
    }

    /// The bytes that will be read of the first file.
    pub fn bytes(&self) -> u128 {
        let bytes = |pair: &Pair<'_>| match pair {
            Pair::Both(name, _) => {
                Member::named(self.sides[0].bundle, name).map_or(0, Member::bytes)
            }
            Pair::Only(..) => 0,
        };
        self.pairs.iter().map(bytes).sum()
    }

    pub fn run(&self, advance: Advance<'_>) -> Result<Vec<Finding>> {
        let ([a, b], DiffOptions { filter, first, .. }) = (self.sides, self.options);
        let mut found = Findings {
            all: Vec::new(),
            stops_at_first: *first,
            differs: false,
        };
        for (pair, name) in self.pairs.iter().zip(self.names()) {
            let finding = match *pair {
                _ if found.is_enough() => break,
                Pair::Both(x, y) => (Member::named(a.bundle, x))
                    .and_then(|x| self.compare(name, x, Member::named(b.bundle, y)?, advance)),
                Pair::Only(side, name) => {
                    (Member::named(side.bundle, name).map_or(Ok(()), Member::verify)).map(|()| {
                        Some(Finding::new(
                            Subject::Tensor,
                            name,
                            format!("only in {side}"),
                        ))
                    })
                }
            };
            found.add(name, finding)?;
        }
        let [left, right] = self.sides.map(|side| {
            Vec::from_iter(
                skipped::entries(side, filter)
                    .into_iter()
                    .filter(|entry| filter.keeps(entry.name)),
            )
        });
        for (entry, other) in skipped::pairs(left, right) {
            if !found.is_enough() {
                let texts = other.map_or_else(
                    || Ok(vec![format!("only in {}", entry.side)]),
                    |y| entry.compare(y),
                );
                found.add(
                    entry.name,
                    texts.map(|texts| joined(Subject::Skipped, entry.name, texts)),
                )?;
            }
        }
        if filter.keeps(SKELETON) && !found.is_enough() {
            found.add(SKELETON, tree::compare(a, b))?;
        }
        if self.options.metadata && !found.is_enough() {
            found.add("", compare_metadata(a, b))?;
        }
        Ok(found.all)
    }

    /// How two tensors differ, if they do.
    fn compare(
        &self,
        name: &str,
        a: Member<'_>,
        b: Member<'_>,
        advance: Advance<'_>,
    ) -> Result<Option<Finding>> {
        let DiffOptions {
            atol,
            rtol,
            nan_differs,
            ignore_dtype,
            first,
            ..
        } = *self.options;
        let (x, y, mut texts) = (a.info, b.info, Vec::new());
        if x.dtype != y.dtype && !ignore_dtype {
            texts.push(format!("dtype {} vs {}", x.dtype, y.dtype));
        }
        if x.shape != y.shape {
            texts.push(format!("shape {:?} vs {:?}", x.shape, y.shape));
            return a
                .verify()
                .and(b.verify())
                .map(|()| joined(Subject::Tensor, name, texts));
        }
        let in_order = a.in_order() && b.in_order();
        let len = a.piece_len(in_order).min(b.piece_len(in_order));
        let (tolerance, mut comparison) = (
            Tolerance {
                atol,
                rtol,
                nan_differs,
            },
            Comparison::default(),
        );
        for (left, right) in a.pieces(len)?.zip(b.pieces(len)?) {
            let (left, right) = (left?, right?);
            comparison.add(&left, &right, &tolerance)?;
            advance(left.nbytes());
            if first && comparison.different > 0 {
                a.verify().and(b.verify())?;
                break;
            }
        }
        if texts.len() == 1 && comparison.different == 0 {
            let option = self.options.filter.option("ignore_dtype");
            texts.push(format!("the values match, which {option} accepts"));
        }
        texts.extend(comparison.describe(a, b)?);
        let (elements, largest) = (comparison.different, comparison.largest());
        Ok(joined(Subject::Tensor, name, texts).map(|finding| Finding {
            elements,
            largest,
            ..finding
        }))
    }
}

/// A finding for each key that differs, of those that a copy would get.
fn compare_metadata(a: Side<'_>, b: Side<'_>) -> Result<Vec<Finding>> {
    let entries = |side: Side<'_>| {
        Ok::<_, crate::Error>(metadata::entries(
            metadata::of_file(side.bundle)?.as_deref().unwrap_or("{}"),
        ))
    };
    let (left, right, mut found) = (entries(a)?, entries(b)?, Vec::new());
    for key in BTreeSet::from_iter(left.keys().chain(right.keys())) {
        let text = match (left.get(key), right.get(key)) {
            (x, y) if x == y => continue,
            (Some(x), Some(y)) => format!("{} vs {}", metadata::cell(x), metadata::cell(y)),
            (Some(_), None) => format!("only in {a}"),
            (None, _) => format!("only in {b}"),
        };
        found.push(Finding::new(Subject::Metadata, key, text));
    }
    Ok(found)
}
