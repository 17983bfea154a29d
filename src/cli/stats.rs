//! `dlferry stats`: the range, the mean, the oddities and a histogram of each tensor.

use std::{collections::HashSet, path::PathBuf};

use clap::Args;

use super::{
    failure::Result,
    input::{Filter, Header, Input, Raw},
    json::Object,
    progress::Progress,
    summary::{Passes, Spread, Summary},
    table::Table,
    terminal::Terminal,
    text,
    values::{Kind, Number},
};
use crate::DType;

/// The characters of a histogram's longest bar.
const BAR: u64 = 40;
/// The significant digits of a table's figures.
const DIGITS: usize = 5;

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
    filter: Filter,

    /// The most bins in a histogram
    #[arg(long, value_name = "N", default_value_t = 10, value_parser = clap::value_parser!(u16).range(1..=1000))]
    bins: u16,

    /// Print JSON
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    raw: Raw,
}

struct Row<'a> {
    name: &'a str,
    header: Header<'a>,
    summary: Summary,
}

impl Stats {
    pub fn run(self, out: &mut Terminal) -> Result {
        let input = self.raw.open(&self.file)?;
        let names = match &self.name {
            Some(name) => vec![input.find(name)?],
            None => self.filter.select(&input)?,
        };
        let mut progress = Progress::new("reading", 2 * input.bytes(&names));
        let (mut rows, mut errors) = (Vec::new(), Vec::new());
        for name in &names {
            match self.measure(&input, name, &mut progress) {
                Ok(row) => rows.push(row),
                Err(error) => errors.push(error),
            }
        }
        drop(progress);
        let printed = match &rows[..] {
            _ if self.json => Object::default()
                .records("tensors", rows.iter().map(Row::record))
                .print(out),
            [] if names.is_empty() => writeln!(out, "no tensors"),
            [row] => row.print(out),
            _ => print_table(out, &rows),
        };
        errors.into_iter().for_each(|error| out.report(error));
        printed
    }

    fn measure<'a>(
        &self,
        input: &'a Input,
        name: &'a str,
        progress: &mut Progress,
    ) -> crate::Result<Row<'a>> {
        let header = input.header(name)?;
        let mut passes = Passes {
            input,
            name,
            progress,
        };
        let summary = match Kind::of(header.dtype) {
            Kind::Integer => passes.summarise_integers(self.bins.into())?,
            Kind::Real | Kind::Complex => passes.summarise_reals(self.bins.into())?,
        };
        Ok(Row {
            name,
            header,
            summary,
        })
    }
}

fn short(number: Number, digits: usize) -> String {
    match number {
        Number::Integer(value) => value.to_string(),
        Number::Real(value) => text::rounded(value, digits),
        Number::Complex(re, im) => text::rounded(re.hypot(im), digits),
    }
}

/// A bin that has anything in it is never blank, so that outliers show.
fn scaled(counts: &[u64], full: u64) -> impl Iterator<Item = usize> {
    let most = counts.iter().copied().max().unwrap_or(0).max(1);
    (counts.iter())
        .map(move |&count| (u128::from(count) * u128::from(full)).div_ceil(most.into()) as usize)
}

fn print_table(out: &mut Terminal, rows: &[Row<'_>]) -> Result {
    const LEVELS: [char; 9] = [' ', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
    let mut table = Table::new(&[
        "name",
        "dtype",
        ">min",
        ">max",
        ">mean",
        ">std",
        ">nan",
        ">inf",
        "histogram",
    ]);
    for Row {
        name,
        header,
        summary,
    } in rows
    {
        let spread = summary.spread.as_ref();
        let figures = spread.map_or(["-"; 4].map(String::from), |spread| {
            [
                spread.min,
                spread.max,
                Number::Real(spread.mean),
                Number::Real(spread.deviation),
            ]
            .map(|figure| short(figure, DIGITS))
        });
        let counts = spread.map_or(&[][..], |spread| &spread.counts);
        let sparkline = scaled(counts, 8).map(|level| LEVELS[level]).collect();
        let oddities = [
            text::grouped(summary.nan),
            text::grouped(summary.infinite),
            sparkline,
        ];
        table.row(
            [text::name(name), header.dtype.to_string()]
                .into_iter()
                .chain(figures)
                .chain(oddities),
        );
    }
    table.print(out)
}

fn print_histogram(out: &mut Terminal, spread: &Spread) -> Result {
    let labels = |digits| spread.edges.iter().map(move |&edge| short(edge, digits));
    let distinct =
        |digits: &usize| labels(*digits).collect::<HashSet<_>>().len() == spread.edges.len();
    let digits = (4..17).find(distinct).unwrap_or(17);
    let mut table = Table::new(&[">from", ">count", ""]);
    let bars = scaled(&spread.counts, BAR).map(|length| "█".repeat(length));
    for ((label, &count), bar) in labels(digits).zip(&spread.counts).zip(bars) {
        table.row([label, text::grouped(count), bar]);
    }
    table.print(out)
}

impl Row<'_> {
    fn print(&self, out: &mut Terminal) -> Result {
        let (Header { dtype, shape, .. }, summary) = (self.header, &self.summary);
        let complex = Kind::of(dtype) == Kind::Complex;
        let title = text::title(self.name, dtype, shape);
        out.heading(&(title + if complex { ", by magnitude" } else { "" }))?;
        let mut table = Table::new(&["", ">"]);
        let mut row = |label: &str, value| table.row([label.into(), value]);
        row("elements", text::grouped(self.header.elements()));
        if let Some(spread) = &summary.spread {
            let dtype = if complex { DType::FLOAT64 } else { dtype };
            row("min", spread.min.text(dtype)?);
            row("max", spread.max.text(dtype)?);
            row("mean", text::rounded(spread.mean, 8));
            row("std", text::rounded(spread.deviation, 8));
        }
        row("zeros", text::grouped(summary.zeros));
        row("nan", text::grouped(summary.nan));
        row("inf", text::grouped(summary.infinite));
        table.print(out)?;
        if let Some(spread) = &summary.spread {
            writeln!(out)?;
            print_histogram(out, spread)?;
        }
        Ok(())
    }

    fn record(&self) -> Object {
        let exact = |number| match number {
            Number::Real(value) => format!("{value:?}"),
            _ => short(number, 17),
        };
        let spread = self.summary.spread.as_ref();
        let or_null = |json: &dyn Fn(&Spread) -> String| spread.map_or("null".into(), json);
        let histogram = |spread: &Spread| {
            let edges: Vec<_> = spread
                .edges
                .iter()
                .chain([&spread.max])
                .map(|&edge| exact(edge))
                .collect();
            let edges = Object::default().raw("edges", &format!("[{}]", edges.join(",")));
            edges.field("counts", &spread.counts).line()
        };
        Object::default()
            .field("name", self.name)
            .field("dtype", self.header.dtype.to_string())
            .field("shape", self.header.shape)
            .raw("min", &or_null(&|spread| exact(spread.min)))
            .raw("max", &or_null(&|spread| exact(spread.max)))
            .field("mean", spread.map(|spread| spread.mean))
            .field("std", spread.map(|spread| spread.deviation))
            .field("zeros", self.summary.zeros)
            .field("nan", self.summary.nan)
            .field("inf", self.summary.infinite)
            .raw("histogram", &or_null(&histogram))
    }
}
