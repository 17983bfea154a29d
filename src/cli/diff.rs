//! `dlferry diff`: whether two files hold the same tensors, whatever their formats and layouts.

use std::{
    collections::{BTreeSet, HashSet},
    path::{Path, PathBuf},
};

use clap::Args;

use super::{
    compare::{Comparison, Gap, Tolerance},
    failure::Result,
    info,
    input::{Filter, Header, Input, Raw},
    progress::Progress,
    table::Table,
    terminal::{Status, Terminal},
    text,
};
use crate::file::Format;

/// Compare two files' tensors by name, whatever their formats
///
/// The comparison is exact unless a tolerance is given. NaN matches NaN, 0 matches -0, and an
/// infinity matches only itself. The exit status is 0 if the files match, 1 if they differ, and 2
/// if they could not be compared.
#[derive(Args)]
#[command(after_help = "\
Examples:
  dlferry diff old.npz new.safetensors
  dlferry diff full.safetensors half.safetensors --ignore-dtype --rtol 1e-3 --atol 1e-6
  dlferry diff output.bin expected.npy --dtype float32 --shape 8,1000")]
pub struct Diff {
    /// A tensor file, or a sharded checkpoint's index or folder
    a: PathBuf,

    /// Another, which --rtol is relative to
    b: PathBuf,

    #[command(flatten)]
    tolerance: Tolerance,

    /// Let tensors of different dtypes match if their values do
    #[arg(long)]
    ignore_dtype: bool,

    /// Compare the metadata too
    #[arg(long)]
    metadata: bool,

    #[command(flatten)]
    filter: Filter,

    /// Print nothing but errors, and stop at the first difference
    #[arg(short, long)]
    quiet: bool,

    #[command(flatten)]
    raw: Raw,
}

/// One tensor of one of the two files.
type Side<'a> = (&'a Input, &'a str);

/// A tensor, by its name in each file that has it.
enum Pair<'a> {
    Both(&'a str, &'a str),
    Only(Side<'a>),
}

fn names_a_format(path: &Path) -> bool {
    Format::from_extension(path).is_some()
        || path.is_dir()
        || path.extension() == Some("json".as_ref())
}

/// The index of the element at a row-major position.
fn unravel(mut position: u64, shape: &[i64]) -> Vec<i64> {
    let mut index = vec![0; shape.len()];
    for (entry, &extent) in index.iter_mut().zip(shape).rev() {
        *entry = (position % extent as u64) as i64;
        position /= extent as u64;
    }
    index
}

impl Diff {
    pub fn run(self, out: &mut Terminal) -> Result {
        let (a, b) = (self.open(&self.a, &self.b)?, self.open(&self.b, &self.a)?);
        let pairs = self.pairs(&a, &b)?;
        let bytes = |pair: &Pair<'_>| match pair {
            Pair::Both(name, _) => a.bytes(&[name]),
            Pair::Only(_) => 0,
        };
        let mut progress =
            (!self.quiet).then(|| Progress::new("comparing", pairs.iter().map(bytes).sum()));
        let (mut table, mut errors, mut different) = (Table::new(&["", ""]), Vec::new(), 0u64);
        for pair in &pairs {
            let (name, findings) = match *pair {
                Pair::Both(x, y) => (x.max(y), self.compare((&a, x), (&b, y), &mut progress)),
                Pair::Only((input, name)) => (
                    name,
                    Ok(vec![format!("only in {}", text::path(&input.path))]),
                ),
            };
            match findings {
                Ok(findings) if findings.is_empty() => {}
                Ok(findings) => {
                    different += 1;
                    let label = (!name.is_empty() || pairs.len() > 1).then(|| text::name(name));
                    table.row(label.into_iter().chain([findings.join("; ")]));
                    out.raise(Status::Different);
                    if self.quiet {
                        break;
                    }
                }
                Err(error) => errors.push(error),
            }
        }
        drop(progress);
        let metadata_differs = self.metadata && compare_metadata(&a, &b, &mut table);
        if metadata_differs {
            out.raise(Status::Different);
        }
        let unread = errors.len() as u64;
        errors.into_iter().for_each(|error| out.report(error));
        if self.quiet {
            return Ok(());
        }
        table.print(out)?;
        let all = text::counted(pairs.len() as u64 - unread, "tensor");
        match different {
            0 if self.tolerance.is_exact() => write!(out, "no differences in {all}")?,
            0 => write!(out, "no differences beyond the tolerance in {all}")?,
            _ => write!(out, "differences in {} of {all}", text::grouped(different))?,
        }
        if unread > 0 {
            write!(out, "; {} could not be compared", text::grouped(unread))?;
        }
        writeln!(
            out,
            "{}",
            if metadata_differs {
                "; the metadata differs"
            } else {
                ""
            }
        )
    }

    /// The raw options describe both files, unless only the other could be raw by its name.
    fn open(&self, path: &Path, other: &Path) -> Result<Input> {
        match names_a_format(path) && !names_a_format(other) {
            true => Input::open(path),
            false => self.raw.open(path),
        }
    }

    fn pairs<'a>(&self, a: &'a Input, b: &'a Input) -> Result<Vec<Pair<'a>>> {
        let (mut left, mut right) = (a.names(), b.names());
        self.filter.check(&[&left[..], &right[..]].concat())?;
        for names in [&mut left, &mut right] {
            if *names != [""] {
                names.retain(|name| self.filter.keeps(name));
            }
        }
        // A tensor with no name can only be meant for the other file's single tensor.
        if let (&[x], &[y]) = (&left[..], &right[..])
            && (x.is_empty() || y.is_empty())
        {
            return Ok(vec![Pair::Both(x, y)]);
        }
        let mut unpaired: HashSet<_> = right.iter().copied().collect();
        let mut pairs: Vec<_> = (left.into_iter())
            .map(|name| match unpaired.remove(name) {
                true => Pair::Both(name, name),
                false => Pair::Only((a, name)),
            })
            .collect();
        right.retain(|name| unpaired.contains(name));
        pairs.extend(right.into_iter().map(|name| Pair::Only((b, name))));
        Ok(pairs)
    }

    /// Each way in which two tensors differ.
    fn compare(
        &self,
        a: Side<'_>,
        b: Side<'_>,
        progress: &mut Option<Progress>,
    ) -> crate::Result<Vec<String>> {
        let (x, y) = (a.0.header(a.1)?, b.0.header(b.1)?);
        let mut findings = Vec::new();
        if x.dtype != y.dtype && !self.ignore_dtype {
            findings.push(format!("dtype {} vs {}", x.dtype, y.dtype));
        }
        if x.shape != y.shape {
            findings.push(format!("shape {:?} vs {:?}", x.shape, y.shape));
            return Ok(findings);
        }
        let in_order = x.in_order && y.in_order;
        let len = Header { in_order, ..x }
            .piece()
            .min(Header { in_order, ..y }.piece());
        let mut comparison = Comparison::default();
        for (left, right) in a.0.pieces(a.1, len)?.zip(b.0.pieces(b.1, len)?) {
            let (left, right) = (left?, right?);
            comparison.add(&left, &right, &self.tolerance)?;
            if let Some(progress) = progress {
                progress.advance(left.nbytes());
            }
            if self.quiet && comparison.different > 0 {
                break;
            }
        }
        if findings.len() == 1 && comparison.worst.is_none() {
            findings.push("the values match, which --ignore-dtype accepts".into());
        }
        findings.extend(describe(&comparison, x, y)?);
        Ok(findings)
    }
}

fn describe(
    comparison: &Comparison,
    a: Header<'_>,
    b: Header<'_>,
) -> crate::Result<Option<String>> {
    let Some(worst) = comparison.worst else {
        return Ok(None);
    };
    let nan = match comparison.undefined {
        0 => String::new(),
        count => format!(" ({} with NaN)", text::grouped(count)),
    };
    let which = match worst.gap {
        Gap::Undefined => "first".into(),
        Gap::Whole(gap) => format!("by up to {gap}"),
        Gap::Real(gap) => format!("by up to {}", text::rounded(gap, 4)),
    };
    // Each is exact in its own dtype, but two dtypes can give different values the same digits.
    let (mut left, mut right) = (worst.a.text(a.dtype)?, worst.b.text(b.dtype)?);
    if left == right {
        (left, right) = (worst.a.wide_text()?, worst.b.wide_text()?);
    }
    Ok(Some(format!(
        "{} of {} {}{nan}, {which} at {:?}: {left} vs {right}",
        text::grouped(comparison.different),
        text::grouped(a.elements()),
        if comparison.different == 1 {
            "differs"
        } else {
            "differ"
        },
        unravel(worst.position, a.shape),
    )))
}

/// Adds a row for each key that differs, and says whether there was one.
fn compare_metadata(a: &Input, b: &Input, table: &mut Table) -> bool {
    let [left, right] = [a, b].map(|input| info::metadata_entries(input.metadata()));
    let mut keys: BTreeSet<_> = left.keys().chain(right.keys()).collect();
    keys.retain(|key| left.get(*key) != right.get(*key));
    for &key in &keys {
        let finding = match (left.get(key), right.get(key)) {
            (Some(x), Some(y)) => {
                format!("{} vs {}", info::metadata_cell(x), info::metadata_cell(y))
            }
            (Some(_), None) => format!("only in {}", text::path(&a.path)),
            (None, _) => format!("only in {}", text::path(&b.path)),
        };
        table.row([format!("metadata {}", text::quoted(key)), finding]);
    }
    !keys.is_empty()
}
