//! The arrays of an .npz file, read and written. Our metadata is the archive's comment.

use indexmap::IndexMap;

use crate::{
    error::{Error, Result, bail, error},
    file::{
        core::{Contents, Decoder, Extra, FileTensor, Metadata, Source, check_limit, json},
        encode::{Encoder, Outgoing},
        formats::{npy, stranger},
        zip::{self, Extractor, Zipped},
    },
    heap::{self, Grow},
    sys::map::Access,
};

/// The most bytes after a member's array. They must be inflated to reach the checksum.
const MAX_EXCESS: usize = 1 << 20;

/// How the file starts in which macOS keeps the attributes of another, whose name it has after `._`.
const APPLE_DOUBLE: &[u8] = &[0, 5, 0x16, 7];

/// A file of the archive that is a member, unless a later one takes its name.
struct Candidate {
    name: String,
    zipped: Result<Zipped>,
    array: Result<npy::Array>,
}

pub(super) fn read(source: &mut Source) -> Result<Contents> {
    if source.access() == Access::Shared {
        bail!(
            Unsupported,
            "an .npz file cannot be opened for shared writes, which would break its checksums"
        );
    }
    let (mut candidates, mut skipped) = (IndexMap::<String, _>::new(), Vec::new());
    let whole = |name, cause: &str, zipped: Result<Zipped>| Extra {
        name,
        cause: cause.into(),
        bytes: zipped.map(|zipped| zipped.clone().bytes(source, 0..zipped.size as usize)),
    };
    let mut extractor = Extractor::new(source);
    let remainder = zip::list(source, |name, zipped| {
        let start = (zipped.clone()).and_then(|zipped| peek(&mut extractor, &zipped));
        let start = Error::confine(start)?;
        let starts_with = |magic| start.as_ref().is_ok_and(|start| start.starts_with(magic));
        let stem = name.strip_suffix(".npy");
        if zip::is_hidden(&name) || starts_with(APPLE_DOUBLE) && base(&name).starts_with("._") {
            skipped
                .grow(1)?
                .push(whole(name, "macOS added it to the archive", zipped));
        } else if name.ends_with('/') || stem.is_none() && !starts_with(npy::MAGIC) {
            let unread = start.err().map(|error| error.to_string());
            let cause = unread.as_deref().unwrap_or("it is not a .npy file");
            skipped.grow(1)?.push(whole(name, cause, zipped));
        } else {
            let key = stem.unwrap_or(&name).into();
            let array = start.and_then(|start| array(source, zipped.clone()?, &start));
            let found = Candidate {
                name,
                zipped,
                array,
            };
            if let Some(Candidate { name, zipped, .. }) = candidates.grow(1)?.insert(key, found) {
                skipped
                    .grow(1)?
                    .push(whole(name, "a later file has the same name", zipped));
            }
        }
        Ok(())
    })?;
    if candidates.is_empty() && !skipped.is_empty() {
        return Err(without_arrays(&skipped));
    }
    let members = candidates.into_iter().map(|(key, found)| {
        if let (Ok(zipped), Ok(array)) = (found.zipped, &found.array) {
            heap::need(4 * found.name.len())?;
            let rest = array.rest(&found.name, |part| zipped.clone().bytes(source, part));
            skipped.grow(2)?.extend(rest);
        }
        Ok((key, found.array.map(|array| array.tensor)))
    });
    let members = heap::try_collect::<_, Error>(members)?;
    (skipped.grow(remainder.unlisted.len())?).extend(remainder.unlisted);
    let (comment, mut metadata) = (source.bytes(remainder.comment.clone())?, Metadata::new());
    let mut cause = None;
    let lost = |_: &str, _: &str, _: &str| {
        cause = Some("the archive's comment has a key twice, and only the last value is read");
        Ok(())
    };
    let parsed = Error::confine(json::replace(&mut metadata, &comment, "its comment", lost))?;
    if !comment.is_empty() && parsed.is_err() {
        metadata.clear();
        cause = Some("the archive's comment is not a JSON object");
    }
    skipped.grow(1)?.extend(cause.map(|cause| Extra {
        name: "(comment)".into(),
        cause: cause.into(),
        bytes: Ok(FileTensor::bytes(source, remainder.comment)),
    }));
    Ok(Contents {
        members,
        skipped,
        metadata: json::text(&metadata)?,
        aliases: None,
    })
}

/// A file's name without its folder.
fn base(name: &str) -> &str {
    name.rsplit('/').next().unwrap_or(name)
}

/// What an archive is that has only these files.
fn without_arrays(files: &[Extra]) -> Error {
    const SHOWN: usize = 3;
    let names = files.iter().take(SHOWN);
    let names: Vec<_> = names.map(|file| format!("{:?}", file.name)).collect();
    let more = match files.len().saturating_sub(SHOWN) {
        0 => String::new(),
        count => format!(" and {count} more"),
    };
    error!(
        Format,
        "it is a zip archive with no arrays in it, only {}{more}; unzip it to reach those",
        names.join(", ")
    )
}

/// A file's .npy header, or else enough of its start to tell what it is.
fn peek(extractor: &mut Extractor, zipped: &Zipped) -> Result<Vec<u8>> {
    let mut start = vec![0; zipped.size.min(12) as usize];
    extractor.start(zipped)?;
    extractor.read(&mut start)?;
    let end = match start.starts_with(npy::MAGIC) {
        true => npy::span(&start).map_or(0, |(_, end)| end),
        false => zipped.size.min(256) as usize,
    };
    if end > 12 && end as u64 <= zipped.size {
        start.grow(end)?.resize(end, 0);
        extractor.read(&mut start[12..])?;
    }
    Ok(start)
}

fn array(source: &Source, zipped: Zipped, start: &[u8]) -> Result<npy::Array> {
    if !start.starts_with(npy::MAGIC) {
        match stranger::describe(start) {
            Some(what) => bail!(Format, "it is {what}"),
            None if start.is_empty() => bail!(Format, "it is empty"),
            None => bail!(Format, "it is damaged, or is not a .npy file"),
        }
    }
    npy::parse(start, zipped.size, None, |part, dtype| {
        let excess = zipped.size as usize - part.end;
        let fact = format_args!("its declared size is {excess} bytes more than its array's");
        check_limit(excess, MAX_EXCESS, fact)?;
        Ok(zipped.block(source, part, dtype))
    })?
}

pub(super) fn encode<'a>(
    tensors: Vec<Outgoing<'a>>,
    metadata: &Metadata,
    compress: bool,
) -> Result<Encoder<'a>> {
    const LONGEST: usize = u16::MAX as usize;
    let comment = match metadata.len() {
        0 => String::new(),
        _ => json::text(metadata)?,
    };
    if comment.len() > LONGEST {
        bail!(
            Limit,
            "metadata has {} bytes; an .npz file holds at most {LONGEST}",
            comment.len()
        );
    }
    let files = tensors.into_iter().map(|tensor| {
        let name = &tensor.name;
        if zip::is_hidden(name) {
            bail!(Invalid, "the name {name:?} is reserved in zip archives");
        }
        let header = npy::header(tensor.dtype, &tensor.shape);
        let header = header.map_err(|error| tensor.blame(error))?;
        Ok((heap::text(format_args!("{name}.npy"))?, header, tensor))
    });
    let files = heap::try_collect(files)?;
    zip::encoder(files, comment, compress)
}
