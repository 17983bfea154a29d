//! A pickle's objects as a tree, and so as a bundle's members.
//!
//! What is shared is shown under each path to it, unless that would cost much more than the pickle has
//! bytes. Objects are then shown once, with tensors last to give way. A reference that is not followed, as none in a cycle is,
//! reads as null and is listed.

use std::mem;

use super::{
    arrays::{Array, Bytes},
    objects::{Node, Objects, SHORT, Value},
    shapes::{Key, Shape, Shaped},
    tensors::Storages,
};
use crate::{
    DType, ErrorKind, Tensor, Tree,
    error::{Error, Result, bail},
    file::core::{
        Contents, Extra, FileTensor, Metadata, Source, check_count,
        json::{self, Quoted},
    },
    heap::{self, Grow},
    tensor::bundle::SKELETON,
};

/// The most values inside one another: a tree's containers, and what only wraps a tensor.
const MAX_DEPTH: usize = Tree::MAX_DEPTH + 8;

/// The bytes of text that cost as much as a value does.
const VALUE_BYTES: usize = 32;

#[derive(Clone, Copy, PartialEq)]
enum Visit {
    Never,
    /// The walk is inside it.
    Open,
    /// With whether it holds a tensor.
    Done(bool),
}

/// The objects that are shown again, under each further path to them.
#[derive(Clone, Copy, PartialEq)]
enum Repeats {
    All,
    WithTensors,
    None,
}

struct Walk<'a> {
    objects: &'a Objects,
    storages: &'a mut Storages,
    repeats: Repeats,
    /// How many more values may be visited.
    budget: usize,
    visits: Vec<Visit>,
    /// That of the value at hand, with a dot before each step.
    path: String,
    /// In the order of the tree, in which `stand_in` takes the place of each.
    tensors: Vec<Result<FileTensor>>,
    stand_in: Tensor,
    metadata: Metadata,
    skipped: Vec<Extra>,
    /// A line for the path of each reference that was not followed.
    references: String,
}

/// The contents of a file whose pickle gave `root`.
pub(super) fn contents(objects: &Objects, root: Value, mut storages: Storages) -> Result<Contents> {
    let mut walk = |repeats| {
        storages.forget();
        let walk = Walk {
            objects,
            storages: &mut storages,
            repeats,
            budget: 100_000 + 4 * objects.instructions + objects.len / 8,
            visits: heap::filled(Visit::Never, objects.nodes.len())?,
            path: String::new(),
            tensors: Vec::new(),
            stand_in: Tensor::empty(DType::UINT8, &[0])?,
            metadata: Metadata::new(),
            skipped: Vec::new(),
            references: String::new(),
        };
        walk.contents(root)
    };
    let mut contents = walk(Repeats::All);
    for fewer in [Repeats::WithTensors, Repeats::None] {
        if contents
            .as_ref()
            .is_err_and(|error| error.kind() == ErrorKind::Limit)
        {
            contents = walk(fewer);
        }
    }
    let mut contents = contents?;
    let unused = storages.unused()?;
    contents.skipped.grow(unused.len())?.extend(unused);
    Ok(contents)
}

/// Writes a tree that has no tensors as JSON, whose keys are all strings.
fn print_json(text: &mut String, tree: &Tree) -> Result<()> {
    let comma = |at| if at == 0 { "" } else { "," };
    match tree {
        Tree::List(items) | Tree::Tuple(items) => {
            heap::print(text, "[")?;
            for (at, item) in items.iter().enumerate() {
                heap::print(text, comma(at)).and_then(|()| print_json(text, item))?;
            }
            heap::print(text, "]")
        }
        Tree::Dict(pairs) => {
            heap::print(text, "{")?;
            for (at, (key, value)) in pairs.iter().enumerate() {
                let key = heap::text(key.step())?;
                heap::print(text, format_args!("{}{}:", comma(at), Quoted(&key)))?;
                print_json(text, value)?;
            }
            heap::print(text, "}")
        }
        Tree::String(string) => heap::print(text, Quoted(string)),
        Tree::Float(number) if !number.is_finite() => {
            heap::print(text, format_args!("\"{number}\""))
        }
        plain => heap::print(text, plain.step()),
    }
}

impl Walk<'_> {
    fn contents(mut self, root: Value) -> Result<Contents> {
        let tree = self.value(root, 0)?;
        if matches!(tree, Tree::Dict(_)) {
            // Hugging Face's loaders refuse a safetensors file that has other metadata and not this.
            self.metadata
                .grow(1)?
                .entry("format".into())
                .or_insert(r#""pt""#.into());
        }
        let (named, mut tensors) = (tree.members()?, self.tensors.into_iter());
        drop(tree);
        let members = named
            .into_iter()
            .map(|(name, tensor)| match tensors.next() {
                Some(member) => Ok((name, member)),
                None => {
                    let skeleton = Source::memory(&tensor, false)?;
                    Ok((
                        SKELETON.into(),
                        Ok(FileTensor::bytes(&skeleton, 0..skeleton.len())),
                    ))
                }
            });
        let members = heap::try_collect::<_, Error>(members)?;
        let cause = match self.repeats {
            Repeats::None => {
                "each of these paths leads to a tensor or another object that is shown under another, and reads as null"
            }
            _ => {
                "each of these paths leads to an object that is shown under another, and reads as null"
            }
        };
        let references = Extra::gathered("(references)".into(), cause, self.references.into())?;
        self.skipped.grow(1)?.extend(references);
        Ok(Contents {
            members,
            skipped: self.skipped,
            metadata: json::text(&self.metadata)?,
            aliases: None,
        })
    }

    /// Counts values, and bytes of text.
    fn spend(&mut self, values: usize, bytes: usize) -> Result<()> {
        let Some(left) = self.budget.checked_sub(values + bytes / VALUE_BYTES) else {
            bail!(
                Limit,
                "its paths and what it repeats come to many times its pickle's size, which is past the limit"
            );
        };
        self.budget = left;
        Ok(())
    }

    /// The path, to be kept.
    fn name(&mut self) -> Result<String> {
        self.spend(1, self.path.len())?;
        heap::string(self.path.get(1..).unwrap_or_default())
    }

    /// Does something under a key.
    fn under<T>(&mut self, key: &Tree, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let len = self.path.len();
        heap::print(&mut self.path, format_args!(".{}", key.step()))?;
        work(self).inspect(|_| self.path.truncate(len))
    }

    /// Lists the value at hand as skipped. `data` is its bytes, if it has any in the pickle.
    fn skip(&mut self, cause: &str, data: Option<Bytes>) -> Result<Tree> {
        let (name, source) = (self.name()?, &self.objects.source);
        self.spend(4, data.as_ref().map_or(0, |data| data.range.len()))?;
        let bytes = data.map_or_else(
            || Ok(FileTensor::bytes(source, 0..0)),
            |data| data.tensor(source),
        );
        let (cause, bytes) = (heap::string(cause)?, Error::confine(bytes)?);
        self.skipped.grow(1)?.push(Extra { name, cause, bytes });
        Ok(Tree::Null)
    }

    /// A damaged tensor is a member that fails. One that is sound and has no DLPack form is skipped,
    /// so that the tree still unpacks.
    fn leaf(&mut self, tensor: Result<FileTensor>, data: Option<Bytes>) -> Result<Tree> {
        match Error::confine(tensor)? {
            Err(error) if error.kind() == ErrorKind::Unsupported => {
                self.skip(error.message(), data)
            }
            tensor => {
                self.spend(8, self.path.len())?;
                self.tensors.grow(1)?.push(tensor);
                check_count(self.tensors.len())?;
                self.stand_in.share().map(Tree::Tensor)
            }
        }
    }

    fn bytes(&mut self, bytes: Bytes) -> Result<Tree> {
        self.spend(0, bytes.range.len())?;
        self.leaf(bytes.tensor(&self.objects.source), None)
    }

    /// A value that can be a key, if it is one.
    fn plain(&mut self, value: Value) -> Result<Option<Tree>> {
        let objects = self.objects;
        Ok(match (value, objects.node(value)) {
            (Value::None, _) => Some(Tree::Null),
            (Value::Bool(value), _) => Some(value.into()),
            (Value::Int(value), _) => Some(value.into()),
            (Value::Float(value), _) => Some(value.into()),
            (_, Some(Node::Text(blob))) => {
                self.spend(0, blob.range.len())?;
                let bytes = objects.bytes(blob)?;
                str::from_utf8(&bytes)
                    .ok()
                    .map(heap::string)
                    .transpose()?
                    .map(Tree::String)
            }
            (_, Some(Node::Long(blob))) => {
                self.spend(0, 2 * blob.range.len())?;
                Some(long(heap::copy(&objects.bytes(blob)?)?)?)
            }
            _ => match objects.global(value) {
                Some((module, name)) => {
                    self.spend(0, module.len() + name.len())?;
                    Some(format!("{module}.{name}").into())
                }
                None => match Array::of(objects, value).and_then(|array| array.text(objects)) {
                    Some(text) => {
                        self.spend(0, text.range.len())?;
                        text.utf32(&objects.source)?.map(Tree::String)
                    }
                    None => None,
                },
            },
        })
    }

    fn value(&mut self, value: Value, depth: usize) -> Result<Tree> {
        self.spend(1, 0)?;
        let (objects, Value::Node(at)) = (self.objects, value) else {
            return Ok(self.plain(value)?.unwrap_or(Tree::Null));
        };
        let node = &objects.nodes[at];
        let is_small = match node {
            Node::Text(blob) | Node::Long(blob) => blob.range.len() <= SHORT,
            Node::Tuple(items) => items.is_empty(),
            other => matches!(other, Node::Global(_)),
        };
        match mem::replace(&mut self.visits[at], Visit::Open) {
            Visit::Never => {}
            Visit::Done(_) if self.repeats == Repeats::All || is_small => {}
            Visit::Done(true) if self.repeats == Repeats::WithTensors => {}
            earlier => {
                self.visits[at] = earlier;
                let name = self.name()?;
                heap::print(&mut self.references, format_args!("{}\n", Quoted(&name)))?;
                return Ok(Tree::Null);
            }
        }
        if depth > MAX_DEPTH {
            bail!(
                Limit,
                "it is nested deeper than {}, the limit",
                Tree::MAX_DEPTH
            );
        }
        let before = self.tensors.len();
        let tree = match node {
            Node::Object(object) => match self.plain(value)? {
                Some(text) => text,
                None => objects
                    .shaped(value, object)
                    .and_then(|shaped| self.object(shaped, depth))?,
            },
            Node::Tuple(items) => Tree::Tuple(self.items(&objects.items[items.clone()], depth)?),
            _ => match (self.plain(value)?, Bytes::of(objects, value)) {
                (Some(plain), _) => plain,
                (_, Some(bytes)) => self.bytes(bytes)?,
                _ => {
                    let storage = self.storages.whole(objects, value);
                    self.leaf(storage, None)?
                }
            },
        };
        self.visits[at] = Visit::Done(self.tensors.len() > before);
        Ok(tree)
    }

    fn child(&mut self, key: &Tree, value: Value, depth: usize) -> Result<Tree> {
        self.under(key, |walk| walk.value(value, depth + 1))
    }

    fn items(&mut self, items: &[Value], depth: usize) -> Result<Vec<Tree>> {
        self.spend(items.len(), 0)?;
        heap::try_collect(
            (0u64..)
                .zip(items)
                .map(|(at, &item)| self.child(&at.into(), item, depth)),
        )
    }

    fn key(&mut self, key: &Key) -> Result<Option<Tree>> {
        match *key {
            Key::Value(key) => self.plain(key),
            Key::Ours(name) => Ok(Some(name.into())),
        }
    }

    /// A dict's pairs. Those whose key cannot be one in a tree, as a tuple or a tensor cannot, are
    /// tuples in a list under a last key.
    fn pairs(&mut self, pairs: &[(Key, Value)], depth: usize) -> Result<Vec<(Tree, Tree)>> {
        self.spend(pairs.len(), 0)?;
        let (mut plain, mut others) = (Vec::new(), Vec::new());
        for (key, value) in pairs {
            match (self.key(key)?, key) {
                (Some(key), _) => {
                    let value = self.child(&key, *value, depth)?;
                    plain.grow(1)?.push((key, value));
                }
                (None, &Key::Value(key)) => others.grow(1)?.push([key, *value]),
                (None, Key::Ours(_)) => {}
            }
        }
        if !others.is_empty() {
            let key = Tree::from("__pairs__");
            let tuples = self.under(&key, |walk| {
                heap::try_collect((0u64..).zip(&others).map(|(at, pair)| {
                    walk.under(&at.into(), |walk| {
                        walk.items(pair, depth + 2).map(Tree::Tuple)
                    })
                }))
            })?;
            plain.grow(1)?.push((key, Tree::List(tuples)));
        }
        Ok(plain)
    }

    fn object(
        &mut self,
        Shaped {
            shape,
            class,
            attributes,
        }: Shaped<'_>,
        depth: usize,
    ) -> Result<Tree> {
        let objects = self.objects;
        if class != Value::None
            && let Some(class) = self.plain(class)?
        {
            self.under(&"__class__".into(), |walk| walk.record(&class))?;
        }
        let tree = match shape {
            Shape::Tensor(arguments, dtype, flags) => {
                let tensor = self.storages.tensor(objects, arguments, dtype, flags);
                self.leaf(tensor, None)?
            }
            Shape::Quantised(arguments, fields) => {
                let (mut pairs, key) = (self.pairs(&fields, depth)?, Tree::from("int_repr"));
                let tensor = self.storages.tensor(objects, arguments, None, None);
                let integers = self.under(&key, |walk| walk.leaf(tensor, None))?;
                pairs.push((key, integers));
                Tree::Dict(pairs)
            }
            Shape::Array(array) => {
                self.leaf(array.tensor(objects), Bytes::of(objects, array.data))?
            }
            Shape::Bytes(bytes) => self.bytes(bytes)?,
            Shape::Same(inner) => self.value(inner, depth + 1)?,
            Shape::Text(text) => text.into(),
            Shape::List(items) => Tree::List(self.items(items, depth)?),
            Shape::Tuple(items) => Tree::Tuple(self.items(items, depth)?),
            Shape::Fields(fields) => Tree::Dict(self.pairs(&fields, depth)?),
            Shape::FieldsAndItems(fields, items) => {
                let (mut pairs, key) = (self.pairs(&fields, depth)?, Tree::from("__items__"));
                let items = self.under(&key, |walk| walk.items(items, depth + 1))?;
                pairs.grow(1)?.push((key, Tree::List(items)));
                Tree::Dict(pairs)
            }
            Shape::Absent(cause) => self.skip(cause, None)?,
        };
        if attributes != Value::None {
            let fields = objects.attributes(attributes)?;
            let fields = fields.unwrap_or_else(|| vec![(Key::Ours("__state__"), attributes)]);
            self.attributes(&fields, depth)?;
        }
        Ok(tree)
    }

    /// Puts a value that has no tensors in the metadata, under the path.
    fn record(&mut self, value: &Tree) -> Result<()> {
        let (name, mut text) = (self.name()?, String::new());
        print_json(&mut text, value)?;
        self.metadata.grow(1)?.insert(name, text);
        Ok(())
    }

    /// What was set on a tensor or a dict has no place in the tree. A `state_dict()` has `_metadata`.
    fn attributes(&mut self, fields: &[(Key, Value)], depth: usize) -> Result<()> {
        let before = self.tensors.len();
        for (key, value) in self.pairs(fields, depth)? {
            self.under(&key, |walk| match has_tensor(&value) {
                true => walk
                    .skip(
                        "it is an attribute of a tensor or a dict, and holds tensors",
                        None,
                    )
                    .map(drop),
                false => walk.record(&value),
            })?;
        }
        self.tensors.truncate(before);
        Ok(())
    }
}

fn has_tensor(tree: &Tree) -> bool {
    match tree {
        Tree::List(items) | Tree::Tuple(items) => items.iter().any(has_tensor),
        Tree::Dict(pairs) => pairs.iter().any(|(_, value)| has_tensor(value)),
        other => matches!(other, Tree::Tensor(_)),
    }
}

/// An integer of more than 8 bytes. Past 64 bits it is a string, as Python's `hex` gives it.
fn long(mut bytes: Vec<u8>) -> Result<Tree> {
    if let Some((&low, [0])) = bytes.split_first_chunk() {
        return Ok(u64::from_le_bytes(low).into());
    }
    let negative = matches!(bytes[..], [.., 128..=255]);
    if negative {
        let mut carry = true;
        for byte in &mut bytes {
            (*byte, carry) = (!*byte).overflowing_add(carry.into());
        }
    }
    let mut digits = String::new();
    for byte in bytes.iter().rev() {
        heap::print(&mut digits, format_args!("{byte:02x}"))?;
    }
    let (sign, digits) = (
        if negative { "-" } else { "" },
        digits.trim_start_matches('0'),
    );
    heap::text(format_args!("{sign}0x{digits:0>1}")).map(Tree::String)
}
