//! What a job has to tell: a difference, something that it left out, or why it refuses.

use std::fmt;

use super::text;
use crate::{Bundle, Error, ErrorKind};

/// What a [`Finding`] is about. The values are those of the C interface.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Subject {
    /// A tensor.
    Tensor = 0,
    /// Something that a file holds besides its tensors. See [`Bundle::skipped`].
    Skipped = 1,
    /// A tree's structure or plain values.
    Tree = 2,
    /// The metadata.
    Metadata = 3,
    /// Something that could not be read, and so was not compared.
    Unreadable = 4,
}

impl Subject {
    /// Its name in lower case.
    pub fn name(self) -> &'static str {
        ["tensor", "skipped", "tree", "metadata", "unreadable"][self as usize]
    }
}

/// One way in which two files differ, or one thing that a conversion left out.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Finding {
    /// What it is about.
    pub subject: Subject,
    /// The name of the tensor or the entry, the key of the metadata, or the place in the tree.
    pub name: String,
    /// What was found, for people.
    pub text: String,
    /// How many of a tensor's elements differ.
    pub elements: u64,
    /// The largest difference among those, apart from NaNs; 0 if there is none.
    pub largest: f64,
}

impl Finding {
    pub(crate) fn new(subject: Subject, name: &str, text: impl Into<String>) -> Self {
        Self {
            subject,
            name: name.into(),
            text: text.into(),
            elements: 0,
            largest: 0.0,
        }
    }
}

/// An error, and what to try instead.
pub(crate) struct Refusal {
    pub error: Error,
    pub hint: Option<String>,
}

impl Refusal {
    pub fn new(kind: ErrorKind, cause: String, hint: impl Into<String>) -> Self {
        Self {
            error: Error::new(kind, cause),
            hint: Some(hint.into()),
        }
    }

    /// The error, with the hint after it.
    pub fn joined(self) -> Error {
        match self.hint {
            Some(hint) => Error::new(self.error.kind(), format!("{}; {hint}", self.error)),
            None => self.error,
        }
    }
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        Self { error, hint: None }
    }
}

/// One of a job's inputs. It prints as its path, or else by its place among them.
#[derive(Clone, Copy)]
pub(crate) struct Side<'a> {
    pub bundle: &'a Bundle,
    pub position: usize,
}

impl fmt::Display for Side<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.bundle.path() {
            Some(path) => f.write_str(&text::path(path)),
            None => write!(f, "input {}", self.position + 1),
        }
    }
}
