//! Where in a file each member of its bundle lies.

use std::sync::Arc;

use super::{
    core::{Block, Label, OpenOptions},
    formats::Format,
};
use crate::{
    error::{Result, bail},
    wait::Cancel,
};

/// A block, and the position in it of a member's first element.
pub(super) type Start = (Arc<Block>, i64);

/// The [backing](crate::Bundle::backing) of a file's bundle.
pub(super) struct Places {
    /// The name of each member and then of each skipped entry, with its start unless it has an error.
    pub starts: Vec<(String, Option<Start>)>,
    pub label: Label,
    pub options: OpenOptions,
    pub format: Format,
    pub interrupt: Option<Cancel>,
}

impl Places {
    /// Calls `read` with a member's start, and names the member in an error.
    pub fn with<'a, T>(
        &'a self,
        position: usize,
        read: impl FnOnce(&'a Start) -> Result<T>,
    ) -> Result<T> {
        let (name, Some(start)) = &self.starts[position] else {
            bail!(Internal, "member {position} has no block in its file");
        };
        read(start).map_err(|error| self.label.member(name, error))
    }
}
