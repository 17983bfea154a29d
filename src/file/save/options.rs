//! What a caller can ask of a save, and which formats can do it.

use crate::{
    Bundle, DType, Error, ErrorKind,
    error::{Result, bail},
    file::{
        core::{Metadata, json},
        formats::Format,
        places::Places,
    },
    heap::Grow,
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
    /// Cast as it saves. A floating-point dtype applies to the floating-point tensors, and leaves the indices
    /// and masks beside them as they are. If there is none, or for any other dtype, it applies to all.
    pub dtype: Option<DType>,
    /// Apply `dtype` to every tensor, integers and booleans too.
    pub cast_all: bool,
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
            dtype: None,
            cast_all: false,
        }
    }
}

/// What a copy of a bundle gets. A checkpoint's totals would not be true of a copy.
pub(crate) fn metadata_of(bundle: &Bundle) -> Result<Metadata> {
    let mut metadata = Metadata::new();
    json::extend(&mut metadata, bundle.metadata().as_bytes(), "its metadata")?;
    let format = bundle.backing::<Places>().map(|places| places.format);
    if matches!(format, Some(Format::Safetensors | Format::PyTorch)) {
        // A shard's own values are strings.
        metadata.retain(|key, value| {
            !matches!(&**key, "total_size" | "total_parameters") || value.starts_with('"')
        });
    }
    Ok(metadata)
}

impl SaveOptions {
    /// Adds an opened file's own metadata to [`Self::metadata`], whose values come first.
    pub fn keep_metadata(&mut self, bundle: &Bundle) -> Result<()> {
        let (mut kept, given) = (metadata_of(bundle)?, self.parsed_metadata()?);
        kept.grow(given.len())?.extend(given);
        self.metadata = Some(json::text(&kept)?);
        Ok(())
    }

    pub(crate) fn parsed_metadata(&self) -> Result<Metadata> {
        let mut metadata = Metadata::new();
        if let Some(text) = &self.metadata {
            let parsed = json::extend(&mut metadata, text.as_bytes(), "metadata");
            parsed.map_err(|error| match error.kind() {
                ErrorKind::Format => Error::new(ErrorKind::Invalid, error.message()),
                _ => error,
            })?;
        }
        Ok(metadata)
    }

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
        let metadata = self.parsed_metadata()?;
        if !metadata.is_empty() && format.metadata_limit() == 0 {
            bail!(Unsupported, "{format} cannot hold metadata");
        }
        Ok(metadata)
    }
}
