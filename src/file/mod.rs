//! Tensor files: .npy, .npz, safetensors (whole or sharded), Torch7's .t7, and raw elements.
//!
//! A format is recognised by content, and opening reads only headers. A member is a view of the
//! mapping where it can be; one that is compressed, byte-swapped, text or not aligned to its
//! element is copied when it is asked for. Nothing in a file is ever executed. A save is atomic.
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

mod block;
mod contents;
mod format;
mod mode;
mod npy;
mod raw;
mod reader;
mod source;

#[cfg(feature = "files")]
mod json;
#[cfg(feature = "files")]
mod npz;
#[cfg(feature = "files")]
mod pieces;
#[cfg(feature = "files")]
mod safetensors;
#[cfg(feature = "files")]
mod save;
#[cfg(feature = "files")]
mod t7;
#[cfg(feature = "files")]
mod trail;

pub use format::Format;
pub use mode::{Mode, OpenOptions};
pub use raw::map;
pub use reader::{Reader, open, open_bytes};
#[cfg(feature = "files")]
pub use {
    pieces::Pieces,
    save::{Entry, SaveOptions, save, save_bytes, save_with_progress},
    t7::{Graph, Node},
};
