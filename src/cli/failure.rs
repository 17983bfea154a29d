//! Why a command stops early.

use std::io;

use crate::file::jobs::finding::Refusal;

pub type Result<T = (), E = Failure> = std::result::Result<T, E>;

pub enum Failure {
    /// Whoever read the output has seen enough, which is no error.
    ClosedPipe,
    Error {
        cause: String,
        /// What to try instead.
        hint: Option<String>,
    },
}

impl Failure {
    pub fn new(cause: impl Into<String>) -> Self {
        Self::Error {
            cause: cause.into(),
            hint: None,
        }
    }

    pub fn hint(mut self, text: impl Into<String>) -> Self {
        if let Self::Error { hint, .. } = &mut self {
            *hint = Some(text.into());
        }
        self
    }

    /// A library error, which says how to replace what is in the way if that is the cause.
    pub fn of_writing(error: crate::Error) -> Self {
        match error.kind() {
            crate::ErrorKind::Exists => Self::from(error).hint("--force replaces it"),
            _ => error.into(),
        }
    }
}

impl From<crate::Error> for Failure {
    fn from(error: crate::Error) -> Self {
        Self::new(error.message())
    }
}

/// Only for errors of the standard output: any other must name its file.
impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::BrokenPipe => Self::ClosedPipe,
            _ => Self::new(format!("cannot write the output: {error}")),
        }
    }
}

impl From<Refusal> for Failure {
    fn from(Refusal { error, hint }: Refusal) -> Self {
        let cause = error.message().into();
        Self::Error { cause, hint }
    }
}
