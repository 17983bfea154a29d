//! Writing an .npz archive.

use std::io::Write;

use zip::{CompressionMethod, ZipWriter, write::SimpleFileOptions};

use crate::{
    error::{Result, bail, error},
    file::{
        json::Metadata,
        npy,
        save::{Entry, Output, Progress},
    },
};

/// Past this size a member gets 64-bit fields. Deflate can make data a little larger.
const LARGE: u64 = 4_000_000_000;

pub(in crate::file) struct Archive<'a> {
    /// Each with its .npy header.
    entries: Vec<(Entry<'a>, Vec<u8>)>,
    comment: String,
    compress: bool,
}

impl<'a> Archive<'a> {
    pub fn plan(entries: Vec<Entry<'a>>, metadata: &Metadata, compress: bool) -> Result<Self> {
        const LONGEST: usize = u16::MAX as usize;
        let comment = match metadata.entries.len() {
            0 => String::new(),
            _ => metadata.text(),
        };
        if comment.len() > LONGEST {
            bail!(
                Limit,
                "metadata has {} bytes; an .npz file holds at most {LONGEST}",
                comment.len()
            );
        }
        let entries = entries.into_iter().map(|entry| {
            let name = entry.name();
            if name.len() + ".npy".len() > LONGEST {
                bail!(Limit, "a name has {} bytes, too many for zip", name.len());
            }
            if name.starts_with("__MACOSX/") {
                bail!(Invalid, "the name {name:?} is reserved in zip archives");
            }
            let header = npy::header(entry.dtype(), entry.shape());
            let header = header.map_err(|error| entry.blame(error))?;
            Ok((entry, header))
        });
        Ok(Self {
            entries: entries.collect::<Result<_>>()?,
            comment,
            compress,
        })
    }

    pub fn write(self, output: &Output, progress: &mut Progress<'_>) -> Result<()> {
        let failed = |cause| error!(Internal, "cannot build the zip archive: {cause}");
        let options = match self.compress {
            true => SimpleFileOptions::default().compression_method(CompressionMethod::Deflated),
            false => SimpleFileOptions::default()
                .compression_method(CompressionMethod::Stored)
                .with_alignment(64),
        };
        let mut zip = ZipWriter::new(output);
        zip.set_comment(self.comment).map_err(failed)?;
        for (entry, header) in self.entries {
            let options = options.large_file(entry.nbytes() > LARGE);
            let name = format!("{}.npy", entry.name());
            zip.start_file(name, options).map_err(failed)?;
            let mut write = |bytes: &[u8]| {
                zip.write_all(bytes).map_err(|cause| failed(cause.into()))?;
                output.check()
            };
            write(&header)?;
            entry.write(progress, write)?;
        }
        zip.finish().map_err(failed)?;
        Ok(())
    }
}
