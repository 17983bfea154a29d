//! The form of PyTorch 1.6 and later, and of TorchScript: a zip archive with one folder, which has the
//! pickle, and a file for each storage.

use indexmap::IndexMap;

use super::{
    pickle::Machine,
    tensors::{Storages, Stored},
    tree,
};
use crate::{
    error::{Result, bail},
    file::{
        core::{Contents, Extra, FileTensor, Source, check_limit},
        zip::{self, Zipped},
    },
    heap::{self, Grow},
    sys::map::Access,
};

const PICKLE: &str = "data.pkl";

/// The files that only tell how the archive was written.
const RECORDS: [&str; 5] = [
    "version",
    ".data/version",
    ".data/serialization_id",
    ".format_version",
    ".storage_alignment",
];

/// The most bytes of a pickle that is compressed, and so must be inflated to a temporary file.
const MAX_INFLATED: usize = 1 << 30;

/// A longer pickle holds arrays, and is not read through for its checksum.
const CHECKED: u64 = 16 << 20;

/// The folder of a file, if that is the pickle.
fn folder_of(name: &[u8]) -> Option<&[u8]> {
    let (folder, rest) = name.split_at(name.iter().position(|&byte| byte == b'/')? + 1);
    (rest == PICKLE.as_bytes()).then_some(folder)
}

/// An archive that has arrays is an .npz file, whatever else it has.
pub(super) fn is_one(source: &Source) -> bool {
    let (mut has_pickle, mut has_array) = (false, false);
    let scanned = zip::scan_names(source, |name| {
        has_pickle |= folder_of(name).is_some();
        has_array = name.ends_with(b".npy") && !name.windows(7).any(|part| part == b"/extra/");
        !has_array
    });
    scanned.is_ok() && has_pickle && !has_array
}

/// PyTorch can be told to leave the checksums out.
pub(super) fn verify(source: &Source) -> Result<()> {
    zip::verify(source, Zipped::unchecked_if_zero)
}

fn whole(source: &Source, zipped: Zipped) -> FileTensor {
    let len = zipped.size as usize;
    zipped.bytes(source, 0..len)
}

/// Whether a file is no more than `content`.
fn holds(source: &Source, zipped: &Result<Zipped>, content: &[u8]) -> Result<bool> {
    let mut found = Vec::<u8>::new();
    if let Ok(zipped) = zipped
        && zipped.size == content.len() as u64
    {
        whole(source, zipped.clone()).block.drain(|part| {
            found.extend(part);
            Ok(())
        })?;
    }
    Ok(found == content)
}

fn machine(source: &Source, pickle: Zipped) -> Result<(Machine, usize)> {
    let (stored, size) = (pickle.stored(), pickle.size);
    let block = whole(source, pickle).block;
    if let Some(range) = stored {
        if size <= CHECKED {
            block.check()?;
        }
        return Ok((Machine::new(source, range.clone()), range.end));
    }
    check_limit(
        block.len,
        MAX_INFLATED,
        format_args!("it inflates to {size} bytes"),
    )?;
    let inflated = Source::spill(block.len, source.access(), |put| block.drain(put))?;
    Ok((Machine::new(&inflated, 0..block.len), block.len))
}

pub(super) fn read(source: &Source) -> Result<Contents> {
    if source.access() == Access::Shared {
        bail!(
            Unsupported,
            "PyTorch's zip form cannot be opened for shared writes, which would break its checksums"
        );
    }
    let mut files = Vec::new();
    let remainder = zip::list(source, |name, zipped| {
        files
            .grow(1)?
            .push((name, zipped.map(Zipped::unchecked_if_zero)));
        Ok(())
    })?;
    let folder = files
        .iter()
        .find_map(|(name, _)| name.get(..folder_of(name.as_bytes())?.len()));
    let folder = heap::string(folder.unwrap_or_default())?;
    let (mut pickle, mut big_endian, mut stored, mut skipped) =
        (None, false, IndexMap::new(), Vec::new());
    for (name, zipped) in files {
        let inside = name.strip_prefix(&folder).unwrap_or_default();
        let cause = match (inside, inside.strip_prefix("data/")) {
            (_, Some(key)) if !stored.contains_key(key) => {
                stored
                    .grow(1)?
                    .insert(heap::string(key)?, (name, Stored::Zipped(zipped)));
                continue;
            }
            (PICKLE, _) if pickle.is_none() => {
                pickle = Some(
                    zipped
                        .and_then(|zipped| machine(source, zipped))
                        .map_err(|error| error.context(PICKLE))?,
                );
                continue;
            }
            ("byteorder", _) => {
                big_endian = holds(source, &zipped, b"big")?;
                if !big_endian && !holds(source, &zipped, b"little")? {
                    bail!(Format, "its byteorder is neither little nor big");
                }
                continue;
            }
            _ if RECORDS.contains(&inside) => continue,
            ("constants.pkl", _) if holds(source, &zipped, b"\x80\x02).")? => continue,
            _ if inside.starts_with("code/") => "it is TorchScript's code, which is never run",
            _ if inside.starts_with("constants") => "it holds constants of TorchScript's code",
            _ if zip::is_hidden(&name) => "macOS added it to the archive",
            _ => "it is no part of what was pickled",
        };
        let (cause, bytes) = (cause.into(), zipped.map(|zipped| whole(source, zipped)));
        skipped.grow(1)?.push(Extra { name, cause, bytes });
    }
    let Some((mut machine, end)) = pickle else {
        bail!(Format, "it has no {PICKLE}");
    };
    let root = machine.load()?;
    let mut contents = tree::contents(
        &machine.objects,
        root,
        Storages::new(source, big_endian, stored),
    )?;
    let rest = [
        (
            format!("{PICKLE} (trailing bytes)"),
            "they follow the pickle",
            &machine.objects.source,
            machine.position()..end,
        ),
        (
            "(comment)".into(),
            "it is the archive's comment",
            source,
            remainder.comment,
        ),
    ];
    let rest = rest.into_iter().filter(|(.., range)| !range.is_empty());
    let rest = rest.map(|(name, cause, source, range)| Extra {
        name,
        cause: cause.into(),
        bytes: Ok(FileTensor::bytes(source, range)),
    });
    (contents
        .skipped
        .grow(skipped.len() + remainder.unlisted.len() + 2)?)
    .extend(skipped.into_iter().chain(remainder.unlisted).chain(rest));
    Ok(contents)
}
