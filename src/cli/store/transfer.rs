//! `dlferry store put` and `dlferry store get`: between files and a store.

use std::path::PathBuf;

use clap::Args;

use super::manage::Name;
use crate::{
    cli::{
        destination::Destination,
        failure::{Failure, Result},
        input::Raw,
        metadata,
        object::{self, Source},
        parse::Limit,
        show,
        terminal::Terminal,
        text,
    },
    file::Entry,
    store::{GetOptions, Object, PutOptions, Stored},
};

/// Copy a tensor into a store, or a whole file's tensors as one bundle
#[derive(Args)]
pub struct Put {
    #[command(flatten)]
    store: Name,

    /// The key to put it under
    key: String,

    #[command(flatten)]
    source: Source,

    /// Replace the key's object if it has one
    #[arg(short, long)]
    force: bool,

    /// Let the store drop it when it needs room
    #[arg(long)]
    evictable: bool,

    /// Keep once the tensors that are the same view of the file, as tied weights are
    #[arg(long)]
    tied: bool,

    /// Text to keep with it [default: the file's metadata, as JSON]
    #[arg(long, value_name = "TEXT")]
    metadata: Option<String>,

    /// How long to wait for room: seconds, a time such as 500ms, or none for no limit
    #[arg(long, value_name = "TIME", default_value = "0")]
    timeout: Limit,

    #[command(flatten)]
    raw: Raw,
}

impl Put {
    pub fn run(self, out: &mut Terminal) -> Result {
        let (store, input) = (self.store.open()?, self.raw.open(&self.source.file, false)?);
        let metadata = self
            .metadata
            .map_or_else(|| metadata::of_file(&input), |given| Ok(Some(given)))?;
        let options = PutOptions::new()
            .replace(self.force)
            .evictable(self.evictable)
            .tied(self.tied)
            .timeout(self.timeout.0)
            .metadata(metadata.as_deref().unwrap_or("").as_bytes());
        let put = |tree: &_| {
            store
                .put_tree(&self.key, tree, &options)
                .map_err(Failure::of_writing)
        };
        self.source.copy(out, &input, put)
    }
}

/// Print an object, or save it to a file
#[derive(Args)]
pub struct Get {
    #[command(flatten)]
    store: Name,

    /// The object's key
    key: String,

    /// The file to write [default: print it]
    #[arg(value_name = "OUT")]
    output: Option<PathBuf>,

    /// How long to wait for the key: seconds, a time such as 500ms, or none for no limit
    #[arg(long, value_name = "TIME", default_value = "0")]
    timeout: Limit,

    #[command(flatten)]
    destination: Destination,
}

impl Get {
    pub fn run(self, out: &mut Terminal) -> Result {
        if let Some(path) = &self.output {
            self.destination.format(path)?;
        }
        let options = GetOptions::new().timeout(self.timeout.0);
        let object = self.store.open()?.get_any(&self.key, &options)?;
        let first = match &object {
            Object::Tensor(tensor) => tensor.share()?,
            Object::Bundle(bundle) => bundle.first()?,
        };
        let metadata = Stored::of(&first).map_or(&[][..], Stored::metadata);
        if let Some(path) = &self.output {
            let (destination, metadata) = (&self.destination, metadata_of_object(out, metadata));
            return match &object {
                Object::Tensor(tensor) => destination.save(
                    out,
                    path,
                    vec![Entry::new(&self.key, tensor)],
                    None,
                    metadata,
                ),
                Object::Bundle(bundle) => {
                    object::save_bundle(out, destination, path, bundle, metadata)
                }
            };
        }
        match &object {
            Object::Tensor(tensor) => show::print(out, &self.key, tensor)?,
            Object::Bundle(bundle) => object::print_bundle(out, bundle)?,
        }
        if !metadata.is_empty() {
            let metadata = String::from_utf8_lossy(metadata);
            writeln!(out, "\nmetadata: {}", text::quoted(&metadata))?;
        }
        Ok(())
    }
}

/// What a copy of an object gets, if anything. An object's metadata is any bytes.
fn metadata_of_object(out: &mut Terminal, bytes: &[u8]) -> Option<String> {
    let Ok(text) = str::from_utf8(bytes) else {
        out.note("the object's metadata is not text, so it was left out");
        return None;
    };
    match metadata::parse(text) {
        Some(entries) => (!entries.is_empty()).then(|| text.into()),
        None => (!text.is_empty()).then(|| serde_json::json!({ "metadata": text }).to_string()),
    }
}
