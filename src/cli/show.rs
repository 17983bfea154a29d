//! `dlferry show`: a tensor's elements.

use std::path::PathBuf;

use clap::Args;

use super::{
    failure::Result,
    input::Raw,
    notes,
    parse::Slice,
    terminal::Terminal,
    text, tree,
    values::{self, Kind, Numbers},
};
use crate::{
    Bundle, DType, Needs, Tensor,
    file::{Filter, Pieces},
};

/// Print a tensor's elements, or those of every tensor in a file
///
/// Past 10 rows or columns, the 4 at each end are shown, unless --all is given.
#[derive(Args)]
#[command(after_help = "\
Examples:
  dlferry show weights.npy
  dlferry show model.safetensors wte.weight --slice 0:2,::4
  dlferry show batch.npz labels --all | sort | uniq -c")]
pub struct Show {
    /// A tensor file, or a sharded checkpoint's index or folder
    file: PathBuf,

    /// The tensor's name [default: every tensor]
    name: Option<String>,

    /// The part to show, as NumPy writes an index: 0:2,::4 or -1,...,0
    #[arg(short, long, value_name = "INDEX", allow_hyphen_values = true)]
    slice: Option<Slice>,

    /// Print every element and nothing else, with one row to a line, as numpy.savetxt does
    #[arg(short, long)]
    all: bool,

    /// Read all of an .npz or PyTorch file first, and fail if a checksum is wrong
    #[arg(long)]
    verify: bool,

    #[command(flatten)]
    raw: Raw,
}

impl Show {
    pub fn run(self, out: &mut Terminal) -> Result {
        let input = self.raw.open(&self.file, self.verify)?;
        let all = Filter::default();
        let names = all.select(&input, self.name.as_deref())?;
        if names.is_empty() && !input.is_tree() {
            out.note(&format!("{} has no tensors", text::path(&self.file)));
        }
        for (position, name) in names.iter().enumerate() {
            if position > 0 {
                writeln!(out)?;
            }
            match input.get(name).and_then(|whole| self.part(name, whole)) {
                Err(error) => out.report(error),
                Ok(tensor) if self.all => {
                    if names.len() > 1 {
                        writeln!(out, "# {}", title(name, &tensor))?;
                    }
                    print_all(out, &tensor)?;
                }
                Ok(tensor) => print(out, name, &tensor)?,
            }
        }
        if self.name.is_none() {
            if !self.all {
                print_tree(out, &input)?;
            } else if input.is_tree() {
                out.note(&tree::left_out("--all prints only elements").text);
            }
            notes::skipped(out, &input, &all);
        }
        Ok(())
    }

    fn part(&self, name: &str, whole: Tensor) -> crate::Result<Tensor> {
        let Some(Slice(entries)) = &self.slice else {
            return Ok(whole);
        };
        let dtype = whole.dtype();
        let part = match whole.index(entries) {
            // No view can start inside a byte. These two hold every value of a smaller type.
            Err(_) if dtype.bits() < 8 => {
                let wide = match Kind::of(dtype) {
                    Kind::Integer => DType::INT8,
                    _ => DType::FLOAT8_E4M3FN,
                };
                let part = whole.require(Needs::NONE, Some(wide))?.index(entries);
                part.and_then(|part| part.require(Needs::NONE, Some(dtype)))
            }
            part => part,
        };
        part.map_err(|error| error.context(format_args!("--slice of {}", title(name, &whole))))
    }
}

fn title(name: &str, tensor: &Tensor) -> String {
    text::title(name, tensor.dtype(), tensor.shape())
}

pub fn print(out: &mut Terminal, name: &str, tensor: &Tensor) -> Result {
    out.heading(&title(name, tensor))?;
    writeln!(out, "{tensor}")
}

/// Prints the structure and the plain values after a bundle's tensors, if it is a tree.
pub fn print_tree(out: &mut Terminal, bundle: &Bundle) -> Result {
    if !bundle.is_tree() {
        return Ok(());
    }
    let gap = if bundle.is_empty() { "" } else { "\n" };
    writeln!(out, "{gap}tree: {}", tree::Shown(&tree::outline(bundle)?))
}

fn print_all(out: &mut Terminal, tensor: &Tensor) -> Result {
    let row = match tensor.shape() {
        [_, .., last] => *last,
        _ => 1,
    };
    let mut printed = 0;
    for piece in Pieces::new(tensor, 1 << 20)? {
        for part in values::parts(&piece?) {
            let part = part?;
            let block = Numbers::new(&part)?;
            for at in 0..part.numel() as usize {
                printed += 1;
                let end = if printed % row == 0 { '\n' } else { ' ' };
                write!(out, "{}{end}", block.get(at).text(tensor.dtype())?)?;
            }
        }
    }
    Ok(())
}
