//! The ids of objects, and their kinds.

use std::{
    fmt,
    hash::{BuildHasher, RandomState},
    sync::Arc,
    time::SystemTime,
};

/// 30 hexadecimal digits that are never made twice: the time in microseconds, then 64 random bits.
pub(super) fn unique() -> String {
    let time = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    // Each state has new keys, but a forked child goes on from its parent's.
    let random = RandomState::new().hash_one((std::process::id(), time));
    format!("{:014x}{random:016x}", time.as_micros() & ((1 << 56) - 1))
}

/// What a pointer refers to. The values are those of the C interface.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Kind {
    /// A tensor that was sent.
    Tensor = 1,
    /// A plan.
    Plan = 2,
    /// An output of a call: a tensor, once the call has run.
    Result = 3,
}

impl Kind {
    /// The name in lower case, with which an id of this kind starts.
    pub fn name(self) -> &'static str {
        match self {
            Self::Tensor => "tensor",
            Self::Plan => "plan",
            Self::Result => "result",
        }
    }
}

/// An object's id: its kind, a colon, and [`unique`] digits. Ids sort by when they were made.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(super) struct Id {
    text: Arc<str>,
    pub kind: Kind,
}

impl Id {
    pub fn new(kind: Kind) -> Self {
        Self::marked(kind, "")
    }

    /// One whose last digits are `mark`, which has at most 8.
    pub fn marked(kind: Kind, mark: &str) -> Self {
        let text = format!("{}:{}{mark}", kind.name(), &unique()[..30 - mark.len()]).into();
        Self { text, kind }
    }

    pub fn parse(text: &str) -> Option<Self> {
        let (class, digits) = text.split_once(':')?;
        let kinds = [Kind::Tensor, Kind::Plan, Kind::Result];
        let kind = kinds.into_iter().find(|kind| kind.name() == class)?;
        let valid = digits.len() == 30 && digits.bytes().all(|digit| digit.is_ascii_hexdigit());
        valid.then(|| Self {
            text: text.into(),
            kind,
        })
    }

    pub fn as_str(&self) -> &str {
        &self.text
    }

    pub fn digits(&self) -> &str {
        &self.text[self.kind.name().len() + 1..]
    }
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}
