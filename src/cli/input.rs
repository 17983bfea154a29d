//! The file that a command reads, raw or in a format, and which of its tensors are wanted.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use clap::Args;
use glob::Pattern;
use serde_json::value::RawValue;

use super::{
    failure::{Failure, Result},
    parse::{self, Shape},
    text,
};
use crate::{
    DType, ErrorKind, Tensor,
    file::{self, Entry, Mode, Pieces, Reader},
};

pub const RAW_HEADING: &str = "Raw files";

/// Where the elements of a raw file are.
#[derive(Args, Clone)]
pub struct Layout {
    /// The raw file's extents, such as 480,640,3; one may be -1 [default: one axis]
    #[arg(long, allow_hyphen_values = true, help_heading = RAW_HEADING)]
    pub shape: Option<Shape>,

    /// The bytes to skip at its start [default: 0]
    #[arg(long, value_name = "BYTES", value_parser = parse::size, help_heading = RAW_HEADING)]
    pub offset: Option<u64>,
}

impl Layout {
    pub fn is_given(&self) -> bool {
        self.shape.is_some() || self.offset.is_some()
    }
}

#[derive(Args)]
pub struct Raw {
    /// Read the file as bare little-endian, row-major elements of this type
    #[arg(long, help_heading = RAW_HEADING)]
    pub dtype: Option<DType>,

    #[command(flatten)]
    pub layout: Layout,
}

impl Raw {
    pub fn open(&self, path: &Path) -> Result<Input> {
        let Layout { shape, offset } = &self.layout;
        let Some(dtype) = self.dtype else {
            if self.layout.is_given() {
                let cause = "--shape and --offset describe a raw file, which also needs --dtype";
                return Err(Failure::new(cause));
            }
            return Input::open(path);
        };
        let shape = shape.as_ref().map_or(&[-1][..], |shape| &shape.0);
        let tensor = file::map(path, Mode::Read, offset.unwrap_or(0), dtype, shape)?;
        Ok(Input {
            path: path.into(),
            contents: Contents::Raw(tensor),
        })
    }
}

/// A name, or a shell pattern for names.
#[derive(Clone)]
struct Glob {
    text: String,
    pattern: Option<Pattern>,
}

impl From<String> for Glob {
    fn from(text: String) -> Self {
        // `*` crosses every separator already, and the crate gives `**` rules of its own.
        let mut stars: Vec<_> = text.chars().collect();
        stars.dedup_by(|a, b| (*a, *b) == ('*', '*'));
        let pattern = Pattern::new(&String::from_iter(stars)).ok();
        Self { text, pattern }
    }
}

impl Glob {
    fn matches(&self, name: &str) -> bool {
        name == self.text || (self.pattern.as_ref()).is_some_and(|pattern| pattern.matches(name))
    }
}

#[derive(Args)]
pub struct Filter {
    /// Only the tensors whose names match, such as 'encoder.*.weight'; may be repeated
    #[arg(long, value_name = "GLOB")]
    only: Vec<Glob>,

    /// Leave out the tensors whose names match; may be repeated
    #[arg(long, value_name = "GLOB")]
    exclude: Vec<Glob>,
}

impl Filter {
    pub fn keeps(&self, name: &str) -> bool {
        let any = |globs: &[Glob]| globs.iter().any(|glob| glob.matches(name));
        (self.only.is_empty() || any(&self.only)) && !any(&self.exclude)
    }

    /// Refuses an `--only` that matches none of these names, which is most likely mistyped.
    pub fn check(&self, names: &[&str]) -> Result {
        let idle = |glob: &&Glob| !names.iter().any(|name| glob.matches(name));
        self.only.iter().find(idle).map_or(Ok(()), |glob| {
            let cause = format!("no tensor matches --only {:?}", glob.text);
            Err(Failure::new(cause).hint(suggestion(&glob.text, names)))
        })
    }

    /// The names that are wanted, in the file's order.
    pub fn select<'a>(&self, input: &'a Input) -> Result<Vec<&'a str>> {
        let mut names = input.names();
        self.check(&names)?;
        names.retain(|name| self.keeps(name));
        Ok(names)
    }
}

fn suggestion(wanted: &str, names: &[&str]) -> String {
    let likeness = |name: &&str| strsim::sorensen_dice(wanted, name);
    let closest = (names.iter().map(|name| (likeness(name), name)).rev())
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .filter(|(likeness, _)| *likeness >= 0.5);
    match (closest, names) {
        (_, [""]) => "the file is one tensor with no name; leave the name out".into(),
        (Some((_, name)), _) => format!("the closest name is {name:?}"),
        _ => "`dlferry info` lists the names".into(),
    }
}

/// What a file's header says of a tensor.
#[derive(Clone, Copy)]
pub struct Header<'a> {
    pub dtype: DType,
    pub shape: &'a [i64],
    /// Whether it is certain to be stored in row-major order.
    pub in_order: bool,
}

impl Header<'_> {
    pub fn elements(&self) -> u64 {
        let times = |product: u64, &extent: &i64| product.saturating_mul(extent as u64);
        self.shape.iter().fold(1, times)
    }

    pub fn bytes(&self) -> u128 {
        let bits = u128::from(self.dtype.bits()) * u128::from(self.dtype.lanes());
        (u128::from(self.elements()) * bits).div_ceil(8)
    }

    /// How many elements to read at a time. Each piece of a transposed tensor takes a pass over
    /// all of it, so those grow with it, as far as memory allows; others stay within the caches.
    pub fn piece(&self) -> usize {
        let wanted = if self.in_order { 0 } else { self.bytes() / 32 };
        let len = wanted.clamp(1 << 20, 32 << 20) as usize / self.dtype.size();
        // Packed elements come in whole bytes, and must keep in step with another tensor's.
        len.next_multiple_of(8)
    }
}

fn is_row_major(shape: &[i64], strides: &[i64]) -> bool {
    let mut axes = shape.iter().zip(strides).filter(|(extent, _)| **extent > 1);
    let next = |due: i64, (extent, stride): (&i64, &i64)| {
        (*stride == due).then(|| due.saturating_mul(*extent))
    };
    axes.try_rfold(1, next).is_some()
}

enum Contents {
    Formatted(Reader),
    Raw(Tensor),
}

pub struct Input {
    pub path: PathBuf,
    contents: Contents,
}

impl Input {
    pub fn open(path: &Path) -> Result<Self> {
        let reader = Reader::open(path, Mode::Read.unaligned()).map_err(|error| {
            let unknown =
                error.kind() == ErrorKind::Format && error.message().contains("is not a .");
            match unknown {
                true => Failure::from(error).hint("a raw file opens with --dtype and --shape"),
                false => error.into(),
            }
        })?;
        Ok(Self {
            path: path.into(),
            contents: Contents::Formatted(reader),
        })
    }

    pub fn format(&self) -> &'static str {
        match &self.contents {
            Contents::Formatted(reader) => reader.format().name(),
            Contents::Raw(_) => "raw",
        }
    }

    pub fn names(&self) -> Vec<&str> {
        match &self.contents {
            Contents::Formatted(reader) => reader.names().collect(),
            Contents::Raw(_) => vec![""],
        }
    }

    /// The text of a JSON object.
    pub fn metadata(&self) -> &str {
        match &self.contents {
            Contents::Formatted(reader) => reader.metadata(),
            Contents::Raw(_) => "{}",
        }
    }

    /// Refuses a name that the file does not have, and suggests another.
    pub fn find<'a>(&self, name: &'a str) -> Result<&'a str> {
        let names = self.names();
        if !names.contains(&name) {
            let cause = format!("{} has no tensor named {name:?}", text::path(&self.path));
            return Err(Failure::new(cause).hint(suggestion(name, &names)));
        }
        Ok(name)
    }

    pub fn header(&self, name: &str) -> crate::Result<Header<'_>> {
        let (dtype, shape, strides) = match &self.contents {
            Contents::Formatted(reader) => {
                let info = reader.describe(name)?;
                (info.dtype, &*info.shape, &*info.strides)
            }
            Contents::Raw(tensor) => (tensor.dtype(), tensor.shape(), tensor.strides()),
        };
        Ok(Header {
            dtype,
            shape,
            in_order: is_row_major(shape, strides),
        })
    }

    /// The bytes of those of these tensors that can be read.
    pub fn bytes(&self, names: &[&str]) -> u128 {
        let headers = names.iter().flat_map(|name| self.header(name));
        headers.map(|header| header.bytes()).sum()
    }

    /// A whole tensor, which takes memory if it cannot be a view of the file.
    pub fn tensor(&self, name: &str) -> crate::Result<Tensor> {
        match &self.contents {
            Contents::Formatted(reader) => reader.get(name),
            Contents::Raw(tensor) => tensor.share(),
        }
    }

    pub fn pieces(&self, name: &str, len: usize) -> crate::Result<Pieces> {
        match &self.contents {
            Contents::Formatted(reader) => reader.pieces(name, len),
            Contents::Raw(tensor) => Pieces::new(tensor, len),
        }
    }

    /// A tensor's elements, in whichever order is the fastest.
    pub fn pieces_as_stored(&self, name: &str) -> crate::Result<Pieces> {
        let header = self.header(name)?;
        let len = Header {
            in_order: true,
            ..header
        }
        .piece();
        match &self.contents {
            Contents::Formatted(reader) => reader.pieces_as_stored(name, len),
            Contents::Raw(tensor) => Pieces::new(tensor, len),
        }
    }

    /// A tensor to be saved, which is read a piece at a time.
    pub fn entry<'a>(&'a self, name: &'a str) -> crate::Result<Entry<'a>> {
        let header = self.header(name)?;
        let pieces = move |_| self.pieces(name, header.piece());
        Ok(Entry::lazy(name, header.dtype, header.shape, pieces))
    }

    /// The metadata for a copy. The totals in a checkpoint's index would not be true of that.
    pub fn portable_metadata(&self) -> String {
        let parsed = serde_json::from_str::<BTreeMap<String, &RawValue>>(self.metadata());
        let (Ok(mut entries), "safetensors") = (parsed, self.format()) else {
            return self.metadata().into();
        };
        entries.retain(|key, value| {
            // A safetensors file's own values are all strings.
            !matches!(&**key, "total_size" | "total_parameters") || value.get().starts_with('"')
        });
        serde_json::to_string(&entries).unwrap_or_else(|_| self.metadata().into())
    }

    /// Why a tensor cannot be read, for a place that has named the file and the tensor already.
    pub fn reason<'a>(&self, name: &str, error: &'a crate::Error) -> &'a str {
        let (message, member) = (error.message(), format!(", member {name:?}: "));
        match message.split_once(&member) {
            Some((_, reason)) => reason,
            None => (message.strip_prefix(&format!("{:?}: ", self.path))).unwrap_or(message),
        }
    }
}
