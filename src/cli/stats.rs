//! `dlferry stats`: the range, the mean, the oddities and a histogram of each tensor.

use std::{collections::HashSet, path::PathBuf};

use clap::Args;
use serde_json::value::RawValue;

use super::{
    failure::Result,
    input::{Patterns, Raw},
    json::{self, Object},
    notes,
    progress::Progress,
    table,
    terminal::Terminal,
    text,
    values::{Kind, Number},
};
use crate::{
    DType, Scalar,
    file::{Member, Spread, Stats as Summary, jobs::summary::summarise},
};

/// The characters of a histogram's longest bar.
const BAR: u64 = 40;
/// The significant digits of a table's figures.
const DIGITS: usize = 5;
const TITLES: &str = "name | dtype | >min | >max | >mean | >std | >nan | >inf | histogram";

/// Summarise each tensor: min, max, mean, NaN and infinity counts, and a histogram
///
/// NaN and infinities are counted, and left out of the other figures. A complex number counts as
/// its magnitude. One tensor is shown in detail, and several as a table.
#[derive(Args)]
#[command(after_help = "\
Examples:
  dlferry stats model.safetensors --only '*.weight'
  dlferry stats model.safetensors wte.weight --bins 30")]
pub struct Stats {
    /// A tensor file, or a sharded checkpoint's index or folder
    file: PathBuf,

    /// The tensor's name [default: every tensor]
    #[arg(conflicts_with_all = ["only", "exclude"])]
    name: Option<String>,

    #[command(flatten)]
    patterns: Patterns,

    /// The most bins in a histogram
    #[arg(long, value_name = "N", default_value_t = 10, value_parser = clap::value_parser!(u16).range(1..=1000))]
    bins: u16,

    /// Print JSON
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    raw: Raw,
}

impl Stats {
    pub fn run(self, out: &mut Terminal) -> Result {
        let input = self.raw.open(&self.file, false)?;
        let filter = self.patterns.filter();
        let names = filter.select(&input, self.name.as_deref())?;
        let mut progress = Progress::new("reading", 2 * input.bytes(&names));
        let mut advance = |bytes| progress.advance(bytes);
        let mut measure = |member| Ok((member, summarise(member, self.bins.into(), &mut advance)?));
        let (mut tensors, mut errors) = (Vec::new(), Vec::new());
        for name in &names {
            match input.member(name).and_then(&mut measure) {
                Ok(tensor) => tensors.push(tensor),
                Err(error) => errors.push(error),
            }
        }
        drop(progress);
        let printed = match &tensors[..] {
            _ if self.json => json::print_list(out, "tensors", tensors.iter().map(record)),
            [] if names.is_empty() => writeln!(out, "no tensors"),
            [(member, summary)] => print_detail(out, *member, summary),
            _ => table::print(out, TITLES, &Vec::from_iter(tensors.iter().map(row))),
        };
        errors.into_iter().for_each(|error| out.report(error));
        if self.name.is_none() {
            notes::skipped(out, &input, &filter);
        }
        printed
    }
}

fn short(number: Scalar, digits: usize) -> String {
    match number.into() {
        Number::Integer(value) => value.to_string(),
        other => text::rounded(other.real(), digits),
    }
}

/// A bin that has anything in it is never blank, so that outliers show.
fn scaled(counts: &[u64], full: u64) -> impl Iterator<Item = usize> {
    let most = counts.iter().copied().max().unwrap_or(0).max(1);
    (counts.iter())
        .map(move |&count| (u128::from(count) * u128::from(full)).div_ceil(most.into()) as usize)
}

fn row((member, summary): &(Member<'_>, Summary)) -> Vec<String> {
    const LEVELS: [char; 9] = [' ', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
    let mut row = vec![text::name(member.name), member.info.dtype.to_string()];
    let mut sparkline = String::new();
    if let Some(spread) = &summary.spread {
        row.extend([spread.min, spread.max].map(|figure| short(figure, DIGITS)));
        row.extend([spread.mean, spread.deviation].map(|figure| text::rounded(figure, DIGITS)));
        sparkline.extend(scaled(&spread.counts, 8).map(|level| LEVELS[level]));
    } else {
        row.extend(["-"; 4].map(String::from));
    }
    row.extend([summary.nan, summary.infinite].map(text::grouped));
    row.push(sparkline);
    row
}

fn histogram(spread: &Spread) -> Vec<[String; 3]> {
    let labels = |digits| spread.edges.iter().map(move |&edge| short(edge, digits));
    let distinct =
        |digits: &usize| labels(*digits).collect::<HashSet<_>>().len() == spread.edges.len();
    let digits = (4..17).find(distinct).unwrap_or(17);
    (labels(digits)
        .zip(&spread.counts)
        .zip(scaled(&spread.counts, BAR)))
    .map(|((label, &count), length)| [label, text::grouped(count), "█".repeat(length)])
    .collect()
}

fn print_detail(out: &mut Terminal, member: Member<'_>, summary: &Summary) -> Result {
    let dtype = member.info.dtype;
    let complex = Kind::of(dtype) == Kind::Complex;
    let title = text::title(member.name, dtype, &member.info.shape);
    out.heading(&(title + if complex { ", by magnitude" } else { "" }))?;
    let mut rows = Vec::new();
    let mut row = |label: &str, value| rows.push([label.into(), value]);
    row("elements", text::grouped(member.elements()));
    if let Some(spread) = &summary.spread {
        let dtype = if complex { DType::FLOAT64 } else { dtype };
        row("min", Number::from(spread.min).text(dtype)?);
        row("max", Number::from(spread.max).text(dtype)?);
        row("mean", text::rounded(spread.mean, 8));
        row("std", text::rounded(spread.deviation, 8));
    }
    row("zeros", text::grouped(summary.zeros));
    row("nan", text::grouped(summary.nan));
    row("inf", text::grouped(summary.infinite));
    table::print(out, " | >", &rows)?;
    let bins = summary.spread.as_ref().map(histogram).unwrap_or_default();
    table::print_apart(out, ">from | >count | ", &bins)
}

/// A figure as JSON, with every digit.
fn exact(number: &Scalar) -> Option<Box<RawValue>> {
    let text = match *number {
        Scalar::Float(value) => format!("{value:?}"),
        other => short(other, 17),
    };
    RawValue::from_string(text).ok()
}

fn record((member, summary): &(Member<'_>, Summary)) -> Object {
    let spread = summary.spread.as_ref();
    let histogram = |spread: &Spread| {
        let edges = spread.edges.iter().chain([&spread.max]).map(exact);
        let edges = Object::default().field("edges", Vec::from_iter(edges));
        edges.field("counts", &spread.counts).line()
    };
    Object::default()
        .field("name", member.name)
        .field("dtype", member.info.dtype.to_string())
        .field("shape", &member.info.shape)
        .field("min", spread.map(|spread| exact(&spread.min)))
        .field("max", spread.map(|spread| exact(&spread.max)))
        .field("mean", spread.map(|spread| spread.mean))
        .field("std", spread.map(|spread| spread.deviation))
        .field("zeros", summary.zeros)
        .field("nan", summary.nan)
        .field("inf", summary.infinite)
        .raw("histogram", &spread.map_or("null".into(), histogram))
}
