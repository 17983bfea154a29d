//! Opening a file of any format as a bundle.

use std::{fmt, ops::Deref, path::Path, sync::Arc};

use super::{
    Format, Mode, OpenOptions,
    contents::{Contents, Label},
    npy,
    source::Source,
};
#[cfg(feature = "files")]
use super::{Pieces, contents::Place, npz, safetensors, t7};
use crate::{
    Bundle, MemberInfo, Tensor,
    error::{Result, bail},
};

/// A file or a checkpoint that is known to be of a format, but is not yet parsed.
pub(super) struct Input {
    pub format: Format,
    pub options: OpenOptions,
    pub label: Label,
    pub body: Body,
}

pub(super) enum Body {
    File(Source),
    #[cfg(feature = "files")]
    Shards(Contents),
}

impl Input {
    pub fn open(path: &Path, options: OpenOptions) -> Result<Self> {
        let options = options.checked()?;
        #[cfg(feature = "files")]
        let (found, body) = safetensors::locate::open(path, options.mode.access())?;
        #[cfg(feature = "files")]
        let path = &*found;
        #[cfg(not(feature = "files"))]
        let body = Body::File(Source::open(path, options.mode.access())?);
        Self::new(body, options, Label::path(path))
    }

    pub fn from_bytes(bytes: &Tensor, options: OpenOptions) -> Result<Self> {
        let options = options.checked()?;
        if options.mode == Mode::Private && !options.copy {
            bail!(
                Invalid,
                "the private mode is only for files; ask for copies of bytes instead"
            );
        }
        let source = Source::memory(bytes, options.mode == Mode::Shared)?;
        Self::new(Body::File(source), options, Label::bytes())
    }

    fn new(body: Body, mut options: OpenOptions, label: Label) -> Result<Self> {
        let format = match &body {
            Body::File(source) => Format::detect(source.bytes()).map_err(|e| label.file(e))?,
            #[cfg(feature = "files")]
            Body::Shards(_) => Format::Safetensors,
        };
        options.unaligned |= options.unaligned_safetensors && format == Format::Safetensors;
        Ok(Self {
            format,
            options,
            label,
            body,
        })
    }

    pub fn into_reader(self) -> Result<Reader> {
        let contents = match self.body {
            Body::File(source) => parse(&source, self.format, self.options.mode),
            #[cfg(feature = "files")]
            Body::Shards(contents) => Ok(contents),
        };
        contents
            .and_then(|contents| Reader::new(contents, self.format, self.options, &self.label))
            .map_err(|error| self.label.file(error))
    }
}

fn parse(source: &Source, format: Format, mode: Mode) -> Result<Contents> {
    match format {
        Format::Npy => npy::read(source),
        Format::Npz if mode == Mode::Shared => bail!(
            Unsupported,
            "an .npz file cannot be opened for shared writes, which would break its checksums"
        ),
        #[cfg(feature = "files")]
        Format::Npz => npz::read(source),
        #[cfg(feature = "files")]
        Format::Safetensors => safetensors::read(source),
        #[cfg(feature = "files")]
        Format::T7 => t7::read(source),
        #[cfg(not(feature = "files"))]
        _ => bail!(
            Unsupported,
            "it is {format}, and this library was built without the `files` feature"
        ),
    }
}

/// An open file: a [`Bundle`] that also knows its format, and can give a member in pieces.
pub struct Reader {
    bundle: Bundle,
    format: Format,
    #[cfg(feature = "files")]
    places: Arc<[(String, Option<Place>)]>,
    #[cfg(feature = "files")]
    label: Label,
}

impl Reader {
    /// As [`open`].
    pub fn open(path: impl AsRef<Path>, options: impl Into<OpenOptions>) -> Result<Self> {
        Input::open(path.as_ref(), options.into())?.into_reader()
    }

    /// As [`open_bytes`].
    pub fn open_bytes(bytes: &Tensor, options: impl Into<OpenOptions>) -> Result<Self> {
        Input::from_bytes(bytes, options.into())?.into_reader()
    }

    fn new(
        contents: Contents,
        format: Format,
        options: OpenOptions,
        label: &Label,
    ) -> Result<Self> {
        let members = contents.members.into_iter().map(|(mut name, member)| {
            // C could not ask for such a name.
            if name.contains('\0') {
                name = name.replace('\0', "\u{2400}");
            }
            let (place, info) = match member {
                Ok(member) => (Some(member.place), Ok(member.info)),
                Err(error) => (None, Err(label.member(&name, error))),
            };
            ((name.clone(), place), (name, info))
        });
        let (places, infos): (Vec<_>, Vec<_>) = members.unzip();
        let places: Arc<[_]> = places.into();
        let (their_places, their_label) = (places.clone(), label.clone());
        let fetch = move |position: usize, info: &MemberInfo| {
            let (name, Some(place)) = &their_places[position] else {
                bail!(Internal, "member {position} has no place in its file");
            };
            let loaded = place.load(info, options);
            loaded.map_err(|error| their_label.member(name, error))
        };
        Ok(Self {
            bundle: Bundle::new(infos, contents.metadata, Box::new(fetch))?,
            format,
            #[cfg(feature = "files")]
            places,
            #[cfg(feature = "files")]
            label: label.clone(),
        })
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
        let (position, info) = self.bundle.member(name)?;
        self.pieces_of(position, info, len)
    }

    /// As [`Self::pieces`], but with the axes in the order that they have in the file. For a
    /// transposed member that is much faster, where the elements' order makes no difference.
    #[cfg(feature = "files")]
    pub fn pieces_as_stored(&self, name: &str, len: usize) -> Result<Pieces> {
        let (position, info) = self.bundle.member(name)?;
        let mut axes: Vec<_> = info.shape.iter().zip(&info.strides).collect();
        axes.sort_by_key(|(_, stride)| std::cmp::Reverse(stride.unsigned_abs()));
        let mut stored = info.clone();
        (stored.shape, stored.strides) = axes.into_iter().unzip();
        self.pieces_of(position, &stored, len)
    }

    #[cfg(feature = "files")]
    fn pieces_of(&self, position: usize, info: &MemberInfo, len: usize) -> Result<Pieces> {
        let (name, Some(place)) = &self.places[position] else {
            bail!(Internal, "member {position} has no place in its file");
        };
        Pieces::of_member(place, info, len, &self.label, name)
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
/// Only headers are read. A .npy file has one member, named `""`, and a .t7 file's members are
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
