//! `dlferry convert`: tensors from one file to another, a piece at a time.

use std::{
    ops::Deref,
    path::{Path, PathBuf},
};

use clap::Args;

use super::{
    destination::Destination,
    failure::{Failure, Result},
    input::{Input, Layout, Patterns, RAW_HEADING},
    notes,
    parse::{self, Slice},
    terminal::Terminal,
    text,
};
use crate::{
    DType,
    file::{ConvertOptions, Format, jobs::convert},
};

/// Write a file's tensors in another format or dtype, as shards or in part, or join several files
///
/// The output appears whole or not at all. A file of any size converts in bounded memory.
#[derive(Args)]
#[command(after_help = "\
Examples:
  dlferry convert model.pt model.safetensors
  dlferry convert checkpoint/ small/model.safetensors --dtype bfloat16 --shard-size 2GB
  dlferry convert model.safetensors embedding.npy --only wte.weight
  dlferry convert day1.npy day2.npy small.npy --concat --slice :,::2,::2
  dlferry convert images.npy labels.npy batch.npz
  dlferry convert frames.bin frames.npy --dtype uint8 --shape -1,480,640,3")]
pub struct Convert {
    /// A tensor file, or a sharded checkpoint's index or folder. Several are gathered into one file
    #[arg(value_name = "IN", required = true)]
    inputs: Vec<PathBuf>,

    /// The file to write, or - for the standard output
    #[arg(value_name = "OUT")]
    output: PathBuf,

    /// The dtype to write, such as float16
    ///
    /// As in PyTorch, a floating-point dtype applies to the floating-point tensors, and leaves the
    /// indices and masks beside them as they are. If there is none, it applies to every tensor.
    #[arg(long)]
    dtype: Option<DType>,

    /// Apply --dtype to every tensor, integers and booleans too
    #[arg(long, requires = "dtype")]
    cast_all: bool,

    #[command(flatten)]
    patterns: Patterns,

    /// The part of each tensor to write, as NumPy writes an index: 0:2,::4 or -1,...,0
    #[arg(short, long, value_name = "INDEX", allow_hyphen_values = true)]
    slice: Option<Slice>,

    /// Join the inputs' tensors of one name along their first axis, after any --slice
    #[arg(long)]
    concat: bool,

    /// The name to give a single tensor [default: its own, or else the input file's]
    #[arg(long)]
    name: Option<String>,

    /// Take this off the front of the names that have it, as with --only 'model.*' --strip-prefix model.
    #[arg(long, value_name = "PREFIX")]
    strip_prefix: Option<String>,

    /// The type of a raw input's elements, or of a void array's [default with --shape or --offset: --dtype]
    #[arg(long, value_name = "DTYPE", help_heading = RAW_HEADING)]
    raw_dtype: Option<DType>,

    #[command(flatten)]
    layout: Layout,

    #[command(flatten)]
    destination: Destination,
}

impl Convert {
    pub fn run(self, out: &mut Terminal) -> Result {
        let format = self.destination.format(&self.output)?;
        if self
            .inputs
            .iter()
            .filter(|path| parse::is_standard(path))
            .count()
            > 1
        {
            return Err(Failure::new(
                "only one of the inputs can be the standard input",
            ));
        }
        let inputs = self
            .inputs
            .iter()
            .map(|path| self.open(path))
            .collect::<Result<Vec<_>>>()?;
        let mut options = ConvertOptions {
            filter: self.patterns.filter(),
            name: self.name,
            slice: self.slice.map_or_else(Vec::new, |slice| slice.0),
            concat: self.concat,
            strip_prefix: self.strip_prefix,
            ..ConvertOptions::default()
        };
        (options.save.dtype, options.save.cast_all) = (self.dtype, self.cast_all);
        let (bundles, mut notes) = (Vec::from_iter(inputs.iter().map(Deref::deref)), Vec::new());
        let selection = match convert::plan(&bundles, &self.output, format, &options, &mut notes) {
            Ok(selection) => selection,
            Err(refusal) => {
                notes::print(out, notes);
                return Err(refusal.into());
            }
        };
        let spared = convert::spared(&selection.entries, &options.save);
        let raw = (format == Format::Raw).then(|| {
            let (dtype, shape) = (selection.entries[0].dtype(), selection.entries[0].shape());
            format!(
                "a raw file does not record that it is {} {shape:?}",
                self.dtype.unwrap_or(dtype)
            )
        });
        let written = (self.destination).write(out, &self.output, selection, options.save.clone());
        // A pattern of the shell with nothing after it makes its last match the output.
        written.map_err(|failure| match failure {
            Failure::Error { hint: Some(_), .. } if inputs.len() > 1 => failure
                .hint("the last name is the output; if it is meant to be, --force replaces it"),
            other => other,
        })?;
        notes::print(out, notes);
        raw.inspect(|raw| out.note(raw));
        if spared > 0 {
            let tensors = text::counted(spared as u64, "tensor");
            out.note(&format!(
                "--dtype skipped {tensors} of integers, booleans or complex numbers; see --cast-all"
            ));
        }
        Ok(())
    }

    fn open(&self, path: &Path) -> Result<Input> {
        let given = self.layout.is_given();
        let dtype = self.raw_dtype.or(self.dtype.filter(|_| given));
        if dtype.is_none() && !given {
            // NumPy saves no other type of that size as void, so this is no guess.
            let untyped = self.dtype.filter(|&dtype| dtype == DType::BFLOAT16);
            return self.layout.open_formatted(path, untyped, false);
        }
        let input = self.layout.open(path, dtype, false)?;
        self.layout.check_fit(&input, dtype).map(|()| input)
    }
}
