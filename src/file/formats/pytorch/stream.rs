//! The form before PyTorch 1.6: five pickles, and then each storage after its number of elements.
//!
//! They are a magic number, a version, facts about the writer, the value, and the keys of the storages.
//! The elements are little-endian, whatever the writer was.

use std::collections::HashMap;

use indexmap::IndexMap;

use super::{
    objects::{Node, Objects, Value},
    pickle::Machine,
    tensors::{Reference, Storages, Stored},
    tree,
};
use crate::{
    error::{Result, bail, error},
    file::core::{Contents, Extra, FileTensor, Source, check_count},
    heap::{self, Grow},
};

const VERSION: Value = Value::Int(1001);

/// The source of a module's class, if that is what a persistent id holds.
fn class_source(objects: &Objects, id: Value) -> Option<Extra> {
    let &[_module, class, _file, text] = objects.tuple(id)? else {
        return None;
    };
    let ((module, name), Node::Text(text)) = (objects.global(class)?, objects.node(text)?) else {
        return None;
    };
    Some(Extra {
        name: format!("{module}.{name} (source)"),
        cause: "it is the source of a class, which is never run".into(),
        bytes: Ok(FileTensor::bytes(&objects.source, text.range.clone())),
    })
}

pub(super) fn read(source: &Source) -> Result<Contents> {
    let mut machine = Machine::new(source, 0..source.len());
    let _magic = machine.load()?;
    if machine.load()? != VERSION {
        bail!(
            Unsupported,
            "its version of PyTorch's older form is unknown"
        );
    }
    let (_writer, root, keys) = (machine.load()?, machine.load()?, machine.load()?);
    let (objects, mut position) = (&machine.objects, machine.position());
    let (mut sizes, mut skipped) = (HashMap::new(), Vec::new());
    for (at, node) in objects.nodes.iter().enumerate() {
        let &Node::Persistent(id) = node else {
            continue;
        };
        match Reference::of(objects, Value::Node(at)) {
            Ok(Reference { key, dtype, .. }) => {
                _ = sizes.grow(1)?.entry(key).or_insert(dtype.size())
            }
            Err(_) => skipped.grow(1)?.extend(class_source(objects, id)),
        }
        check_count(skipped.len())?;
    }
    let damaged = || {
        error!(
            Format,
            "its list of storages is damaged, or has one of an unknown class"
        )
    };
    let (keys, mut stored) = (objects.sequence(keys).ok_or_else(damaged)?, IndexMap::new());
    check_count(keys.len())?;
    for &key in keys {
        let key = objects.word(key).ok_or_else(damaged)?;
        let (size, mut count) = (sizes.remove(key).ok_or_else(damaged)?, [0; 8]);
        source.copy_to(position, &mut count)?;
        let start = position + count.len();
        position = start.saturating_add(usize::from_le_bytes(count).saturating_mul(size));
        if position > source.len() {
            bail!(
                Format,
                "truncated: its storages need {position} bytes or more, and {} are there",
                source.len()
            );
        }
        let name = heap::text(format_args!("(storage {key})"))?;
        stored
            .grow(1)?
            .insert(key.into(), (name, Stored::Plain(start..position)));
    }
    let mut contents = tree::contents(objects, root, Storages::new(source, false, stored))?;
    let trailing = Extra::trailing(
        source,
        position,
        "they follow the last storage, as a second save would",
    );
    contents
        .skipped
        .grow(skipped.len() + 1)?
        .extend(skipped.into_iter().chain(trailing));
    Ok(contents)
}
