//! The file that a command reads, raw or in a format, and which of its tensors are wanted.

use std::{
    io::Seek,
    ops::Deref,
    path::{Path, PathBuf},
};

use clap::Args;

use super::{
    failure::{Failure, Result},
    parse::{self, Shape},
    text,
};
use crate::{
    Bundle, DType, MemberInfo, Tensor,
    file::{self, Filter, Format, Member, Mode, Reader, Recognition, Retype},
    sys::{self, file::STANDARD_INPUT},
};

pub const RAW_HEADING: &str = "Raw files";

/// The path that the library knows an input by.
fn known_as(path: &Path) -> Result<&Path> {
    if !parse::is_standard(path) {
        return Ok(path);
    }
    let path = Path::new(STANDARD_INPUT);
    // The library reads a file from its start.
    if let Ok(mut file) = sys::file::open(path, false)
        && sys::file::status(&file).is_ok_and(|found| found.is_file())
        && let Ok(read @ 1..) = file.stream_position()
    {
        let cause = format!("the standard input is a file of which {read} bytes have been read");
        return Err(Failure::new(cause).hint("pipe the rest through cat, or name the whole file"));
    }
    Ok(path)
}

/// Where the elements of a raw file are.
#[derive(Args)]
pub struct Layout {
    /// The raw file's extents, such as 480,640,3; one may be -1 [default: one axis]
    #[arg(long, allow_hyphen_values = true, help_heading = RAW_HEADING)]
    shape: Option<Shape>,

    /// The bytes to skip at its start. If it is given, any file is read as raw [default: 0]
    #[arg(long, value_name = "BYTES", value_parser = parse::size, help_heading = RAW_HEADING)]
    offset: Option<u64>,

    /// Read a .npy file that was cut short, for as many whole rows as it has
    #[arg(long)]
    whole_rows: bool,
}

const RAW_HINT: &str = "--offset 0 reads any file as raw, its header included";

impl Layout {
    pub fn is_given(&self) -> bool {
        self.shape.is_some() || self.offset.is_some()
    }

    /// Opens a file whose elements are said to be of `dtype`, which [`Self::check_fit`] is left to
    /// check. It is raw if there is an offset, or if it has no format.
    pub fn open(&self, path: &Path, dtype: Option<DType>, verify: bool) -> Result<Input> {
        let path = known_as(path)?;
        let Some(dtype) = dtype else {
            if self.is_given() {
                let cause = "--shape and --offset describe a raw file, which also needs --dtype";
                return Err(Failure::new(cause));
            }
            return self.open_formatted(path, None, verify);
        };
        let shape = self.shape.as_ref().map_or(&[-1][..], |shape| &shape.0);
        if let Some(offset) = self.offset {
            return Input::raw(path, file::map(path, Mode::Read, offset, dtype, shape)?);
        }
        let Recognition { reader, bare } = self.recognise(path, Some(dtype), true, verify)?;
        match (bare, reader) {
            (Some(bare), _) => Input::raw(path, bare.view(path, dtype, shape)?),
            (None, Ok(reader)) => Ok(Input::formatted(path, reader)),
            (None, Err(error)) => Err(Failure::from(error).hint(RAW_HINT)),
        }
    }

    /// Opens a file in its format. `untyped` is the dtype of the elements that it gives none.
    pub fn open_formatted(
        &self,
        path: &Path,
        untyped: Option<DType>,
        verify: bool,
    ) -> Result<Input> {
        let path = known_as(path)?;
        let Recognition { reader, bare } = self.recognise(path, untyped, false, verify)?;
        let reader = reader.map_err(|error| match bare {
            Some(_) => Failure::from(error).hint("a raw file opens with --dtype and --shape"),
            None => error.into(),
        })?;
        Ok(Input::formatted(path, reader))
    }

    fn recognise(
        &self,
        path: &Path,
        dtype: Option<DType>,
        integers: bool,
        verify: bool,
    ) -> Result<Recognition> {
        let mut options = Mode::Read.unaligned();
        (options.verify, options.whole_rows) = (verify, self.whole_rows);
        let retype = dtype.map(|dtype| Retype { dtype, integers });
        Ok(Recognition::of(path, options, retype)?)
    }

    /// Refuses a file with a format in which no tensor is as `dtype` and the shape say.
    pub fn check_fit(&self, input: &Input, dtype: Option<DType>) -> Result {
        let Some(dtype) = dtype.filter(|_| input.format != Format::Raw) else {
            return Ok(());
        };
        let has_shape = |found: &[i64], Shape(wanted): &Shape| {
            found.len() == wanted.len() && found.iter().zip(wanted).all(|(a, b)| a == b || *b == -1)
        };
        let infos = || input.names().flat_map(|name| input.describe(name));
        let shaped =
            |info: &MemberInfo| self.shape.iter().all(|shape| has_shape(&info.shape, shape));
        if infos().any(|info| info.dtype == dtype && shaped(info)) {
            return Ok(());
        }
        let (path, format) = (text::path(&input.path), input.format);
        let shape = self.shape.iter().map(|shape| format!(" {:?}", shape.0));
        let held = match infos().next() {
            Some(info) if input.len() == 1 => format!("{} {:?}, not", info.dtype, info.shape),
            _ => "no".into(),
        };
        let wanted = format!("{dtype}{}", String::from_iter(shape));
        let cause = format!("{path} is not raw: it is {format}, and holds {held} {wanted}");
        Err(Failure::new(cause).hint(format!("leave the raw options out; {RAW_HINT}")))
    }
}

#[derive(Args)]
pub struct Raw {
    /// The type of a raw file's little-endian, row-major elements
    ///
    /// It also names the type that NumPy did not record: that of a void array, as it saves bfloat16
    /// and float8, or of a .npy file's integers of the same size.
    #[arg(long, help_heading = RAW_HEADING)]
    pub dtype: Option<DType>,

    #[command(flatten)]
    pub layout: Layout,
}

impl Raw {
    /// With `verify`, the whole file is first checked against its checksums.
    pub fn open(&self, path: &Path, verify: bool) -> Result<Input> {
        let input = self.layout.open(path, self.dtype, verify)?;
        self.layout.check_fit(&input, self.dtype).map(|()| input)
    }
}

#[derive(Args, Default)]
pub struct Patterns {
    /// Only the tensors whose names match, such as 'encoder.*.weight'; may be repeated
    #[arg(long, value_name = "GLOB")]
    only: Vec<String>,

    /// Leave out the tensors whose names match; may be repeated
    #[arg(long, value_name = "GLOB")]
    exclude: Vec<String>,
}

impl Patterns {
    pub fn filter(&self) -> Filter {
        Filter::new(&self.only, &self.exclude).for_command()
    }
}

pub struct Input {
    pub path: PathBuf,
    pub format: Format,
    bundle: Bundle,
}

impl Deref for Input {
    type Target = Bundle;

    fn deref(&self) -> &Bundle {
        &self.bundle
    }
}

impl Input {
    fn formatted(path: &Path, reader: Reader) -> Self {
        let (path, format, bundle) = (path.into(), reader.format(), reader.into_bundle());
        Self {
            path,
            format,
            bundle,
        }
    }

    fn raw(path: &Path, tensor: Tensor) -> Result<Self> {
        let bundle = Bundle::from_tensors([(String::new(), tensor)])?.with_path(Some(path.into()));
        Ok(Self {
            path: path.into(),
            format: Format::Raw,
            bundle,
        })
    }

    pub fn member<'a>(&'a self, name: &'a str) -> crate::Result<Member<'a>> {
        Member::named(self, name)
    }

    /// The bytes of those of these tensors that can be read.
    pub fn bytes(&self, names: &[&str]) -> u128 {
        let members = names.iter().flat_map(|name| self.member(name));
        members.map(Member::bytes).sum()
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
