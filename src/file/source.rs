//! The bytes of one file, and tensors that view them.

use std::{fs::File, ops::Range, path::Path, slice, sync::Arc};

use crate::{
    DType, Desc, Error, Flags, Origin, Tensor,
    error::{Result, bail},
    sys::mapping::{self, Access, Mapping},
};

/// A mapping that tensors keep alive.
#[derive(Debug, Clone)]
pub(super) struct Source(Arc<Mapping>);

/// Opens a regular file, and gives its size.
pub(super) fn open_regular(path: &Path, access: Access) -> Result<(File, u64)> {
    let failed = |cause| Error::io(format_args!("cannot open {path:?}"), &cause);
    let file = mapping::open(path, access).map_err(failed)?;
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
        Mapping::new(file, offset, len as usize, access)
            .map(|mapping| Self(Arc::new(mapping)))
            .map_err(|cause| Error::io(format_args!("cannot map {path:?}"), &cause))
    }

    pub fn bytes(&self) -> &[u8] {
        // SAFETY: the mapping lives as long as `self`. Readers check each value after reading it,
        // so a write from elsewhere can give them wrong values but no wrong address.
        unsafe { slice::from_raw_parts(self.0.start(), self.0.len()) }
    }

    pub fn is_read_only(&self) -> bool {
        self.0.access() == Access::Read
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
        let desc = Desc {
            strides,
            flags: match self.is_read_only() {
                true => Flags::READ_ONLY,
                false => Flags::NONE,
            },
            ..Desc::new(
                self.0.start().wrapping_add(range.start).cast(),
                dtype,
                shape,
            )
        };
        // SAFETY: the range was checked just above, and the clone keeps it mapped.
        unsafe { Tensor::adopt(&desc, Some(len as u64), Origin::Mapped, self.clone()) }
    }
}

impl Tensor {
    /// Waits until the writes to this tensor's shared mapping are on the disk.
    ///
    /// A read-only mapping has nothing to write. Any other tensor is an error, since no write to it
    /// can reach a file.
    pub fn flush(&self) -> Result<()> {
        let Some(Source(mapping)) = self.owner() else {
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
