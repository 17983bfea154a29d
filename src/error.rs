//! The one error type. A message has one cause, and names the argument and the value at fault.

use std::{fmt, io};

/// The result of anything in this crate that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong. The values are the statuses of the C interface.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A bad argument.
    Invalid = 1,
    /// Valid, but not for this dtype, device or version.
    Unsupported = 2,
    /// An allocation failed.
    NoMemory = 3,
    /// The operating system reported a failure.
    Io = 4,
    /// A damaged or foreign file.
    Format = 5,
    /// Past a documented limit.
    Limit = 6,
    /// No such file, member, key or object.
    NotFound = 7,
    /// The file or key is already there.
    Exists = 8,
    /// A write to something that is read-only.
    ReadOnly = 9,
    /// Cannot be done as a view.
    NeedsCopy = 10,
    /// A wait ran out.
    Timeout = 11,
    /// No room is left.
    Full = 12,
    /// A server or a runtime library cannot be reached.
    Unavailable = 13,
    /// A plan failed on its worker.
    Remote = 14,
    /// A bug in this library.
    Internal = 15,
    /// Refused by permissions, a password or an access list.
    Denied = 16,
    /// The caller gave up a wait.
    Cancelled = 17,
}

/// A failure, with its kind and a message for people.
#[derive(Debug, Clone)]
pub struct Error(Box<Details>);

#[derive(Debug, Clone)]
struct Details {
    kind: ErrorKind,
    message: String,
    os_error: Option<i32>,
}

impl Error {
    /// An error of the given kind.
    #[cold]
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self(Box::new(Details {
            kind,
            message: message.into(),
            os_error: None,
        }))
    }

    /// A failed system call. `action` says what was tried, as in `cannot open "x.npy"`.
    #[cold]
    pub fn io(action: impl fmt::Display, cause: &io::Error) -> Self {
        use io::ErrorKind as Io;
        let kind = match cause.kind() {
            Io::NotFound => ErrorKind::NotFound,
            Io::AlreadyExists => ErrorKind::Exists,
            Io::PermissionDenied | Io::ReadOnlyFilesystem => ErrorKind::Denied,
            Io::StorageFull | Io::QuotaExceeded => ErrorKind::Full,
            Io::OutOfMemory => ErrorKind::NoMemory,
            _ => ErrorKind::Io,
        };
        let mut error = Self::new(kind, format!("{action}: {cause}"));
        error.0.os_error = cause.raw_os_error();
        error
    }

    /// The same error, with the argument, file or member that it concerns put in front.
    #[cold]
    #[must_use]
    pub fn context(mut self, subject: impl fmt::Display) -> Self {
        self.0.message = format!("{subject}: {}", self.0.message);
        self
    }

    /// What went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The message.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// The `errno` behind this error, if a system call failed.
    pub fn os_error(&self) -> Option<i32> {
        self.0.os_error
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.message())
    }
}

impl std::error::Error for Error {}

/// Builds an error, out of line so that hot paths stay small.
#[cold]
#[inline(never)]
pub(crate) fn formatted(kind: ErrorKind, message: fmt::Arguments<'_>) -> Error {
    Error::new(kind, message.to_string())
}

/// `error!(Kind, "format", ...)` builds an [`Error`].
macro_rules! error {
    ($kind:ident, $($format:tt)+) => {
        $crate::error::formatted($crate::ErrorKind::$kind, format_args!($($format)+))
    };
}

/// `bail!(Kind, "format", ...)` returns an [`Error`].
macro_rules! bail {
    ($($arguments:tt)+) => {
        return Err($crate::error::error!($($arguments)+))
    };
}

pub(crate) use {bail, error};
