//! NumPy's .npz: a zip archive of .npy files. Our metadata is the archive's comment.

mod inflate;
pub(super) mod write;

use flate2::Decompress;
use rawzip::{CompressionMethod, ZipArchive, ZipFileHeaderRecord};

use super::{
    block::{Block, Coding},
    contents::{Contents, Member, check_count},
    json::{Metadata, Named},
    npy,
    source::Source,
    trail::Trail,
};
use crate::error::{Result, bail, error};
use inflate::{Stream, Zipped};

/// Deflate cannot expand data by more than this.
const MAX_RATIO: u64 = 1032;

/// The most bytes after a member's array. They must be inflated to reach the checksum.
const MAX_EXCESS: u64 = 1 << 20;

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

pub(super) fn read(source: &Source) -> Result<Contents> {
    let bytes = source.bytes();
    let archive = ZipArchive::from_slice(bytes).map_err(|cause| {
        error!(
            Format,
            "truncated or damaged: its zip directory is missing ({cause})"
        )
    })?;
    // The last directory in a file that was cut short may be that of a zip which an array holds.
    // That one counts its offsets from its own start.
    let stated = bytes[archive.eocd_offset() as usize + 16..].first_chunk();
    let stated = stated.map_or(u32::MAX, |&field| u32::from_le_bytes(field));
    if ![u32::MAX, archive.directory_offset() as u32].contains(&stated) {
        bail!(
            Format,
            "truncated or damaged: its last zip directory is that of another archive"
        );
    }
    let damaged = |cause| error!(Format, "its zip directory is damaged: {cause}");
    // A first pass, which allocates nothing. Members that overlap would multiply the work.
    let (mut count, mut claimed) = (0, 0u64);
    for record in archive.entries() {
        count += 1;
        check_count(count)?;
        claimed = claimed.saturating_add(record.map_err(damaged)?.compressed_size_hint());
    }
    if claimed > bytes.len() as u64 {
        bail!(
            Format,
            "truncated or damaged: its members claim {claimed} bytes, and it has {}",
            bytes.len()
        );
    }

    let (mut members, mut trail, mut inflater) = (Named::default(), Trail::new(source), None);
    let mut pickled = false;
    for record in archive.entries() {
        let record = record.map_err(damaged)?;
        let name = decode_name(record.file_path().as_bytes());
        pickled |= name.rsplit('/').next() == Some("data.pkl");
        if record.is_dir() || name.starts_with("__MACOSX/") {
            continue;
        }
        trail.reach((record.local_header_offset() as usize).min(bytes.len()));
        let found = archive
            .get_entry(record.wayfinder())
            .map_err(|cause| error!(Format, "its zip record is truncated or damaged: {cause}"))
            .and_then(|entry| zipped(&record, entry.compressed_data_range()))
            .and_then(|zipped| peek(bytes, &zipped, &mut inflater).map(|start| (zipped, start)));
        let stem = name.strip_suffix(".npy");
        let member = match found {
            Ok((zipped, start)) if start.starts_with(npy::MAGIC) => member(source, zipped, &start),
            Ok((zipped, _)) if stem.is_some() => match check_stranger(source, &zipped) {
                Ok(()) => continue,
                Err(error) => Err(error),
            },
            Err(error) if stem.is_some() => Err(error),
            _ => continue,
        };
        members.insert(stem.unwrap_or(&name).into(), member);
    }
    if pickled && members.entries.is_empty() {
        bail!(
            Format,
            "it is a PyTorch pickle, which is never loaded because that can run code; convert it \
             to safetensors"
        );
    }
    let mut metadata = Metadata::default();
    let comment = metadata.extend(archive.comment().as_bytes(), "its comment");
    Ok(Contents {
        members: members.entries,
        metadata: comment.map_or_else(|_| "{}".into(), |()| metadata.text()),
    })
}

fn zipped(record: &ZipFileHeaderRecord<'_>, (start, end): (u64, u64)) -> Result<Zipped> {
    let (method, size, stored) = (
        record.compression_method(),
        record.uncompressed_size_hint(),
        end - start,
    );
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
            header: 0,
        }),
        _ => bail!(
            Unsupported,
            "its compression method is {method}; only stored and deflated members can be read"
        ),
    }
}

/// A member's .npy header, or its first few bytes if it has none.
fn peek(bytes: &[u8], zipped: &Zipped, spare: &mut Option<Decompress>) -> Result<Vec<u8>> {
    let mut stream = Stream::new(zipped, spare);
    let mut start = vec![0; zipped.size.min(12) as usize];
    stream.read(bytes, &mut start)?;
    if start.starts_with(npy::MAGIC)
        && let Ok((_, end @ 12..)) = npy::header_span(&start)
        && end as u64 <= zipped.size
    {
        start.resize(end, 0);
        stream.read(bytes, &mut start[12..])?;
    }
    stream.recycle(spare);
    Ok(start)
}

/// A member that is named as an array and does not start as one is skipped only if it is known to be
/// whole. Otherwise an array with a damaged start would go missing without a word.
fn check_stranger(source: &Source, zipped: &Zipped) -> Result<()> {
    if zipped.size > MAX_EXCESS {
        bail!(Format, "it is damaged, or is not a .npy file");
    }
    zipped.decoder(source)?.finish()
}

fn member(source: &Source, zipped: Zipped, start: &[u8]) -> Result<Member> {
    let (header, array) = npy::parse(start, zipped.size)?;
    let array = array?;
    let excess = zipped.size - (header + array.len) as u64;
    if excess > MAX_EXCESS {
        bail!(
            Limit,
            "its declared size is {excess} bytes more than its array's; the limit is {MAX_EXCESS}"
        );
    }
    let first = zipped.range.start + header;
    let block = Block {
        source: source.clone(),
        dtype: array.info.dtype,
        len: array.len,
        range: match array.len {
            0 => Some(0..0),
            len => (!zipped.deflated).then_some(first..first + len),
        },
        coding: Some(Box::new(Zipped { header, ..zipped })),
        big_endian: array.big_endian,
    };
    Ok(Member::whole(block, array.info))
}
