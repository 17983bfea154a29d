//! Listing the files of an archive, after checking its directory against its size.

use std::io;

use rawzip::{
    CompressionMethod, ErrorKind, MAX_CENTRAL_DIRECTORY_RECORD_SIZE, ReaderAt, ZipArchive,
    ZipFileHeaderRecord, ZipLocator,
};

use super::extract::Zipped;
use crate::{
    error::{Result, bail, error},
    file::core::{Source, check_count},
};

/// Deflate cannot expand data by more than this.
const MAX_RATIO: u64 = 1032;

/// The upper half of code page 437, in which a name is written unless it is UTF-8.
const CP437: &str = "ÇüéâäàåçêëèïîìÄÅÉæÆôöòûùÿÖÜ¢£¥₧ƒáíóúñÑªº¿⌐¬½¼¡«»░▒▓│┤╡╢╖╕╣║╗╝╜╛┐\
                     └┴┬├─┼╞╟╚╔╩╦╠═╬╧╨╤╥╙╘╒╓╫╪┘┌█▄▌▐▀αßΓπΣσµτΦΘΩδ∞φε∩≡±≥≤⌠⌡÷≈°∙·√ⁿ²■\u{a0}";

fn decode_name(raw: &[u8]) -> String {
    let letter = |&byte: &u8| match byte.checked_sub(128) {
        Some(upper) => CP437.chars().nth(upper.into()).unwrap_or_default(),
        None => byte.into(),
    };
    str::from_utf8(raw).map_or_else(|_| raw.iter().map(letter).collect(), String::from)
}

/// Whether a name is in the folder that macOS adds to an archive.
pub(crate) fn is_hidden(name: &str) -> bool {
    name.starts_with("__MACOSX/")
}

impl ReaderAt for Source {
    fn read_at(&self, target: &mut [u8], position: u64) -> io::Result<usize> {
        let position = self.len().min(position as usize);
        let len = target.len().min(self.len() - position);
        let copied = self.copy_to(position, &mut target[..len]);
        copied.map(|()| len).map_err(io::Error::other)
    }
}

fn reason(cause: rawzip::Error) -> ErrorKind {
    match cause.into_kind() {
        ErrorKind::IO(cause) if cause.kind() == io::ErrorKind::UnexpectedEof => ErrorKind::Eof,
        // The buffer holds any record that fits in the directory.
        ErrorKind::BufferTooSmall { .. } => ErrorKind::Eof,
        other => other,
    }
}

fn locate(source: &Source) -> Result<ZipArchive<&Source>> {
    let found = ZipLocator::new().locate_in_reader(source, &mut [0; 1024], source.len() as u64);
    let archive = found.map_err(|(_, cause)| reason(cause)).map_err(|cause| {
        error!(
            Format,
            "truncated or damaged: its zip directory is missing ({cause})"
        )
    })?;
    // The last directory in a file that was cut short may be that of a zip which it holds. That one
    // counts its offsets from its own start.
    let mut stated = [0; 4];
    source.copy_to(archive.eocd_offset() as usize + 16, &mut stated)?;
    if ![u32::MAX, archive.directory_offset() as u32].contains(&u32::from_le_bytes(stated)) {
        bail!(
            Format,
            "truncated or damaged: its last zip directory is that of another archive"
        );
    }
    Ok(archive)
}

/// Gives `visit` each file's name, and the file or why it cannot be read. Returns the comment.
pub(crate) fn list(
    source: &Source,
    mut visit: impl FnMut(String, Result<Zipped>),
) -> Result<Vec<u8>> {
    let (archive, len) = (locate(source)?, source.len() as u64);
    let directory = (archive.eocd_offset() - archive.directory_offset()) as usize;
    let mut buffer = vec![0; directory.min(MAX_CENTRAL_DIRECTORY_RECORD_SIZE)];
    let damaged = |cause| error!(Format, "its zip directory is damaged: {}", reason(cause));
    // A first pass, which allocates nothing. Files that overlap would multiply the work.
    let (mut records, mut count, mut claimed) = (archive.entries(&mut buffer), 0, 0u64);
    while let Some(record) = records.next_entry().map_err(damaged)? {
        count += 1;
        check_count(count)?;
        claimed = claimed.saturating_add(record.compressed_size_hint());
    }
    if claimed > len {
        bail!(
            Format,
            "truncated or damaged: its members claim {claimed} bytes, and it has {len}"
        );
    }
    let mut records = archive.entries(&mut buffer);
    while let Some(record) = records.next_entry().map_err(damaged)? {
        let name = decode_name(record.file_path().as_bytes());
        if !record.is_dir() && !is_hidden(&name) {
            visit(name, zipped(&archive, &record));
        }
    }
    let (end, mut comment) = (archive.end_offset() as usize, Vec::new());
    let start = end - archive.comment().remaining() as usize;
    source.append(start..end, &mut comment)?;
    Ok(comment)
}

fn zipped(archive: &ZipArchive<&Source>, record: &ZipFileHeaderRecord<'_>) -> Result<Zipped> {
    let damaged = |cause| error!(Format, "its zip record is truncated or damaged: {cause}");
    let entry = archive.get_entry(record.wayfinder()).map_err(reason);
    let (start, end) = entry.map_err(damaged)?.compressed_data_range();
    if end > archive.get_ref().len() as u64 {
        return Err(damaged(ErrorKind::Eof));
    }
    let (method, size) = (record.compression_method(), record.uncompressed_size_hint());
    let stored = end - start;
    if record.flags().is_encrypted() {
        bail!(Unsupported, "it is encrypted");
    }
    match method {
        CompressionMethod::STORE if size != stored => bail!(
            Format,
            "its declared size is {size} bytes, but {stored} are stored"
        ),
        CompressionMethod::DEFLATE if size / MAX_RATIO > stored => bail!(
            Limit,
            "its declared size is {size} bytes, more than its {stored} can inflate to"
        ),
        CompressionMethod::STORE | CompressionMethod::DEFLATE => Ok(Zipped {
            range: start as usize..end as usize,
            deflated: method == CompressionMethod::DEFLATE,
            size,
            crc: record.crc32(),
        }),
        _ => bail!(
            Unsupported,
            "its compression method is {method}; only stored and deflated members can be read"
        ),
    }
}
