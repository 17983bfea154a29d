//! What a caller can ask of a save, and which formats can do it.

use crate::{
    Error, ErrorKind,
    error::{Result, bail},
    file::{
        core::{Metadata, json},
        formats::Format,
    },
};

/// How to save. Start from the default, and set fields.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct SaveOptions {
    /// The default is the one that the path's extension names.
    pub format: Option<Format>,
    /// The text of a JSON object. Where a format cannot hold a value, its JSON text is saved.
    pub metadata: Option<String>,
    /// Deflate the members of an .npz file.
    pub compress: bool,
    /// Wait until the file is on the disk, as is the default. Without it, a save is still atomic,
    /// but not across a power cut.
    pub sync: bool,
    /// Replace what is at the path, as is the default. Without it, that is [`ErrorKind::Exists`].
    pub overwrite: bool,
    /// Save safetensors as `<path>.index.json` and shards with at most this many bytes of data. A
    /// larger tensor gets a shard to itself. Opening the path then finds the index.
    pub shard_bytes: Option<u64>,
}

impl Default for SaveOptions {
    fn default() -> Self {
        Self {
            format: None,
            metadata: None,
            compress: false,
            sync: true,
            overwrite: true,
            shard_bytes: None,
        }
    }
}

impl SaveOptions {
    /// Refuses what a format cannot do, and parses the metadata.
    pub(crate) fn check(&self, format: Format) -> Result<Metadata> {
        if self.compress && format != Format::Npz {
            bail!(Invalid, "only npz can be compressed, not {format}");
        }
        match self.shard_bytes {
            Some(0) => bail!(Invalid, "shard_bytes is 0; it must be at least 1"),
            Some(_) if format != Format::Safetensors => {
                bail!(Invalid, "only safetensors can be sharded, not {format}")
            }
            _ => {}
        }
        let mut metadata = Metadata::new();
        if let Some(text) = &self.metadata {
            let parsed = json::extend(&mut metadata, text.as_bytes(), "metadata");
            parsed.map_err(|error| match error.kind() {
                ErrorKind::Format => Error::new(ErrorKind::Invalid, error.message()),
                _ => error,
            })?;
        }
        if !metadata.is_empty() && format.metadata_limit() == 0 {
            bail!(Unsupported, "{format} cannot hold metadata");
        }
        Ok(metadata)
    }
}
