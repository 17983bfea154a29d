//! Listing the files of an archive, after checking its directory against its size.

use std::{io, ops::Range};

use rawzip::{
    ErrorKind, MAX_CENTRAL_DIRECTORY_RECORD_SIZE, ReaderAt, ZipArchive, ZipFileHeaderRecord,
    ZipLocator,
};

use super::{
    extract::{Extractor, Zipped},
    method::Method,
};
use crate::{
    error::{Error, Result, bail, error},
    file::core::{Decoder, Extra, FileTensor, Source, check_count},
    heap::{self, Grow},
};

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

/// Gives `visit` the bytes of each file's name, from the directory alone, until it returns false.
pub(crate) fn scan_names(source: &Source, mut visit: impl FnMut(&[u8]) -> bool) -> Result<()> {
    let archive = locate(source)?;
    let mut buffer = buffer_for(&archive);
    let mut records = archive.entries(&mut buffer);
    while (records.next_entry().map_err(damaged)?)
        .is_some_and(|record| visit(record.file_path().as_bytes()))
    {}
    Ok(())
}

fn buffer_for(archive: &ZipArchive<&Source>) -> Vec<u8> {
    let directory = (archive.eocd_offset() - archive.directory_offset()) as usize;
    vec![0; directory.min(MAX_CENTRAL_DIRECTORY_RECORD_SIZE)]
}

fn damaged(cause: rawzip::Error) -> Error {
    error!(Format, "its zip directory is damaged: {}", reason(cause))
}

/// What an archive holds besides its files.
pub(crate) struct Remainder {
    pub comment: Range<usize>,
    /// Its files' comments, and the bytes that its directory does not account for.
    pub unlisted: Vec<Extra>,
}

/// Gives `visit` each file's name, and the file or why it cannot be read.
pub(crate) fn list(
    source: &Source,
    mut visit: impl FnMut(String, Result<Zipped>) -> Result<()>,
) -> Result<Remainder> {
    let (archive, len) = (locate(source)?, source.len() as u64);
    let mut buffer = buffer_for(&archive);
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
    let (mut records, mut taken) = (archive.entries(&mut buffer), Vec::new());
    let mut unlisted = Vec::new();
    while let Some(record) = records.next_entry().map_err(damaged)? {
        let data = data(&archive, &record);
        let end = match &data {
            Ok(data) => Some(data.end + descriptor_len(source, &record, data.end)?),
            Err(_) => None,
        };
        taken
            .grow(1)?
            .push((record.local_header_offset() as usize, end));
        let name = decode_name(record.file_path().as_bytes());
        // It and a few copies of it are kept.
        heap::need(4 * name.capacity())?;
        if let comment @ [_, ..] = record.comment().as_bytes() {
            let (title, cause) = (format!("{name} (comment)"), "it is a comment on that file");
            (unlisted.grow(1)?).extend(Extra::gathered(title, cause, heap::copy(comment)?)?);
        }
        if !record.is_dir() || record.uncompressed_size_hint() > 0 {
            visit(name, data.and_then(|data| zipped(&record, data)))?;
        }
    }
    let end = archive.end_offset() as usize;
    let gaps = gaps(source, taken, archive.directory_offset() as usize)?;
    let trailing = Extra::trailing(source, end, "they follow the zip archive");
    (unlisted.grow(gaps.len() + 1)?).extend(gaps.into_iter().chain(trailing));
    let comment = end - archive.comment().remaining() as usize..end;
    Ok(Remainder { comment, unlisted })
}

/// The length of the record at `start`, which follows a file whose size was not known in advance.
/// Its signature is optional, and only its content shows whether its sizes have 8 bytes or 4.
fn descriptor_len(
    source: &Source,
    record: &ZipFileHeaderRecord<'_>,
    start: usize,
) -> Result<usize> {
    if !record.flags().has_data_descriptor() {
        return Ok(0);
    }
    let found = source.bytes(start..source.len().min(start + 24))?;
    let crc = record.crc32().to_le_bytes();
    let stored = record.compressed_size_hint().to_le_bytes();
    let size = record.uncompressed_size_hint().to_le_bytes();
    for signature in [&b"PK\x07\x08"[..], b""] {
        for width in [8, 4] {
            let expected = [signature, &crc, &stored[..width], &size[..width]].concat();
            if found.starts_with(&expected) {
                return Ok(expected.len());
            }
        }
    }
    Ok(0)
}

/// The bytes before the `directory` that no file takes. A file whose end is not known takes all up
/// to the next.
fn gaps(
    source: &Source,
    mut taken: Vec<(usize, Option<usize>)>,
    directory: usize,
) -> Result<Vec<Extra>> {
    taken.retain(|&(start, _)| start < directory);
    taken.sort_unstable();
    let (mut gaps, mut reached) = (Vec::new(), Some(0));
    for (start, end) in taken.into_iter().chain([(directory, None)]) {
        if let Some(from) = reached.filter(|&from| from < start) {
            gaps.grow(1)?.push(Extra {
                name: "(unlisted bytes)".into(),
                cause: "they belong to no file in the zip directory".into(),
                bytes: Ok(FileTensor::bytes(source, from..start)),
            });
        }
        reached = end.map(|end| end.max(reached.unwrap_or(0)));
    }
    Ok(gaps)
}

/// Reads every file, and checks it against its size and its checksum, once it has been through `adjust`.
pub(crate) fn verify(source: &Source, adjust: fn(Zipped) -> Zipped) -> Result<()> {
    let mut extractor = Extractor::new(source);
    let check = |name, zipped: Result<Zipped>| {
        (zipped.and_then(|zipped| extractor.start(&adjust(zipped))))
            .and_then(|()| extractor.finish())
            .map_err(|error| error.context(format_args!("entry {name:?}")))
    };
    list(source, check).map(drop)
}

/// Where a file's stored bytes are.
fn data(archive: &ZipArchive<&Source>, record: &ZipFileHeaderRecord<'_>) -> Result<Range<usize>> {
    let damaged = |cause| error!(Format, "its zip record is truncated or damaged: {cause}");
    let entry = archive.get_entry(record.wayfinder()).map_err(reason);
    let (start, end) = entry.map_err(damaged)?.compressed_data_range();
    if end > archive.get_ref().len() as u64 {
        return Err(damaged(ErrorKind::Eof));
    }
    Ok(start as usize..end as usize)
}

fn zipped(record: &ZipFileHeaderRecord<'_>, range: Range<usize>) -> Result<Zipped> {
    let (size, stored) = (record.uncompressed_size_hint(), range.len() as u64);
    if record.flags().is_encrypted() {
        bail!(Unsupported, "it is encrypted");
    }
    match Method::of(record.compression_method())? {
        None if size != stored => bail!(
            Format,
            "its declared size is {size} bytes, but {stored} are stored"
        ),
        Some(method) if size / method.max_ratio() > stored || size > i64::MAX as u64 => bail!(
            Limit,
            "its declared size is {size} bytes, more than its {stored} can inflate to"
        ),
        method => Ok(Zipped {
            range,
            method,
            size,
            crc: Some(record.crc32()),
        }),
    }
}
