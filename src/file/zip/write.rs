//! Writing an archive.

use std::io::Write;

use zip::{CompressionMethod, ZipWriter, write::SimpleFileOptions};

use crate::{
    error::error,
    file::encode::{Encoder, Outgoing},
};

/// Past this size a file gets 64-bit fields. Deflate can make data a little larger.
const LARGE: u64 = 4_000_000_000;

/// An archive of files, each with a name, a header and then a tensor's elements. Unless they are
/// compressed, the files start on multiples of 64 bytes.
pub(crate) fn encoder<'a>(
    files: Vec<(String, Vec<u8>, Outgoing<'a>)>,
    comment: String,
    compress: bool,
) -> Encoder<'a> {
    let options = match compress {
        true => SimpleFileOptions::default().compression_method(CompressionMethod::Deflated),
        false => SimpleFileOptions::default()
            .compression_method(CompressionMethod::Stored)
            .with_alignment(64),
    };
    Box::new(move |output, progress| {
        let failed = |cause| error!(Internal, "cannot build the zip archive: {cause}");
        let mut zip = ZipWriter::new(output);
        zip.set_comment(comment).map_err(failed)?;
        for (name, header, tensor) in files {
            let options = options.large_file(tensor.nbytes() > LARGE);
            zip.start_file(name, options).map_err(failed)?;
            let mut write = |bytes: &[u8]| {
                zip.write_all(bytes).map_err(|cause| failed(cause.into()))?;
                zip.get_ref().map_or(Ok(()), |output| output.check())
            };
            write(&header)?;
            tensor.write(progress, write)?;
        }
        zip.finish().map(drop).map_err(failed)
    })
}
