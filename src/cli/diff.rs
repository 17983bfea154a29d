//! `dlferry diff`: whether two files hold the same tensors, whatever their formats and layouts.

use std::{
    collections::HashSet,
    path::{Path, PathBuf},
};

use clap::Args;

use super::{
    failure::{Failure, Result},
    input::{Input, Patterns, Raw},
    notes, parse,
    progress::Progress,
    table,
    terminal::{Status, Terminal},
    text,
};
use crate::{
    file::{
        DiffOptions, Finding, Format, Subject,
        jobs::{diff, skipped},
    },
    tensor::bundle::SKELETON,
};

/// Compare two files' tensors by name, whatever their formats
///
/// The comparison is exact unless a tolerance is given. NaN matches NaN, 0 matches -0, and an
/// infinity matches only itself. A tree's structure and plain values are compared exactly, and what
/// else a file holds is compared as bytes. The exit status is 0 if the files match, 1 if they
/// differ, and 2 if they could not be compared.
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

    /// Elements match if |a - b| <= atol + rtol * |b|
    #[arg(long, value_name = "X", default_value_t = 0.0, value_parser = parse::tolerance, allow_hyphen_values = true)]
    atol: f64,

    /// The relative part of that tolerance
    #[arg(long, value_name = "X", default_value_t = 0.0, value_parser = parse::tolerance, allow_hyphen_values = true)]
    rtol: f64,

    /// Count NaN as different from NaN
    #[arg(long)]
    nan_differs: bool,

    /// Let tensors of different dtypes match if their values do
    #[arg(long)]
    ignore_dtype: bool,

    /// Compare the metadata too
    #[arg(long)]
    metadata: bool,

    #[command(flatten)]
    patterns: Patterns,

    /// Print nothing but errors, and stop at the first difference
    #[arg(short, long)]
    quiet: bool,

    #[command(flatten)]
    raw: Raw,
}

fn names_a_format(path: &Path) -> bool {
    Format::from_extension(path).is_some()
        || path.is_dir()
        || path.extension() == Some("json".as_ref())
}

impl Diff {
    pub fn run(self, out: &mut Terminal) -> Result {
        if parse::is_standard(&self.a) && parse::is_standard(&self.b) {
            return Err(Failure::new(
                "only one of the two files can be the standard input",
            ));
        }
        let (a, b) = (self.open(&self.a, &self.b)?, self.open(&self.b, &self.a)?);
        let check_fit = |input| self.raw.layout.check_fit(input, self.raw.dtype);
        check_fit(&a).or_else(|_| check_fit(&b))?;
        let options = DiffOptions {
            atol: self.atol,
            rtol: self.rtol,
            nan_differs: self.nan_differs,
            ignore_dtype: self.ignore_dtype,
            metadata: self.metadata,
            first: self.quiet,
            filter: self.patterns.filter(),
        };
        let (diff, filter) = (diff::Diff::new(&a, &b, &options)?, &options.filter);
        let mut progress = (!self.quiet).then(|| Progress::new("comparing", diff.bytes()));
        let found =
            diff.run(&mut |bytes| progress.iter_mut().for_each(|bar| bar.advance(bytes)))?;
        drop(progress);
        let (unread, found): (Vec<_>, Vec<_>) = found
            .into_iter()
            .partition(|it| it.subject == Subject::Unreadable);
        if !found.is_empty() {
            out.raise(Status::Different);
        }
        unread
            .iter()
            .for_each(|it| out.report(Failure::new(&it.text)));
        if self.quiet {
            return Ok(());
        }
        let extras = diff
            .sides
            .into_iter()
            .flat_map(|side| skipped::entries(side, filter));
        notes::print(
            out,
            extras
                .filter(|entry| !filter.keeps(entry.name))
                .map(skipped::SkippedEntry::note),
        );
        if (a.is_tree() || b.is_tree()) && !filter.keeps(SKELETON) && !filter.gives_up(SKELETON) {
            out.note("the tree's structure and plain values were not compared");
        }
        let row = |Finding {
                       subject,
                       name,
                       text,
                       ..
                   }: &Finding| match subject {
            Subject::Tensor if name.is_empty() && diff.names().len() == 1 => vec![text.clone()],
            Subject::Tensor => vec![text::name(name), text.clone()],
            Subject::Tree => vec![name.clone(), text.clone()],
            other => vec![
                format!("{} {}", other.name(), text::quoted(name)),
                text.clone(),
            ],
        };
        table::print(out, " | ", &Vec::from_iter(found.iter().map(row)))?;
        let failed: HashSet<_> = unread.iter().map(|it| &*it.name).collect();
        let compared = diff.names().filter(|name| !failed.contains(name)).count();
        self.sum_up(out, &found, compared as u64, unread.len() as u64)
    }

    fn sum_up(&self, out: &mut Terminal, found: &[Finding], compared: u64, failed: u64) -> Result {
        let count = |subject| found.iter().filter(|it| it.subject == subject).count() as u64;
        let all = text::counted(compared, "tensor");
        match count(Subject::Tensor) {
            0 if out.status() != Status::Success => write!(out, "{all} matched")?,
            0 if self.atol == 0.0 && self.rtol == 0.0 => write!(out, "no differences in {all}")?,
            0 => write!(out, "no differences beyond the tolerance in {all}")?,
            different => write!(out, "differences in {} of {all}", text::grouped(different))?,
        }
        if failed > 0 {
            write!(out, "; {} could not be compared", text::grouped(failed))?;
        }
        for (subject, what) in [
            (Subject::Skipped, "what was skipped"),
            (Subject::Tree, "the tree"),
            (Subject::Metadata, "the metadata"),
        ] {
            if count(subject) > 0 {
                write!(out, "; {what} differs")?;
            }
        }
        writeln!(out)
    }

    /// The raw options describe both files, unless only the other could be raw by its name.
    fn open(&self, path: &Path, other: &Path) -> Result<Input> {
        match names_a_format(path) && !names_a_format(other) {
            true => self.raw.layout.open_formatted(path, self.raw.dtype, false),
            false => self.raw.layout.open(path, self.raw.dtype, false),
        }
    }
}
