//! How a file is opened.

use crate::{
    error::{Result, bail},
    sys::map::Access,
};

/// What may be done with a file's tensors. The values are those of the C interface.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Default)]
#[non_exhaustive]
pub enum Mode {
    /// Read-only.
    #[default]
    Read = 0,
    /// Writable and copy-on-write: the file never changes.
    Private = 1,
    /// Writes reach the file. A member that would need a copy is refused.
    Shared = 2,
    /// For [`map`](crate::file::map) only: as `Shared`, on a new file whose blocks are reserved.
    Create = 3,
}

impl Mode {
    /// This mode, with [`ErrorKind::NeedsCopy`](crate::ErrorKind::NeedsCopy) for a member that
    /// cannot be a view.
    pub fn no_copy(self) -> OpenOptions {
        OpenOptions {
            no_copy: true,
            ..self.into()
        }
    }

    /// This mode, with every member a writable copy that owes nothing to the source.
    pub fn copy(self) -> OpenOptions {
        OpenOptions {
            copy: true,
            ..self.into()
        }
    }

    /// This mode, with a view even of a member that is not aligned to its element.
    pub fn unaligned(self) -> OpenOptions {
        OpenOptions {
            unaligned: true,
            ..self.into()
        }
    }

    /// This mode, with the file checked against its checksums when it is opened.
    pub fn verify(self) -> OpenOptions {
        OpenOptions {
            verify: true,
            ..self.into()
        }
    }

    pub(crate) fn access(self) -> Access {
        match self {
            Self::Read => Access::Read,
            Self::Private => Access::Private,
            Self::Shared | Self::Create => Access::Shared,
        }
    }
}

/// How to open a file. A [`Mode`] converts to it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
#[non_exhaustive]
pub struct OpenOptions {
    /// What may be done with the tensors.
    pub mode: Mode,
    /// Refuse a member that cannot be a view. [`Mode::Shared`] implies it.
    pub no_copy: bool,
    /// Give writable copies, which neither keep the source alive nor change with it.
    pub copy: bool,
    /// View a member that is not aligned to its element, where the default is to copy it. This
    /// library reads such a view safely, but code that is given its address may assume alignment.
    pub unaligned: bool,
    /// As `unaligned`, but only in a safetensors file or checkpoint, as its own library does.
    pub unaligned_safetensors: bool,
    /// Read all of a zip archive, as an .npz or a PyTorch file is, when it is opened, and refuse it if a
    /// checksum is wrong. Views are not checked otherwise. The other formats have no checksums.
    pub verify: bool,
    /// Open a .npy file that was cut short, for as many whole rows as it has.
    pub whole_rows: bool,
}

impl OpenOptions {
    /// These options with what they imply, unless they contradict each other.
    pub(crate) fn checked(mut self) -> Result<Self> {
        if self.mode == Mode::Create {
            bail!(Invalid, "the create mode is only for mapping raw files");
        }
        self.no_copy |= self.mode == Mode::Shared;
        if self.copy && self.no_copy {
            bail!(Invalid, "mode asks for both copies and views");
        }
        Ok(self)
    }
}

impl From<Mode> for OpenOptions {
    fn from(mode: Mode) -> Self {
        Self {
            mode,
            ..Self::default()
        }
    }
}
