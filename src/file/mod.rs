//! Tensor files: .npy, .npz, safetensors, PyTorch's checkpoints, GGUF, Torch7's .t7, and raw elements.
//!
//! A format is recognised by content, and opening reads only headers. A member is a view of the
//! mapping where it can be; one that is compressed, byte-swapped, text or not aligned to its
//! element is copied when it is asked for. Nothing in a file is ever executed. A save is atomic.
//!
//! A mapped file must not be truncated while it is in use: see [shared memory](crate#shared-memory).
//!
//! Without the `files` feature, only raw and .npy files can be opened, and nothing can be saved.
//!
//! ```
//! # #[cfg(feature = "files")] {
//! use dlferry::{Tensor, file::{self, Mode, SaveOptions}};
//!
//! # let folder = tempfile::tempdir().unwrap();
//! # let path = folder.path().join("model.safetensors");
//! let bias = Tensor::from_vec(vec![1f32, 2.0], &[2])?;
//! file::save(&path, [("bias", &bias)], &SaveOptions::default())?;
//! assert_eq!(file::open(&path, Mode::Read)?.get("bias")?.to_vec::<f32>()?, [1.0, 2.0]);
//! # }
//! # Ok::<(), dlferry::Error>(())
//! ```

#![cfg_attr(
    not(feature = "files"),
    allow(dead_code, unused_imports, reason = ".npy alone needs little of it")
)]

// Each uses only those before it: core, encode, zip, formats, names, checkpoint, places, member, reader,
// cast, save, and then read, append, graph and jobs.
mod core;
mod formats;
mod places;
mod raw;
mod reader;

#[cfg(feature = "files")]
mod append;
#[cfg(feature = "files")]
mod cast;
#[cfg(feature = "files")]
mod checkpoint;
#[cfg(feature = "files")]
mod encode;
#[cfg(feature = "files")]
mod graph;
#[cfg(feature = "files")]
pub(crate) mod jobs;
#[cfg(feature = "files")]
mod member;
#[cfg(feature = "files")]
mod names;
#[cfg(feature = "files")]
mod read;
#[cfg(feature = "cli")]
mod recognise;
#[cfg(feature = "files")]
mod save;
#[cfg(feature = "files")]
mod zip;

pub use self::core::{Mode, OpenOptions};
pub use formats::Format;
#[cfg(feature = "files")]
pub(crate) use formats::naming::suggested_format;
pub use raw::map;
pub use reader::{Reader, open, open_bytes};
#[cfg(all(feature = "cli", feature = "remote"))]
pub(crate) use save::save_as_is;
#[cfg(feature = "files")]
pub use {
    self::core::Pieces,
    append::{AppendOptions, Appender},
    formats::t7::Node,
    graph::Graph,
    jobs::{
        convert::{ConvertOptions, convert},
        diff::{DiffOptions, diff},
        filter::Filter,
        finding::{Finding, Subject},
        parse::{parse_index, parse_size},
        summary::{Spread, Stats, stats},
    },
    save::{Draft, Entry, SaveOptions, create, save, save_bytes, save_stream, save_with_progress},
};
#[cfg(feature = "cli")]
pub(crate) use {self::core::Retype, member::Member, recognise::Recognition, save::save_nameless};
