//! The bytes of one file, mapped or in memory, and tensors that view them.

use std::{fs::File, ops::Range, path::Path, slice, sync::Arc};

use crate::{
    DType, Desc, Error, Flags, Origin, Tensor,
    error::{Result, bail},
    sys::{
        self,
        map::{Access, Mapping},
    },
};

/// Bytes that tensors keep alive.
#[derive(Debug, Clone)]
pub(super) enum Source {
    Mapped(Arc<Mapping>),
    /// Contiguous bytes that the CPU can reach.
    Memory(Arc<Tensor>),
}

/// Opens a regular file, and gives its size.
pub(super) fn open_regular(path: &Path, access: Access) -> Result<(File, u64)> {
    let failed = |cause| Error::io(format_args!("cannot open {path:?}"), &cause);
    let file = sys::file::open(path, access == Access::Shared).map_err(failed)?;
    let metadata = file.metadata().map_err(failed)?;
    if metadata.is_dir() {
        bail!(Invalid, "{path:?} is a folder, not a file");
    }
    if !metadata.is_file() {
        bail!(
            Unsupported,
            "{path:?} is a pipe, socket or device; only a regular file can be mapped"
        );
    }
    Ok((file, metadata.len()))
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

    fn start(&self) -> *mut u8 {
        match self {
            Self::Mapped(mapping) => mapping.start(),
            Self::Memory(bytes) => bytes.data(),
        }
    }

    pub fn bytes(&self) -> &[u8] {
        let len = match self {
            Self::Mapped(mapping) => mapping.len(),
            Self::Memory(bytes) => bytes.numel() as usize,
        };
        if len == 0 {
            return &[];
        }
        // SAFETY: the bytes live as long as `self`. As with any tensor, ordering writes to them
        // against this read is the writer's job.
        unsafe { slice::from_raw_parts(self.start(), len) }
    }

    pub fn is_read_only(&self) -> bool {
        match self {
            Self::Mapped(mapping) => mapping.access() == Access::Read,
            Self::Memory(bytes) => bytes.is_read_only(),
        }
    }

    /// What was asked of it. Memory has no private writes.
    #[cfg(feature = "files")]
    pub fn access(&self) -> Access {
        match self {
            Self::Mapped(mapping) => mapping.access(),
            Self::Memory(bytes) if bytes.is_read_only() => Access::Read,
            Self::Memory(_) => Access::Shared,
        }
    }

    /// Bytes that are too many to hold in memory, in a file that has no name. `fill` is given a
    /// function that appends to it.
    #[cfg(feature = "files")]
    pub fn spill(
        most: usize,
        access: Access,
        fill: impl FnOnce(&mut dyn FnMut(&[u8]) -> Result<()>) -> Result<()>,
    ) -> Result<Self> {
        let folder = std::env::temp_dir();
        let failed = |cause| Error::io(format_args!("cannot decode into {folder:?}"), &cause);
        let draft = crate::sys::atomic_file::AtomicFile::private(&folder).map_err(failed)?;
        draft.reserve(most as u64).map_err(failed)?;
        let mut len = 0;
        fill(&mut |part| {
            draft.write_at(part, len).map_err(failed)?;
            len += part.len() as u64;
            Ok(())
        })?;
        Self::map(draft.file(), &folder, 0, len, access)
    }

    /// A tensor whose storage is `range`, with its first element at the start of it.
    pub fn view(
        &self,
        range: Range<usize>,
        dtype: DType,
        shape: &[i64],
        strides: Option<&[i64]>,
    ) -> Result<Tensor> {
        let len = self.bytes()[range.clone()].len();
        let first = self.start().wrapping_add(range.start);
        let desc = Desc {
            strides,
            flags: match self.is_read_only() {
                true => Flags::READ_ONLY,
                false => Flags::NONE,
            },
            ..Desc::new(first.cast(), dtype, shape)
        };
        let origin = match self {
            Self::Mapped(_) => Origin::Mapped,
            Self::Memory(bytes) => bytes.origin(),
        };
        // SAFETY: the range was checked just above, and the clone keeps it alive.
        unsafe { Tensor::adopt(&desc, Some(len as u64), origin, self.clone()) }
    }
}

/// The mapping that a tensor views, if it views one.
pub(super) fn mapping_of(mut tensor: &Tensor) -> Option<&Mapping> {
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
