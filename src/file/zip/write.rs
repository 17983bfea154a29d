//! Writing an archive.

use std::io::{Seek, Write};

use zip::{CompressionMethod, ZipWriter, write::SimpleFileOptions};

use crate::{
    error::{Result, bail, error},
    file::encode::{Encoder, Outgoing, Progress},
    heap,
};

/// Past this size a file gets 64-bit fields. Deflate can make data a little larger.
const LARGE: u64 = 4_000_000_000;

/// The most bytes in a name. A directory's record has at most 65,535, of which 46 are fixed.
const MAX_NAME: usize = u16::MAX as usize - 46;

/// What 64-bit fields add to that record.
const LARGE_FIELDS: usize = 28;

/// What the writer needs for each file so far, as its table doubles.
const TABLE_ENTRY: usize = 1024;

fn check_names(files: &[(String, Vec<u8>, Outgoing<'_>)]) -> Result<()> {
    // At most this far into the archive, since a record and its padding take under 256 bytes.
    let mut end = 0u64;
    for (name, header, tensor) in files {
        let len = name.len();
        end = (end + (256 + len + header.len()) as u64).saturating_add(tensor.nbytes());
        end = end.min(LARGE + 1);
        let limit = MAX_NAME - if end > LARGE { LARGE_FIELDS } else { 0 };
        if len > limit {
            bail!(
                Limit,
                "a name has {len} bytes with its extension; the limit in zip is {limit}"
            );
        }
    }
    Ok(())
}

/// An archive of files, each with a name, a header and then a tensor's elements. Unless they are
/// compressed, the files start on multiples of 64 bytes.
pub(crate) fn encoder<'a>(
    files: Vec<(String, Vec<u8>, Outgoing<'a>)>,
    comment: String,
    compress: bool,
) -> Result<Encoder<'a>> {
    check_names(&files)?;
    let options = match compress {
        true => SimpleFileOptions::default().compression_method(CompressionMethod::Deflated),
        false => SimpleFileOptions::default()
            .compression_method(CompressionMethod::Stored)
            .with_alignment(64),
    };
    Ok(Box::new(move |output, progress| {
        let archive = Archive {
            files,
            comment,
            options,
        };
        if output.can_seek() {
            archive.write(ZipWriter::new(output), |output| output.check(), progress)
        } else {
            // Each file's checksum and sizes then follow it, and are not put in its header.
            let zip = ZipWriter::new_stream(output);
            archive.write(zip, |stream| stream.get_ref().check(), progress)
        }
    }))
}

struct Archive<'a> {
    files: Vec<(String, Vec<u8>, Outgoing<'a>)>,
    comment: String,
    options: SimpleFileOptions,
}

impl Archive<'_> {
    /// `check` gives the failure that the writer's output has kept.
    fn write<W: Write + Seek>(
        self,
        mut zip: ZipWriter<W>,
        check: impl Fn(&W) -> Result<()>,
        progress: &mut Progress<'_>,
    ) -> Result<()> {
        let failed = |cause| error!(Internal, "cannot build the zip archive: {cause}");
        zip.set_comment(self.comment).map_err(failed)?;
        for (at, (name, header, tensor)) in self.files.into_iter().enumerate() {
            // The writer keeps each name, in a hash table that doubles when it is seven eighths full.
            let table = usize::from((at * 8 / 7).is_power_of_two()) * at * TABLE_ENTRY;
            heap::need(heap::ITEM + 4 * name.len() + table)?;
            let options = self.options.large_file(tensor.nbytes() > LARGE);
            zip.start_file(name, options).map_err(failed)?;
            let mut write = |bytes: &[u8]| {
                zip.write_all(bytes).map_err(|cause| failed(cause.into()))?;
                zip.get_ref().map_or(Ok(()), &check)
            };
            write(&header)?;
            tensor.write(progress, write)?;
        }
        zip.finish().map(drop).map_err(failed)
    }
}
