//! The header of one GGUF file: its metadata, and where each tensor lies.

use std::{collections::HashSet, ffi::CString, ops::Range};

use indexmap::IndexMap;

use super::{
    cursor::Cursor,
    types::{Type, type_of},
    values::{write_string, write_value},
};
use crate::{
    MAX_RANK,
    error::{Result, bail, error},
    file::core::{
        Block, Contents, Extra, FileTensor, Quantised, Source, check_count, check_limit,
        json::MAX_KEYS,
    },
    heap::{self, Grow},
    tensor::layout,
};

/// What a part that is opened alone lists as skipped.
pub(crate) const OTHER_PARTS: &str = "(other parts)";

/// One file, which may be a part of a model.
pub(crate) struct Part {
    pub contents: Contents,
    /// Which of how many it is. The first is 0.
    pub number: usize,
    pub count: usize,
}

/// The metadata that says how to read the rest.
struct Settings {
    alignment: usize,
    number: usize,
    count: usize,
}

/// A tensor, as the header describes it.
struct Declared {
    /// In row-major order, which is the reverse of the file's.
    shape: Vec<i64>,
    kind: u32,
    offset: u64,
}

/// A file by itself.
pub(super) fn read(source: &mut Source) -> Result<Contents> {
    let Part {
        mut contents,
        number,
        count,
    } = parse(source, true)?;
    if count > 1 {
        contents.skipped.grow(1)?.push(Extra {
            name: OTHER_PARTS.into(),
            cause: format!(
                "it is part {} of {count}; the first opens them all, while they keep their names",
                number.saturating_add(1)
            ),
            bytes: Ok(FileTensor::bytes(source, 0..0)),
        });
    }
    Ok(contents)
}

/// A file whose parts are read together, so that its metadata need not tell of them.
pub(crate) fn read_part(source: &Source) -> Result<Part> {
    parse(source, false)
}

fn parse(source: &Source, alone: bool) -> Result<Part> {
    let cursor = &mut Cursor::new(source);
    let (_magic, mut version) = (cursor.u32()?, cursor.u32()?);
    if version & 0xffff == 0 {
        (cursor.big_endian, version) = (true, version.swap_bytes());
    }
    if !matches!(version, 2 | 3) {
        bail!(
            Unsupported,
            "its GGUF version is {version}; the known ones are 2 and 3"
        );
    }
    let (tensors, keys) = (cursor.u64()? as usize, cursor.u64()? as usize);
    check_count(tensors)?;
    check_limit(keys, MAX_KEYS, format_args!("its metadata has {keys} keys"))?;
    let mut skipped = Vec::new();
    let (metadata, settings) = metadata(source, cursor, keys, alone, &mut skipped)?;
    let mut declared = IndexMap::new();
    for _ in 0..tensors {
        let name = text(cursor.string()?)?;
        let tensor = declaration(cursor).map_err(|e| e.context(format_args!("member {name:?}")))?;
        if declared.contains_key(&name) {
            bail!(Format, "two of its members are named {name:?}");
        }
        declared.grow(1)?.insert(name, tensor);
    }
    let data = cursor.position().next_multiple_of(settings.alignment);
    let mut order = heap::collect(0..tensors)?;
    // An empty tensor starts where the next one does.
    order.sort_unstable_by_key(|&at| (declared[at].offset, !declared[at].shape.contains(&0)));
    let start_of = |at: usize| data.saturating_add(declared[at].offset as usize);
    let (mut found, mut end) = (Vec::new(), data);
    for (place, &at) in order.iter().enumerate() {
        let next = order
            .get(place + 1)
            .map_or(source.len(), |&next| start_of(next));
        let (room, name) = (
            start_of(at)..next,
            &declared.get_index(at).expect("it is listed").0,
        );
        let blame = |error: crate::Error| error.context(format_args!("member {name:?}"));
        let (tensor, len) =
            tensor(source, &declared[at], room.clone(), cursor.big_endian).map_err(blame)?;
        skipped.grow(1)?.extend(unlisted(source, end..room.start));
        end = (room.start + len).next_multiple_of(settings.alignment);
        found.grow(1)?.push((at, tensor));
    }
    skipped
        .grow(1)?
        .extend(Extra::trailing(source, end, "they follow the last tensor"));
    found.sort_unstable_by_key(|(at, _)| *at);
    let members = declared
        .into_keys()
        .zip(found)
        .map(|(name, (_, tensor))| (name, Ok(tensor)));
    Ok(Part {
        contents: Contents {
            members: heap::collect(members)?,
            skipped,
            metadata,
            aliases: None,
        },
        number: settings.number,
        count: settings.count,
    })
}

fn unlisted(source: &Source, range: Range<usize>) -> Option<Extra> {
    (!range.is_empty() && range.end <= source.len()).then(|| Extra {
        name: "(unlisted bytes)".into(),
        cause: "they belong to no tensor".into(),
        bytes: Ok(FileTensor::bytes(source, range)),
    })
}

/// Text, with U+FFFD for whatever is not UTF-8.
fn text(bytes: &[u8]) -> Result<String> {
    // The sign has three bytes, and goes into a string that doubles.
    heap::need(6 * bytes.len()).map(|()| String::from_utf8_lossy(bytes).into())
}

/// The text of a JSON object.
fn metadata(
    source: &Source,
    cursor: &mut Cursor,
    keys: usize,
    alone: bool,
    skipped: &mut Vec<Extra>,
) -> Result<(String, Settings)> {
    let mut settings = Settings {
        alignment: 32,
        number: 0,
        count: 1,
    };
    let (mut json, mut seen) = (vec![b'{'], HashSet::new());
    for _ in 0..keys {
        let (start, key, pair) = (cursor.position(), text(cursor.string()?)?, json.len());
        write_string(&mut json, key.as_bytes())?;
        json.grow(1)?.push(b':');
        let (value, kind) = (json.len(), cursor.u32()?);
        write_value(&mut json, cursor, kind, 0)
            .map_err(|error| error.context(format_args!("metadata {key:?}")))?;
        let setting = match &*key {
            "general.alignment" => Some(&mut settings.alignment),
            "split.no" => Some(&mut settings.number),
            "split.count" => Some(&mut settings.count),
            _ => None,
        };
        if let Some(setting) = setting {
            let number = serde_json::from_slice::<u32>(&json[value..json.len().min(value + 32)]);
            *setting = number.map_err(|_| error!(Format, "its {key} is not a count"))? as usize;
        }
        json.grow(1)?.push(b',');
        if !alone && matches!(&*key, "split.no" | "split.count" | "split.tensors.count") {
            json.truncate(pair);
        } else if simdutf8::basic::from_utf8(&json[pair..]).is_err() {
            let mended = text(&json[pair..])?;
            json.truncate(pair);
            json.grow(mended.len())?.extend(mended.bytes());
            skipped.grow(1)?.push(Extra {
                name: heap::text(format_args!("{key} (metadata)"))?,
                cause: "it has text that is not UTF-8, which reads with U+FFFD".into(),
                bytes: Ok(FileTensor::bytes(source, start..cursor.position())),
            });
        }
        if let Some(key) = seen.grow(1)?.replace(key) {
            bail!(Format, "its metadata has the key {key:?} twice");
        }
    }
    if !settings.alignment.is_power_of_two() {
        bail!(
            Format,
            "its general.alignment is {}, not a power of two",
            settings.alignment
        );
    }
    json.pop_if(|last| *last == b',');
    json.grow(1)?.push(b'}');
    // SAFETY: each pair was checked or mended, and the rest is ASCII.
    Ok((unsafe { String::from_utf8_unchecked(json) }, settings))
}

fn declaration(cursor: &mut Cursor) -> Result<Declared> {
    let rank = cursor.u32()? as usize;
    check_limit(rank, MAX_RANK, format_args!("it has {rank} axes"))?;
    let extents = (0..rank).map(|_| cursor.u64().map(|extent| extent as i64));
    let mut shape = extents.collect::<Result<Vec<_>>>()?;
    shape.reverse();
    Ok(Declared {
        shape,
        kind: cursor.u32()?,
        offset: cursor.u64()?,
    })
}

/// A tensor whose bytes start its `room`, which ends where the next begins, and how many they are.
fn tensor(
    source: &Source,
    declared: &Declared,
    room: Range<usize>,
    big_endian: bool,
) -> Result<(FileTensor, usize)> {
    let Declared { shape, kind, .. } = declared;
    let count = layout::count(shape, 64).map_err(|cause| error!(Format, "its {cause}"))? as usize;
    let place = |len: usize| match room.start.saturating_add(len) {
        end if end > source.len() => bail!(
            Format,
            "truncated: it needs {end} bytes, and {} are there",
            source.len()
        ),
        end if end > room.end => bail!(Format, "its data overlaps the next member's"),
        end => Ok(room.start..end),
    };
    let quantised = match type_of(*kind) {
        Some(Type::Plain(dtype)) => {
            let len = count * dtype.size();
            let mut block = Block::plain(source, place(len)?, dtype);
            block.big_endian = big_endian;
            return Ok((FileTensor::new(block, shape.clone()), len));
        }
        Some(Type::Quantised {
            name,
            values,
            bytes,
            decoder,
        }) => {
            let (&row, outer) = shape.split_last().unwrap_or((&1, &[]));
            if !(row as usize).is_multiple_of(values) {
                bail!(
                    Format,
                    "its rows have {row} values, and a block of {name} has {values}"
                );
            }
            Quantised {
                name: CString::new(name).unwrap_or_default(),
                range: place(count / values * bytes)?,
                shape: [outer, &[row / values as i64 * bytes as i64]].concat(),
                decoder: match decoder {
                    // Writers disagree on whether the scales inside a block are swapped.
                    Some(_) if big_endian => Err("which is not decoded in a big-endian file"),
                    other => other.ok_or("which is not decoded"),
                },
            }
        }
        None => Quantised {
            name: CString::new(format!("type {kind}")).unwrap_or_default(),
            range: place(room.len())?,
            shape: vec![room.len() as i64],
            decoder: Err("which is unknown"),
        },
    };
    let len = quantised.range.len();
    let block = Block::quantised(source, quantised, count * size_of::<f32>());
    Ok((FileTensor::new(block, shape.clone()), len))
}
