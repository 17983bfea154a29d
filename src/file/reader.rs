//! Opening a file of any format as a bundle.

use std::{
    fmt,
    ops::Deref,
    path::{Path, PathBuf},
    sync::Arc,
};

#[cfg(feature = "files")]
use super::{core::Pieces, member::Member};
use super::{
    core::{
        Contents, Extra, FileTensor, Label, Mode, OpenOptions, PrivateCopies, Retype, Source,
        visible_nul,
    },
    formats::{Format, npy, stranger},
    places::Places,
};
use crate::{
    Bundle, ErrorKind, MemberInfo, Skipped, Tensor,
    error::{Error, Result, bail, error},
    heap::{self, Grow},
    wait::Cancel,
};

/// A file or a checkpoint that is open, but is not yet parsed.
pub(super) struct Opened {
    pub options: OpenOptions,
    pub label: Label,
    pub source: Source,
    path: Option<PathBuf>,
    interrupt: Option<Cancel>,
    /// What the shards hold, if the source is a checkpoint's index or a model's first part.
    shards: Option<Result<(Format, Contents)>>,
    /// The safetensors files that were not read, if a folder was opened.
    others: Vec<Extra>,
    pub retype: Option<Retype>,
}

impl Opened {
    pub fn open(path: &Path, options: OpenOptions, cancel: Option<&Cancel>) -> Result<Self> {
        let options = options.checked()?;
        let named = Some(path.to_owned());
        #[cfg(feature = "files")]
        let super::checkpoint::Found {
            ref path,
            source,
            shards,
            others,
        } = super::checkpoint::open(path, options, cancel)?;
        #[cfg(not(feature = "files"))]
        let (source, shards, others) = {
            let access = options.mode.access();
            let named = super::core::Named::open(path, access, cancel)?;
            (Source::named(named, path, access)?, None, Vec::new())
        };
        Ok(Self {
            options,
            label: Label::path(path),
            source,
            path: named,
            interrupt: cancel.cloned(),
            shards,
            others,
            retype: None,
        })
    }

    pub fn from_bytes(bytes: &Tensor, options: OpenOptions) -> Result<Self> {
        let options = options.checked()?;
        if options.mode == Mode::Private && !options.copy {
            bail!(
                Invalid,
                "the private mode is only for files; ask for copies of bytes instead"
            );
        }
        Ok(Self {
            options,
            label: Label::bytes(),
            source: Source::memory(bytes, options.mode == Mode::Shared)?,
            path: None,
            interrupt: None,
            shards: None,
            others: Vec::new(),
            retype: None,
        })
    }

    /// A file that has no name yet.
    #[cfg(feature = "files")]
    pub fn of_source(source: Source, path: &Path, mode: Mode) -> Result<Self> {
        Ok(Self {
            options: OpenOptions::from(mode).checked()?,
            label: Label::path(path),
            source,
            path: None,
            interrupt: None,
            shards: None,
            others: Vec::new(),
            retype: None,
        })
    }

    pub fn format(&self) -> Result<Format> {
        let format = match &self.shards {
            Some(shards) => shards
                .as_ref()
                .map(|(format, _)| *format)
                .map_err(Clone::clone),
            None => Format::detect(&self.source),
        };
        format.map_err(|error| self.blame(error))
    }

    /// Names the file in an error, and says so if it seems to be bare elements under a format's name.
    fn blame(&self, error: Error) -> Error {
        let named = self.path.as_ref().and_then(Format::from_extension);
        let is_bare = |head: &[u8]| head.len() >= 16 && stranger::describe(head).is_none();
        self.label.file(match named {
            Some(named @ (Format::Npy | Format::Safetensors))
                if error.kind() == ErrorKind::Format
                    && self.shards.is_none()
                    && Format::is_marked(&self.source).is_ok_and(|marked| !marked)
                    && Format::detect(&self.source).ok() != Some(named)
                    && self.source.head().is_ok_and(|head| is_bare(&head)) =>
            {
                error!(
                    Format,
                    "{error}; if map made it, it has no header, and only map reads it: create makes a \
                     real {named} file to fill in place"
                )
            }
            _ => error,
        })
    }

    fn contents(&mut self, format: Format) -> Result<Contents> {
        if let Some(shards) = self.shards.take() {
            return shards.map(|(_, contents)| contents);
        }
        let contents = match format {
            Format::Npy => npy::read_rows(&self.source, self.options.whole_rows)?,
            _ => format.read(&mut self.source)?,
        };
        if self.options.verify {
            format.verify(&self.source)?;
        }
        Ok(contents)
    }

    pub fn into_reader(mut self) -> Result<Reader> {
        let format = self.format()?;
        let mut contents = self.contents(format).map_err(|error| self.blame(error))?;
        let (mut options, label) = (self.options, self.label);
        options.unaligned |= options.unaligned_safetensors && format == Format::Safetensors;
        (contents.skipped.grow(self.others.len())?).extend(self.others);
        let mut starts = Vec::new();
        starts.grow(contents.members.len() + contents.skipped.len())?;
        let mut place = |name: String, tensor: Result<FileTensor>| -> Result<_> {
            let name = visible_nul(name)?;
            let (start, info) = match tensor {
                Ok(tensor) => (Some((tensor.block, tensor.offset)), Ok(tensor.info)),
                Err(error) => (None, Error::confine(Err(label.member(&name, error)))?),
            };
            starts.push((heap::string(&name)?, start));
            Ok((name, info))
        };
        let members = contents.members.into_iter();
        let typed = |tensor: FileTensor| tensor.typed(self.retype, format == Format::Npy);
        let infos = members.map(|(name, tensor)| place(name, tensor.and_then(typed)));
        let infos = heap::try_collect(infos)?;
        let skipped = contents.skipped.into_iter().map(|extra| {
            let (name, info) = place(extra.name, extra.bytes)?;
            Skipped::new(name, visible_nul(extra.cause)?, info)
        });
        let skipped = heap::try_collect(skipped)?;
        let places = Arc::new(Places {
            starts,
            label,
            options,
            format,
            interrupt: self.interrupt,
        });
        let (theirs, copies) = (places.clone(), PrivateCopies::default());
        let fetch = move |position, info: &MemberInfo| {
            theirs.with(position, |(block, at)| {
                match PrivateCopies::serve(block, options) {
                    true => copies
                        .get(block)?
                        .as_strided(&info.shape, &info.strides, *at),
                    false => block.tensor(*at, info, options),
                }
            })
        };
        let bundle = Bundle::new(infos, contents.metadata, Box::new(fetch));
        let bundle = bundle.map_err(|error| places.label.file(error))?;
        let bundle = bundle.with_skipped(skipped).with_aliases(contents.aliases);
        Ok(Reader {
            bundle: bundle.with_path(self.path).with_backing(places),
            format,
        })
    }
}

/// An open file: a [`Bundle`] that also knows its format, and can give a member in pieces.
pub struct Reader {
    bundle: Bundle,
    format: Format,
}

impl Reader {
    /// As [`open`].
    pub fn open(path: impl AsRef<Path>, options: impl Into<OpenOptions>) -> Result<Self> {
        Opened::open(path.as_ref(), options.into(), None)?.into_reader()
    }

    /// As [`open`], and asks `interrupt` every 50 ms while it reads a pipe, and later while members
    /// are read without a mapping or in pieces. Once that returns true, the reading
    /// fails with [`ErrorKind::Cancelled`](crate::ErrorKind::Cancelled).
    pub fn open_with_interrupt(
        path: impl AsRef<Path>,
        options: impl Into<OpenOptions>,
        interrupt: impl Fn() -> bool + Send + Sync + 'static,
    ) -> Result<Self> {
        let cancel: Cancel = Arc::new(interrupt);
        Opened::open(path.as_ref(), options.into(), Some(&cancel))?.into_reader()
    }

    /// As [`open_bytes`].
    pub fn open_bytes(bytes: &Tensor, options: impl Into<OpenOptions>) -> Result<Self> {
        Opened::from_bytes(bytes, options.into())?.into_reader()
    }

    /// The format that the content showed.
    pub fn format(&self) -> Format {
        self.format
    }

    /// The members alone.
    pub fn into_bundle(self) -> Bundle {
        self.bundle
    }

    /// A member's elements in row-major order, `len` at a time. See [`Pieces`].
    ///
    /// In [`Mode::Read`], the memory taken does not depend on the member's size or on how it is
    /// stored. A large one that must be both decoded and reordered passes through a temporary file,
    /// as does a storage that must be decoded and that several members divide between them.
    #[cfg(feature = "files")]
    pub fn pieces(&self, name: &str, len: usize) -> Result<Pieces> {
        Member::named(self, name)?.pieces(len)
    }

    /// As [`Self::pieces`], but with the axes in the order that they have in the file. For a
    /// transposed member that is much faster, where the elements' order makes no difference.
    #[cfg(feature = "files")]
    pub fn pieces_as_stored(&self, name: &str, len: usize) -> Result<Pieces> {
        Member::named(self, name)?.pieces_as_stored(len)
    }

    /// As [`Self::pieces`], of the bytes of an entry of [`Bundle::skipped`].
    #[cfg(feature = "files")]
    pub fn skipped_pieces(&self, index: usize, len: usize) -> Result<Pieces> {
        Member::skipped(self, index)?.pieces(len)
    }
}

impl Deref for Reader {
    type Target = Bundle;

    fn deref(&self) -> &Bundle {
        &self.bundle
    }
}

impl fmt::Debug for Reader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {:?}", self.format, self.bundle)
    }
}

/// Opens a file, or a sharded checkpoint by its index, its folder or the path it was saved under.
///
/// Only headers are read, except that a pipe is read to its end, into a temporary file.
/// A .npy file has one member, named `""`, and a .t7 file's members are
/// named by dotted paths. A member that cannot be a tensor is listed, and fails when asked for.
pub fn open(path: impl AsRef<Path>, options: impl Into<OpenOptions>) -> Result<Bundle> {
    Reader::open(path, options).map(Reader::into_bundle)
}

/// Opens a file's bytes, given as a contiguous uint8 tensor, which the members view.
///
/// [`Mode::Shared`] gives writable views of writable bytes. [`Mode::Private`] needs [`Mode::copy`].
pub fn open_bytes(bytes: &Tensor, options: impl Into<OpenOptions>) -> Result<Bundle> {
    Reader::open_bytes(bytes, options).map(Reader::into_bundle)
}
