//! What a format's parser finds: members, and where their elements are.

use std::{
    path::Path,
    sync::{Arc, Mutex, PoisonError},
};

use super::{OpenOptions, block::Block};
use crate::{Error, MemberInfo, Tensor, error::Result};

/// The most members of a file or a checkpoint.
#[cfg(feature = "files")]
const MAX_MEMBERS: usize = 1_000_000;

#[cfg(feature = "files")]
pub(super) fn check_count(count: usize) -> Result<()> {
    if count > MAX_MEMBERS {
        crate::error::bail!(Limit, "it has more than {MAX_MEMBERS} members, the limit");
    }
    Ok(())
}

/// A block, and the one tensor that is made of it while several members use it.
pub(super) struct Storage {
    pub block: Block,
    loaded: Mutex<Option<Tensor>>,
    /// The block in a temporary file, once a small part of it has been read in pieces.
    #[cfg(feature = "files")]
    pub spilled: Mutex<Option<Tensor>>,
}

impl Storage {
    pub fn new(block: Block) -> Arc<Self> {
        Arc::new(Self {
            block,
            loaded: Mutex::default(),
            #[cfg(feature = "files")]
            spilled: Mutex::default(),
        })
    }

    fn load(self: &Arc<Self>, options: OpenOptions) -> Result<Tensor> {
        // Keeping a copy that no other member uses would only hold memory.
        if Arc::strong_count(self) == 1 {
            return self.block.load(options);
        }
        let mut loaded = self.loaded.lock().unwrap_or_else(PoisonError::into_inner);
        match &*loaded {
            Some(tensor) => tensor.share(),
            None => loaded.insert(self.block.load(options)?).share(),
        }
    }
}

/// Where a member's first element is.
pub(super) struct Place {
    pub storage: Arc<Storage>,
    /// In elements.
    pub offset: i64,
}

impl Place {
    pub fn load(&self, info: &MemberInfo, options: OpenOptions) -> Result<Tensor> {
        let elements = self.storage.load(options)?;
        elements.as_strided(&info.shape, &info.strides, self.offset)
    }
}

/// A tensor in a file, whose elements lie inside its block.
pub(super) struct Member {
    pub place: Place,
    pub info: MemberInfo,
}

impl Member {
    pub fn whole(block: Block, info: MemberInfo) -> Self {
        let place = Place {
            storage: Storage::new(block),
            offset: 0,
        };
        Self { place, info }
    }
}

/// A file's members and metadata.
pub(super) struct Contents {
    /// With distinct names. An error stops that member alone.
    pub members: Vec<(String, Result<Member>)>,
    /// A JSON object.
    pub metadata: String,
}

/// Says in an error which file it is about.
#[derive(Clone)]
pub(super) struct Label(Arc<str>);

impl Label {
    pub fn path(path: &Path) -> Self {
        Self(format!("{path:?}").into())
    }

    pub fn bytes() -> Self {
        Self("bytes".into())
    }

    pub fn file(&self, error: Error) -> Error {
        error.context(&self.0)
    }

    pub fn member(&self, name: &str, error: Error) -> Error {
        match name {
            "" => self.file(error),
            _ => error.context(format_args!("{}, member {name:?}", self.0)),
        }
    }
}
