//! The bytes of one file, mapped or in memory, and tensors that view them.
//!
//! A tensor may write to those bytes at any time, from any thread. So they are read by copying, and
//! are lent only while no tensor can write to them.

use std::{
    borrow::Cow,
    fs::{File, Metadata},
    ops::Range,
    path::Path,
    slice,
    sync::Arc,
};

use arrayvec::ArrayVec;

use crate::{
    DType, Desc, Error, Flags, Origin, Tensor,
    error::{Result, bail, error},
    sys::{
        self,
        atomic_file::AtomicFile,
        map::{Access, Mapping},
    },
    tensor::Blank,
};

/// Bytes that tensors keep alive.
#[derive(Debug, Clone)]
pub(crate) enum Source {
    Mapped(Arc<Mapping>),
    /// Contiguous bytes that the CPU can reach.
    Memory(Arc<Tensor>),
}

/// Refuses what is not a regular file, and so cannot be "mapped" or "replaced", as `done` says.
pub(crate) fn check_regular(path: &Path, metadata: &Metadata, done: &str) -> Result<()> {
    match metadata {
        _ if metadata.is_file() => Ok(()),
        _ if metadata.is_dir() => bail!(Invalid, "{path:?} is a folder, not a file"),
        _ => bail!(
            Unsupported,
            "{path:?} is a pipe, socket or device; only a regular file can be {done}"
        ),
    }
}

/// Opens a regular file, and gives its size.
pub(crate) fn open_regular(path: &Path, access: Access) -> Result<(File, u64)> {
    let failed = |cause| Error::io(format_args!("cannot open {path:?}"), &cause);
    let file = sys::file::open(path, access == Access::Shared).map_err(failed)?;
    let metadata = file.metadata().map_err(failed)?;
    check_regular(path, &metadata, "mapped").map(|()| (file, metadata.len()))
}

impl Source {
    pub fn open(path: &Path, access: Access) -> Result<Self> {
        let (file, len) = open_regular(path, access)?;
        Self::map(&file, path, 0, len, access)
    }

    pub fn map(file: &File, path: &Path, offset: u64, len: u64, access: Access) -> Result<Self> {
        Mapping::new(file, offset..offset + len, access)
            .map(|mapping| Self::Mapped(Arc::new(mapping)))
            .map_err(|cause| Error::io(format_args!("cannot map {path:?}"), &cause))
    }

    pub fn memory(bytes: &Tensor, writable: bool) -> Result<Self> {
        if bytes.dtype() != DType::UINT8 {
            bail!(Invalid, "bytes has dtype {}, not uint8", bytes.dtype());
        }
        if !bytes.is_contiguous() {
            bail!(
                Invalid,
                "bytes has strides {:?}; it must be contiguous",
                bytes.strides()
            );
        }
        bytes.strided().check_readable("bytes")?;
        let bytes = match writable {
            true => bytes.strided().check_writable("bytes").and(bytes.share())?,
            false => bytes.read_only()?,
        };
        Ok(Self::Memory(Arc::new(bytes)))
    }

    pub fn len(&self) -> usize {
        match self {
            Self::Mapped(mapping) => mapping.len(),
            Self::Memory(bytes) => bytes.numel() as usize,
        }
    }

    fn start(&self) -> *mut u8 {
        match self {
            Self::Mapped(mapping) => mapping.start(),
            Self::Memory(bytes) => bytes.data(),
        }
    }

    /// Where a range starts in memory, if all of it is in the source.
    fn address(&self, range: &Range<usize>) -> Result<*mut u8> {
        if range.end > self.len() {
            let (end, len) = (range.end, self.len());
            bail!(Format, "truncated: it needs {end} bytes, and has {len}");
        }
        Ok(self.start().wrapping_add(range.start))
    }

    /// Whether an element at `position` could be handed to any framework.
    pub fn is_aligned(&self, position: usize, dtype: DType) -> bool {
        // PyTorch crashes on complex128 that is aligned only to its parts. Bytes in memory get no
        // such demand, since a host's arrays and strings are often aligned to no more than 8.
        (self.start().addr() + position).is_multiple_of(match self {
            Self::Mapped(_) => dtype.size(),
            Self::Memory(_) => dtype.component().size(),
        })
    }

    /// Fills `target` with the bytes from `position` on.
    pub fn copy_to(&self, position: usize, target: &mut [u8]) -> Result<()> {
        let from = self.address(&(position..position.saturating_add(target.len())))?;
        // SAFETY: `address` checked the range, and `target` is nobody else's.
        unsafe { from.copy_to_nonoverlapping(target.as_mut_ptr(), target.len()) };
        Ok(())
    }

    /// Adds a range of the bytes to `target`.
    pub fn append(&self, range: Range<usize>, target: &mut Vec<u8>) -> Result<()> {
        let (from, len) = (self.address(&range)?, range.len());
        (target.try_reserve(len)).map_err(|_| error!(NoMemory, "cannot allocate {len} bytes"))?;
        // SAFETY: `address` checked the range, and the room for it was just reserved.
        unsafe {
            from.copy_to_nonoverlapping(target.as_mut_ptr().add(target.len()), len);
            target.set_len(target.len() + len);
        }
        Ok(())
    }

    /// Adds a range of the bytes to a new tensor.
    pub fn push(&self, range: Range<usize>, target: &mut Blank) -> Result<()> {
        // SAFETY: `address` checks the range.
        unsafe { target.push_from(self.address(&range)?, range.len()) };
        Ok(())
    }

    /// The first bytes, which are enough to tell the format.
    pub fn head(&self) -> Result<ArrayVec<u8, 512>> {
        let mut head = ArrayVec::from([0; _]);
        head.truncate(self.len());
        self.copy_to(0, &mut head).map(|()| head)
    }

    /// A range of the bytes: in place in a mapping that has no other user yet, and else a copy.
    pub fn bytes(&mut self, range: Range<usize>) -> Result<Cow<'_, [u8]>> {
        let (from, mut copy) = (self.address(&range)?, Vec::new());
        if let Self::Mapped(mapping) = self
            && Arc::get_mut(mapping).is_some()
        {
            // SAFETY: `address` checked the range. Each view holds a clone of the mapping, so there
            // is none, and none can be made while `self` is borrowed.
            return Ok(unsafe { slice::from_raw_parts(from, range.len()) }.into());
        }
        self.append(range, &mut copy)?;
        Ok(copy.into())
    }

    /// A range of the bytes in place, if they are a mapping that cannot be written through.
    pub fn read_only(&self, range: Range<usize>) -> Option<&[u8]> {
        let from = self.address(&range).ok()?;
        let fixed = matches!(self, Self::Mapped(mapping) if mapping.access() == Access::Read);
        // SAFETY: `address` checked the range, whose pages `self` keeps and no view can write.
        fixed.then(|| unsafe { slice::from_raw_parts(from, range.len()) })
    }

    /// What was asked of it. Memory has no private writes.
    pub fn access(&self) -> Access {
        match self {
            Self::Mapped(mapping) => mapping.access(),
            Self::Memory(bytes) if bytes.is_read_only() => Access::Read,
            Self::Memory(_) => Access::Shared,
        }
    }

    /// Bytes that are too many to hold in memory, in a file that has no name. `fill` is given a
    /// function that appends to it.
    pub fn spill(
        most: usize,
        access: Access,
        fill: impl FnOnce(&mut dyn FnMut(&[u8]) -> Result<()>) -> Result<()>,
    ) -> Result<Self> {
        let folder = std::env::temp_dir();
        let failed = |cause| Error::io(format_args!("cannot decode into {folder:?}"), &cause);
        let file = AtomicFile::private(&folder).map_err(failed)?;
        file.reserve(most as u64).map_err(failed)?;
        let mut len = 0;
        fill(&mut |part| {
            file.write_at(part, len).map_err(failed)?;
            len += part.len() as u64;
            Ok(())
        })?;
        Self::map(file.file(), &folder, 0, len, access)
    }

    /// A tensor whose storage is `range`, with its first element at the start of it.
    pub fn view(&self, range: Range<usize>, dtype: DType, shape: &[i64]) -> Result<Tensor> {
        let first = self.address(&range)?;
        let desc = Desc {
            flags: match self.access() {
                Access::Read => Flags::READ_ONLY,
                _ => Flags::NONE,
            },
            ..Desc::new(first.cast(), dtype, shape)
        };
        let origin = match self {
            Self::Mapped(_) => Origin::Mapped,
            Self::Memory(bytes) => bytes.origin(),
        };
        // SAFETY: the range was checked just above, and the clone keeps it alive.
        unsafe { Tensor::adopt(&desc, Some(range.len() as u64), origin, self.clone()) }
    }
}

/// The mapping that a tensor views, if it views one.
pub(crate) fn mapping_of(mut tensor: &Tensor) -> Option<&Mapping> {
    loop {
        match tensor.owner()? {
            Source::Mapped(mapping) => return Some(mapping),
            Source::Memory(bytes) => tensor = bytes,
        }
    }
}

impl Tensor {
    /// Waits until the writes to this tensor's shared mapping are on the disk.
    ///
    /// A read-only mapping has nothing to write. Any other tensor is an error, since no write to it
    /// can reach a file.
    pub fn flush(&self) -> Result<()> {
        let Some(mapping) = mapping_of(self) else {
            bail!(
                Invalid,
                "the tensor is {}, not mapped from a file, so it cannot be flushed",
                self.origin().name()
            );
        };
        let (bounds, start) = (self.storage_bounds(), mapping.start().addr());
        match mapping.access() {
            Access::Read => Ok(()),
            Access::Private => bail!(
                Invalid,
                "the tensor is a private mapping, whose writes never reach the file"
            ),
            Access::Shared => mapping
                .flush(bounds.start - start..bounds.end - start)
                .map_err(|cause| Error::io("cannot flush the mapping", &cause)),
        }
    }
}
