//! Sharded checkpoints: an index in JSON, which names the file that holds each member.

use std::{
    borrow::Cow,
    collections::HashMap,
    path::{Component, Path},
};

use crate::{
    error::{Result, bail, error},
    file::{
        Format,
        contents::{Contents, check_count},
        format::{MAX_JSON, without_bom},
        json::{self, Metadata, Named},
        source::Source,
    },
    sys::map::Access,
};

/// The most shards of a checkpoint. Each takes one of the process's limited number of mappings.
pub(super) const MAX_SHARDS: usize = 10_000;

/// Whether the bytes are the text of a JSON object. A safetensors length has zeros in its top half.
pub(super) fn is_index(bytes: &[u8]) -> bool {
    let start = &bytes[..bytes.len().min(256)];
    let text = decode(start);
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
pub(super) fn parse(bytes: &[u8]) -> Result<(Named<String>, Option<String>)> {
    if bytes.len() > MAX_JSON {
        bail!(
            Limit,
            "the index has {} bytes; the limit is {MAX_JSON}",
            bytes.len()
        );
    }
    let text = decode(bytes);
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
    super::check_keys(weights, "its weight_map")?;
    let mut shards = Named::default();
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
    let source = Source::open(path, access)?;
    match Format::detect(source.bytes())? {
        Format::Safetensors => super::read(&source),
        Format::Npz => bail!(
            Format,
            "it is a zip archive, such as a PyTorch pickle, and not safetensors"
        ),
        other => bail!(Format, "it is {other}, not safetensors"),
    }
}

pub(super) fn read(bytes: &[u8], path: &Path, access: Access) -> Result<Contents> {
    let (weights, own_metadata) = parse(bytes)?;
    let mut shards: HashMap<&str, HashMap<_, _>> = HashMap::new();
    for (_, shard) in &weights.entries {
        shards.entry(shard).or_default();
    }
    if shards.len() > MAX_SHARDS {
        bail!(
            Limit,
            "it has {} shards; the limit is {MAX_SHARDS}",
            shards.len()
        );
    }
    shards.clear();

    let (mut metadata, mut members, mut count) = (Metadata::default(), Vec::new(), 0);
    for (name, shard) in &weights.entries {
        if !shards.contains_key(&**shard) {
            let contents = read_shard(&path.with_file_name(shard), access)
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
