//! The table of formats. Each is a module that exports a [`Spec`], and a row here.

pub(super) mod gguf;
#[cfg(feature = "files")]
pub(super) mod naming;
pub(super) mod npy;
mod npz;
mod pytorch;
mod raw;
pub(super) mod safetensors;
mod spec;
pub(super) mod stranger;
pub(super) mod t7;

use std::{fmt, path::Path, str::FromStr};

use super::core::{Contents, Source};
#[cfg(feature = "files")]
use super::encode::{Declare, Encode};
use crate::error::{Error, Result, bail, error};
use spec::{Likeness, Spec};

/// Makes a variant of each row, so that the enum and the table cannot disagree.
macro_rules! formats {
    ($($(#[$doc:meta])* $variant:ident => $spec:path,)*) => {
        /// A file format.
        #[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum Format { $($(#[$doc])* $variant,)* }

        const TABLE: &[(Format, Spec)] = &[$((Format::$variant, $spec),)*];
    };
}

// A new row goes last, since callers can see a variant's position.
formats! {
    /// NumPy's single array.
    Npy => npy::SPEC,
    /// NumPy's zip archive of arrays.
    Npz => npz::SPEC,
    /// Safetensors, in one file or in shards.
    Safetensors => safetensors::SPEC,
    /// Torch7's serialisation.
    T7 => t7::SPEC,
    /// What `torch.save` writes, in one file or in shards. It is only read.
    PyTorch => pytorch::SPEC,
    /// GGML's models, in one file or in parts. It is only read.
    Gguf => gguf::SPEC,
    /// One tensor's elements in row-major order, with no header. It is read by [`map`](super::map).
    Raw => raw::SPEC,
}

/// What `word` says of each format, as "a, b or c".
pub(super) fn one_of<W: ToString>(word: impl Fn(Format) -> Option<W>) -> String {
    let words = TABLE.iter().filter_map(|row| word(row.0));
    let mut words: Vec<_> = words.map(|word| word.to_string()).collect();
    let last = words.pop().unwrap_or_default();
    format!("{} or {last}", words.join(", "))
}

impl Format {
    fn spec(self) -> &'static Spec {
        &TABLE[self as usize].1
    }

    /// The name, which is also the usual extension, such as `npy` or `safetensors`.
    pub fn name(self) -> &'static str {
        self.spec().title.trim_start_matches('.')
    }

    /// The format that a path's extension names, in any case, among those that can be both saved and
    /// opened. Only saving goes by it.
    pub fn from_extension(path: impl AsRef<Path>) -> Option<Self> {
        let named: Self = path.as_ref().extension()?.to_str()?.parse().ok()?;
        named.spec().has_extension.then_some(named)
    }

    /// The most bytes of metadata, as JSON, that can be saved in it. It is 0 for .npy.
    pub fn metadata_limit(self) -> usize {
        self.spec().metadata_limit
    }

    /// Whether a file is one tensor, with no name.
    pub(crate) fn holds_one(self) -> bool {
        matches!(self, Self::Npy | Self::Raw)
    }

    /// The format of a file's bytes, or else what they seem to be.
    pub(super) fn detect(source: &Source) -> Result<Self> {
        let head = source.head()?;
        let mut best = (Self::Npy, Likeness::None);
        for (format, spec) in TABLE {
            match (spec.probe)(&head, source) {
                Likeness::Certain => return Ok(*format),
                likeness if likeness > best.1 => best = (*format, likeness),
                _ => {}
            }
        }
        match best {
            _ if head.is_empty() => bail!(Format, "the file is empty"),
            (format, Likeness::Faint | Likeness::Likely) => Ok(format),
            (_, Likeness::Truncated) => bail!(Format, "truncated after {} bytes", head.len()),
            _ => match stranger::describe(&head) {
                Some(what) => bail!(Format, "it is {what}"),
                None => bail!(
                    Format,
                    "it is not a {} file: it starts with \"{}\"",
                    one_of(|format| (format != Self::Raw).then_some(format.spec().title)),
                    head[..head.len().min(16)].escape_ascii()
                ),
            },
        }
    }

    /// Whether a file's start leaves no doubt that it has a format, be that one of ours or not.
    pub(super) fn is_marked(source: &Source) -> Result<bool> {
        let head = source.head()?;
        let has = |mark: &&[u8]| head.windows(mark.len()).any(|window| window == *mark);
        let marked = |format: Self| format.spec().marks.iter().any(has);
        Ok(Self::detect(source).map_or_else(|_| stranger::is_certain(&head), marked))
    }

    pub(super) fn read(self, source: &mut Source) -> Result<Contents> {
        let Some(read) = self.spec().read else {
            bail!(
                Unsupported,
                "it is {self}, and this library was built without the `files` feature"
            );
        };
        read(source)
    }

    pub(super) fn verify(self, source: &Source) -> Result<()> {
        (self.spec().verify)(source)
    }

    #[cfg(feature = "files")]
    pub(super) fn encode(self) -> Result<Encode> {
        let refusal = || error!(Unsupported, "{self} can be read, but not saved");
        self.spec().encode.ok_or_else(refusal)
    }

    #[cfg(feature = "files")]
    pub(super) fn declare(self) -> Result<Declare> {
        self.spec().declare.ok_or_else(|| {
            let able = one_of(|format| format.spec().declare.map(|_| format));
            error!(Unsupported, "{self} cannot be filled in place; use {able}")
        })
    }
}

impl FromStr for Format {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let named = |(format, _): &&(Self, _)| text.eq_ignore_ascii_case(format.name());
        let Some(&(format, _)) = TABLE.iter().find(named) else {
            let names = one_of(|format| format.spec().has_extension.then_some(format));
            bail!(Invalid, "format {text:?} is unknown; expected {names}");
        };
        Ok(format)
    }
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}
