//! Zip archives, as a container that formats build on. Nothing here knows what a file in one holds.

mod directory;
mod extract;
mod method;
mod write;

pub(crate) use directory::{is_hidden, list, scan_names, verify};
pub(crate) use extract::{Extractor, Zipped, check_crc};
pub(crate) use write::encoder;
