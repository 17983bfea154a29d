//! Sharded checkpoints: an index in JSON, which names the file that holds each member.

use std::{
    borrow::Cow,
    collections::{HashMap, HashSet},
    path::{Component, Path},
};

use indexmap::IndexMap;

use crate::{
    error::{Result, bail, error},
    file::{
        core::{
            Contents, Source, check_count, check_size,
            json::{self, Metadata},
            without_bom,
        },
        formats::{
            Format,
            safetensors::{MAX_JSON, check_keys},
        },
    },
    sys::map::Access,
};

/// The most shards of a checkpoint. Each takes one of the process's limited number of mappings.
pub(crate) const MAX_SHARDS: usize = 10_000;

/// Whether a file starts as the text of a JSON object. A safetensors length has zeros in it.
pub(super) fn is_index(head: &[u8]) -> bool {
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

/// An index's shard for each member, and its metadata.
pub(crate) fn parse(source: &mut Source) -> Result<(IndexMap<String, String>, Option<String>)> {
    check_size("the index has", source.len(), MAX_JSON)?;
    let bytes = source.bytes(0..source.len())?;
    let text = decode(&bytes);
    let (mut weights, mut metadata) = (None, None);
    json::pairs(&text, "the index", |key, value| {
        match &*key {
            "weight_map" => weights = Some(value.as_bytes()),
            "metadata" if value != "null" => metadata = Some(value.to_owned()),
            _ => {}
        }
        Ok(())
    })?;
    let Some(weights) = weights else {
        bail!(
            Format,
            "it is JSON, but not a checkpoint's index: it has no weight_map"
        );
    };
    check_keys(weights, "its weight_map")?;
    let mut shards = IndexMap::new();
    json::pairs(weights, "its weight_map", |name, shard| {
        let Some(shard) = json::string(shard) else {
            bail!(Format, "the shard of member {name:?} is not a string");
        };
        // Only the name is confined: a Hugging Face cache links each shard to a file elsewhere.
        let inside = |part| matches!(part, Component::Normal(_) | Component::CurDir);
        if shard.is_empty() || !Path::new(&shard).components().all(inside) {
            bail!(
                Format,
                "the shard name {shard:?} leads outside the checkpoint's folder"
            );
        }
        shards.insert(name, shard);
        Ok(())
    })?;
    Ok((shards, metadata))
}

fn read_shard(path: &Path, access: Access) -> Result<Contents> {
    let mut source = Source::open(path, access)?;
    match Format::detect(&source)? {
        Format::Safetensors => Format::Safetensors.read(&mut source),
        Format::Npz => bail!(
            Format,
            "it is a zip archive, such as a PyTorch pickle, and not safetensors"
        ),
        other => bail!(Format, "it is {other}, not safetensors"),
    }
}

/// The contents of the checkpoint whose index is `source`, which is at `path`.
pub(super) fn read(source: &mut Source, path: &Path) -> Result<Contents> {
    let (weights, own_metadata) = parse(source)?;
    let count = weights.values().collect::<HashSet<_>>().len();
    if count > MAX_SHARDS {
        bail!(Limit, "it has {count} shards; the limit is {MAX_SHARDS}");
    }

    let mut shards: HashMap<&str, HashMap<_, _>> = HashMap::new();
    let (mut metadata, mut members, mut count) = (Metadata::default(), Vec::new(), 0);
    for (name, shard) in &weights {
        if !shards.contains_key(&**shard) {
            let contents = read_shard(&path.with_file_name(shard), source.access())
                .map_err(|error| error.context(format_args!("shard {shard:?}")))?;
            // Shards that repeat each other's members, or are one file under many names, count too.
            count += contents.members.len();
            check_count(count)?;
            if shards.is_empty() {
                metadata.extend(contents.metadata.as_bytes(), "its metadata")?;
            }
            shards.insert(shard, contents.members.into_iter().collect());
        }
        let member = shards
            .get_mut(&**shard)
            .and_then(|found| found.remove(name));
        let missing = || Err(error!(Format, "it is not in its shard, {shard:?}"));
        members.push((name.clone(), member.unwrap_or_else(missing)));
    }
    if let Some(text) = own_metadata {
        metadata.extend(text.as_bytes(), "its metadata")?;
    }
    Ok(Contents {
        members,
        metadata: metadata.text(),
    })
}
