//! Opening what a path stands for: a file, or a sharded checkpoint, whose index in JSON names the
//! file that holds each member, or a GGUF model in parts.

use std::{borrow::Cow, collections::HashSet, path::Path};

use indexmap::IndexMap;

use super::{
    core::{
        Contents, Extra, FileTensor, Label, MAX_JSON, Metadata, Named, OpenOptions, Source,
        check_count, check_limit, json, without_bom,
    },
    formats::{Format, gguf, safetensors::check_keys},
    names::{Series, listing, resolve},
};
use crate::{
    ErrorKind,
    error::{Result, bail, error},
    heap::{self, Grow},
    sys::{
        self,
        file::{identity, status_at},
        map::Access,
        pipe::is_pipe,
    },
    wait::Cancel,
};

/// The most shards of a checkpoint. Each takes one of the process's limited number of mappings.
pub(super) const MAX_SHARDS: usize = 10_000;

/// The most bytes in the name of a shard, which is copied as paths are.
const MAX_PATH: usize = 4096;

/// The most of a folder's other files that are opened, so that their bytes can be read.
const MAX_OTHERS: usize = 1000;

/// What a path stood for.
pub(super) struct Found<'p> {
    pub path: Cow<'p, Path>,
    pub source: Source,
    /// The format and the contents of its shards, if it is an index or the first of several parts.
    pub shards: Option<Result<(Format, Contents)>>,
    /// The other safetensors files, if the path is a folder.
    pub others: Vec<Extra>,
}

/// Opens the file or the checkpoint that a path stands for. A checkpoint is read at once.
pub(super) fn open<'p>(
    path: &'p Path,
    options: OpenOptions,
    cancel: Option<&Cancel>,
) -> Result<Found<'p>> {
    let access = options.mode.access();
    // A save can replace a checkpoint, and remove its shards, while it is being opened.
    for _ in 0..100 {
        let mut found = Cow::Borrowed(path);
        let mut opened = Named::open(path, access, cancel);
        // A pipe cannot be read a second time.
        if opened.is_err() && !status_at(path).is_ok_and(|found| is_pipe(&found)) {
            found = resolve(path)?.into();
            opened = Named::open(&found, access, cancel);
        }
        let named = match opened {
            Err(error) if error.kind() == ErrorKind::NotFound && resolve(path)? != *found => {
                continue;
            }
            other => other?,
        };
        let opened = named.identity;
        let source = Source::named(named, &found, access)?;
        let mut unread = HashSet::new();
        if *found != *path && path.is_dir() {
            let is_other = |name: &String| name.ends_with(".safetensors") && !found.ends_with(name);
            let names = listing(path)?;
            (unread.grow(names.len())?).extend(names.into_iter().filter(is_other));
        }
        let blame = |error| Label::path(&found).file(error);
        let head = source.head().map_err(blame)?;
        let shards = if !is_index(&head) {
            let series = Series::starting_at(&found).filter(|_| head.starts_with(gguf::MAGIC));
            series.map(|series| read_parts(&source, &found, &series))
        } else if opened.is_none() {
            Some(Err(error!(
                Format,
                "it gave JSON; a checkpoint's index cannot come through a pipe, since its shards \
                 lie beside it"
            )))
        } else {
            let contents = read_index(&source, &found, options.verify, &mut unread);
            if status_at(&found).ok().map(|now| identity(&now)) != opened {
                continue;
            }
            Some(contents)
        };
        return Ok(Found {
            path: found,
            source,
            shards,
            others: others(path, unread, access)?,
        });
    }
    bail!(Io, "{path:?} keeps being replaced while it is opened")
}

/// The files of a folder that were not read. They are not parsed, and a save may be removing them.
fn others(folder: &Path, names: HashSet<String>, access: Access) -> Result<Vec<Extra>> {
    let (mut names, mut skipped) = (heap::collect(names)?, Vec::new());
    names.sort_unstable();
    for name in names {
        let source = match skipped.len() {
            ..MAX_OTHERS => Source::open(&folder.join(&name), access),
            _ => Err(error!(
                Limit,
                "only {MAX_OTHERS} of a folder's other files are opened; open it by its own name"
            )),
        };
        if !matches!(&source, Err(error) if error.kind() == ErrorKind::NotFound) {
            skipped.grow(1)?.push(Extra {
                name,
                cause: "it is in the folder, but is not part of the checkpoint".into(),
                bytes: source.map(|source| FileTensor::bytes(&source, 0..source.len())),
            });
        }
    }
    Ok(skipped)
}

/// Whether a save to `output` would replace or remove a file that opening `input` reads.
pub(super) fn replaces(output: &Path, format: Format, input: &Path) -> Result<bool> {
    if status_at(output).is_ok_and(|found| is_pipe(&found)) {
        return Ok(false);
    }
    let with_shards = |path: &Path| {
        let source = path
            .is_file()
            .then(|| Source::open(path, Access::Read).ok());
        let index = source
            .flatten()
            .filter(|source| source.head().is_ok_and(|head| is_index(&head)));
        let Index { weights, .. } = index
            .and_then(|index| parse_index(&index).ok())
            .unwrap_or_default();
        let shards = HashSet::<_>::from_iter(weights.into_values());
        let shards = shards.iter().map(|shard| path.with_file_name(shard));
        HashSet::<_>::from_iter(shards.chain([path.into()]).flat_map(std::fs::canonicalize))
    };
    let mut replaced = match format {
        Format::Safetensors => with_shards(&super::names::index_path(output)),
        _ => HashSet::new(),
    };
    replaced.extend(output.canonicalize());
    Ok(!replaced.is_disjoint(&with_shards(&resolve(input)?)))
}

/// Whether a file starts as the text of a JSON object. A safetensors length has zeros in it.
fn is_index(head: &[u8]) -> bool {
    let text = decode(&head[..head.len().min(256)]);
    text.trim_ascii_start().starts_with(b"{") && !text.contains(&0)
}

/// UTF-8 text, from that or from the UTF-16 that Windows tools write.
fn decode(bytes: &[u8]) -> Cow<'_, [u8]> {
    let (unit, rest): (fn([u8; 2]) -> u16, _) = match bytes {
        [0xff, 0xfe, rest @ ..] => (u16::from_le_bytes, rest),
        [0xfe, 0xff, rest @ ..] => (u16::from_be_bytes, rest),
        _ => return without_bom(bytes).into(),
    };
    let units: Vec<u16> = rest.as_chunks().0.iter().copied().map(unit).collect();
    String::from_utf16_lossy(&units).into_bytes().into()
}

#[derive(Default)]
pub(super) struct Index {
    /// The shard of each member.
    pub weights: IndexMap<String, String>,
    metadata: Option<String>,
    /// A line for each of its other keys.
    unknown: String,
}

pub(super) fn parse_index(source: &Source) -> Result<Index> {
    let len = source.len();
    check_limit(len, MAX_JSON, format_args!("the index has {len} bytes"))?;
    let bytes = source.bytes(0..len)?;
    if !matches!(bytes[..], [..0xfe, ..]) {
        // UTF-16 is copied as it is, and then into a string that doubles.
        heap::need(4 * len)?;
    }
    let text = decode(&bytes);
    let (mut weights, mut metadata, mut unknown) = (None, None, String::new());
    json::pairs(&text, "the index", |key, value| {
        let unused = match (&*key, value) {
            ("weight_map", _) => weights.replace(value),
            ("metadata", "null") => None,
            ("metadata", _) => metadata.replace(value),
            _ => Some(value),
        };
        unused.map_or(Ok(()), |value| json::print_pair(&mut unknown, &key, value))
    })?;
    let Some(weights) = weights.map(str::as_bytes) else {
        bail!(
            Format,
            "it is JSON, but not a checkpoint's index: it has no weight_map"
        );
    };
    check_keys(weights, "its weight_map")?;
    let mut shards = IndexMap::new();
    json::pairs(weights, "its weight_map", |name, shard| {
        let Some(shard) = json::string(shard)? else {
            bail!(Format, "the shard of member {name:?} is not a string");
        };
        let len = shard.len();
        check_limit(
            len,
            MAX_PATH,
            format_args!("a shard's name has {len} bytes"),
        )?;
        // Only the name is confined: a Hugging Face cache links each shard to a file elsewhere.
        if !sys::stays_inside(&shard) {
            bail!(
                Format,
                "the shard name {shard:?} leads outside the checkpoint's folder"
            );
        }
        shards.grow(1)?.insert(name, shard);
        Ok(())
    })?;
    Ok(Index {
        weights: shards,
        metadata: metadata.map(heap::string).transpose()?,
        unknown,
    })
}

fn read_shard(path: &Path, access: Access, verify: bool) -> Result<(Format, Contents)> {
    let mut source = Source::open(path, access)?;
    let format = Format::detect(&source)?;
    if !matches!(format, Format::Safetensors | Format::PyTorch) {
        bail!(Format, "it is {format}, not safetensors or a PyTorch file");
    }
    if verify {
        format.verify(&source)?;
    }
    Ok((format, format.read(&mut source)?))
}

/// The contents of a GGUF model whose first part is `first`, which is at `path`.
fn read_parts(first: &Source, path: &Path, series: &Series) -> Result<(Format, Contents)> {
    let gguf::Part {
        contents: mut all,
        number: 0,
        count,
    } = gguf::read_part(first)?
    else {
        bail!(
            Format,
            "it is named as a model's first part, and is a later one"
        );
    };
    check_limit(count, MAX_SHARDS, format_args!("it has {count} parts"))?;
    for position in 1..count {
        let name = series.name(position);
        let read = Source::open(&path.with_file_name(&name), first.access())
            .and_then(|part| gguf::read_part(&part));
        let part = read.map_err(|error| error.context(format_args!("part {name:?}")))?;
        if (part.number, part.count) != (position, count) {
            bail!(
                Format,
                "{name:?} is not part {} of its {count}",
                position + 1
            );
        }
        let Contents {
            members,
            skipped,
            metadata,
            ..
        } = part.contents;
        all.members.grow(members.len())?.extend(members);
        check_count(all.members.len())?;
        all.skipped.grow(skipped.len() + 1)?.extend(skipped);
        if metadata != "{}" {
            let (title, cause) = (
                format!("{name} (metadata)"),
                "only the first part's metadata is read",
            );
            all.skipped
                .extend(Extra::gathered(title, cause, metadata.into())?);
        }
    }
    Ok((Format::Gguf, all))
}

/// A tensor in a shard that the index does not name for it.
fn unlisted(shard: &str, name: String, tensor: Result<FileTensor>) -> Extra {
    let what = match &tensor {
        Ok(FileTensor { info, .. }) => format!("{} {:?}", info.dtype, info.shape),
        Err(_) => "a tensor".into(),
    };
    Extra {
        name,
        cause: format!("it is {what} in the shard {shard:?}, and the index does not list it there"),
        bytes: tensor.map(|tensor| tensor.stored_bytes()),
    }
}

/// Adds a line to `lost` for a value of metadata that gives way to another, unless the two differ
/// only in spelling: a shard's values are all strings, and writers escape them differently.
fn give_way(lost: &mut String, key: &str, value: &str, kept: &str) -> Result<()> {
    let (ours, theirs) = (json::string(value)?, json::string(kept)?);
    if ours.as_deref().unwrap_or(value) != theirs.as_deref().unwrap_or(kept) {
        json::print_pair(lost, key, value)?;
    }
    let len = lost.len();
    check_limit(
        len,
        MAX_JSON,
        format_args!("{len} bytes of its metadata conflict"),
    )
}

/// The contents of the checkpoint whose index is `source`, which is at `path`. Its shards are taken
/// out of `unread`.
fn read_index(
    source: &Source,
    path: &Path,
    verify: bool,
    unread: &mut HashSet<String>,
) -> Result<(Format, Contents)> {
    let index = parse_index(source)?;
    let weights = index.weights;
    let mut shards = IndexMap::<Cow<'_, str>, IndexMap<_, _>>::new();
    for shard in weights.values() {
        shards.grow(1)?.entry(shard.into()).or_default();
    }
    let listed = shards.len();
    check_limit(listed, MAX_SHARDS, format_args!("it has {listed} shards"))?;
    // An index may leave out a whole shard.
    let series = weights.values().next().and_then(|shard| Series::of(shard));
    if let Some(series) = series.filter(|series| (listed + 1..=MAX_SHARDS).contains(&series.count))
    {
        for shard in series
            .names()
            .filter(|shard| path.with_file_name(shard).is_file())
        {
            shards.grow(1)?.entry(shard.into()).or_default();
        }
    }

    let (mut metadata, mut skipped, mut count) = (Metadata::new(), Vec::new(), 0);
    let (mut lost, mut format) = (String::new(), Format::Safetensors);
    for (position, (shard, tensors)) in shards.iter_mut().enumerate() {
        unread.remove(shard.trim_start_matches("./"));
        let contents;
        (format, contents) =
            match read_shard(&path.with_file_name(&**shard), source.access(), verify) {
                Err(error) if position >= listed && error.kind() != ErrorKind::NoMemory => {
                    skipped.grow(1)?.push(Extra {
                        name: shard.to_string(),
                        cause: "it is a shard that the index does not list".into(),
                        bytes: Err(error),
                    });
                    continue;
                }
                read => read.map_err(|error| error.context(format_args!("shard {shard:?}")))?,
            };
        // Shards that repeat each other's members, or are one file under many names, count too.
        count += contents.members.len();
        check_count(count)?;
        json::pairs(
            contents.metadata.as_bytes(),
            "its metadata",
            |key, value| {
                match metadata.get(&key) {
                    Some(kept) => give_way(&mut lost, &key, value, kept)?,
                    None => drop(metadata.grow(1)?.insert(key, heap::string(value)?)),
                }
                Ok(())
            },
        )?;
        skipped
            .grow(contents.skipped.len())?
            .extend(contents.skipped);
        let members = contents.members.into_iter();
        (tensors.grow(members.len())?).extend(members.map(|(name, tensor)| (name, Some(tensor))));
    }
    let mut members = Vec::new();
    for (name, shard) in &weights {
        let member = shards[&**shard].get_mut(name).and_then(Option::take);
        let missing = || Err(error!(Format, "it is not in its shard, {shard:?}"));
        (members.grow(1)?).push((heap::string(name)?, member.unwrap_or_else(missing)));
    }
    for (shard, tensors) in shards {
        for (name, tensor) in tensors {
            if let Some(tensor) = tensor {
                skipped.grow(1)?.push(unlisted(&shard, name, tensor));
            }
        }
    }
    if let Some(text) = index.metadata {
        let replaced = |key: &str, old: &str, new: &str| give_way(&mut lost, key, old, new);
        json::replace(&mut metadata, text.as_bytes(), "its metadata", replaced)?;
    }
    for (name, cause, lines) in [
        (
            "(metadata)",
            "another shard or the index gives these keys other values",
            lost,
        ),
        (
            "(index)",
            "these keys of the index are unknown, or come again",
            index.unknown,
        ),
    ] {
        (skipped.grow(1)?).extend(Extra::gathered(name.into(), cause, lines.into())?);
    }
    let contents = Contents {
        members,
        skipped,
        metadata: json::text(&metadata)?,
        aliases: None,
    };
    Ok((format, contents))
}
