//! PyTorch's storages, and the tensors that view them.

use std::{collections::HashMap, ops::Range, sync::Arc};

use indexmap::IndexMap;

use super::objects::{Node, Objects, Value, count};
use crate::{
    DType, MemberInfo,
    error::{Error, Result, bail, error},
    file::{
        core::{Block, Extra, FileTensor, Source},
        zip::Zipped,
    },
    heap::{self, Grow},
    tensor::layout,
};

/// The classes of storage, without their ending. A quantised one holds the integers.
const CLASSES: &[(&str, DType)] = &[
    ("Float", DType::FLOAT32),
    ("BFloat16", DType::BFLOAT16),
    ("Half", DType::FLOAT16),
    ("Double", DType::FLOAT64),
    ("Long", DType::INT64),
    ("Int", DType::INT32),
    ("Short", DType::INT16),
    ("Char", DType::INT8),
    ("Byte", DType::UINT8),
    ("Bool", DType::BOOL),
    ("ComplexFloat", DType::COMPLEX64),
    ("ComplexDouble", DType::COMPLEX128),
    ("Untyped", DType::UINT8),
    ("QInt8", DType::INT8),
    ("QUInt8", DType::UINT8),
    ("QInt32", DType::INT32),
    ("QUInt4x2", DType::UINT8),
    ("QUInt2x4", DType::UINT8),
];

/// How a pickle refers to a storage. The device that it was saved from makes no difference.
pub(super) struct Reference<'a> {
    pub key: &'a str,
    class: &'a str,
    pub dtype: DType,
    /// The first of its elements, which is not 0 only where an early PyTorch saved a view of a storage.
    first: i64,
}

impl<'a> Reference<'a> {
    pub fn of(objects: &'a Objects, value: Value) -> Result<Self> {
        let damaged = || error!(Format, "its reference to a storage is damaged");
        let id = match objects.node(value) {
            Some(&Node::Persistent(id)) => objects.tuple(id),
            _ => None,
        };
        let Some(&[kind, class, key, _device, _count, ref view @ ..]) = id else {
            return Err(damaged());
        };
        let (Some("storage"), Some((_, class)), Some(key)) =
            (objects.word(kind), objects.global(class), objects.word(key))
        else {
            return Err(damaged());
        };
        let first = match view.first().and_then(|&view| objects.tuple(view)) {
            Some(&[_key, first, _count]) => count(first).ok_or_else(damaged)?,
            _ => 0,
        };
        let known = |(known, _): &&(&str, DType)| class.strip_suffix("Storage") == Some(known);
        let Some(&(_, dtype)) = CLASSES.iter().find(known) else {
            bail!(Unsupported, "its storage is a {class:?}, which is unknown");
        };
        Ok(Self {
            key,
            class,
            dtype,
            first,
        })
    }
}

/// Where a storage's bytes are.
pub(super) enum Stored {
    Zipped(Result<Zipped>),
    Plain(Range<usize>),
}

pub(super) struct Storages {
    source: Source,
    big_endian: bool,
    /// By key, each with what the file calls it.
    stored: IndexMap<String, (String, Stored)>,
    /// By position. An untyped storage may be viewed in several dtypes.
    blocks: HashMap<(usize, DType), Arc<Block>>,
}

impl Storages {
    pub fn new(
        source: &Source,
        big_endian: bool,
        stored: IndexMap<String, (String, Stored)>,
    ) -> Self {
        let (source, blocks) = (source.clone(), HashMap::new());
        Self {
            source,
            big_endian,
            stored,
            blocks,
        }
    }

    fn block_of(&self, stored: &Stored, dtype: DType) -> Result<Block> {
        let whole = |len: usize| len - len % dtype.size();
        let mut block = match stored {
            Stored::Zipped(zipped) => {
                let zipped = zipped.clone()?;
                let len = whole(zipped.size as usize);
                zipped.block(&self.source, 0..len, dtype)
            }
            Stored::Plain(range) => Block::plain(
                &self.source,
                range.start..range.start + whole(range.len()),
                dtype,
            ),
        };
        block.big_endian = self.big_endian;
        Ok(block)
    }

    fn block(&mut self, key: &str, dtype: DType) -> Result<Arc<Block>> {
        let Some((at, _, (_, stored))) = self.stored.get_full(key) else {
            bail!(Format, "its storage {key:?} is not in the file");
        };
        if let Some(block) = self.blocks.get(&(at, dtype)) {
            return Ok(block.clone());
        }
        let block = Arc::new(self.block_of(stored, dtype)?);
        self.blocks.grow(1)?.insert((at, dtype), block.clone());
        Ok(block)
    }

    /// All of a storage that was saved by itself.
    pub fn whole(&mut self, objects: &Objects, storage: Value) -> Result<FileTensor> {
        let Reference { key, dtype, .. } = Reference::of(objects, storage)?;
        let block = self.block(key, dtype)?;
        let shape = vec![block.count()];
        Ok(FileTensor::new(block, shape))
    }

    /// The tensor that the first four arguments of a `_rebuild` function describe. `dtype` is the
    /// constant that some are also given, and `flags` the dict of what is yet to be done to its values.
    pub fn tensor(
        &mut self,
        objects: &Objects,
        arguments: &[Value],
        dtype: Option<Value>,
        flags: Option<Value>,
    ) -> Result<FileTensor> {
        let damaged = || error!(Format, "its offset, shape or strides are damaged");
        let &[storage, offset, shape, strides, ..] = arguments else {
            return Err(damaged());
        };
        let reference = Reference::of(objects, storage)?;
        let dtype = match dtype.map(|dtype| objects.global(dtype)) {
            None if reference.class.contains('x') && reference.class.starts_with('Q') => {
                bail!(Unsupported, "it is quantised to less than a byte")
            }
            None => reference.dtype,
            Some(Some(("torch", name))) => (name.parse().ok())
                .filter(|dtype: &DType| dtype.element_bits(false).is_multiple_of(8))
                .ok_or_else(|| {
                    error!(
                        Unsupported,
                        "its dtype is torch.{name}, which has no DLPack type"
                    )
                })?,
            Some(_) => return Err(damaged()),
        };
        let flags = flags.and_then(|flags| objects.object(flags));
        if flags.is_some_and(|flags| {
            flags
                .pairs
                .iter()
                .take(8)
                .any(|pair| pair[1] == Value::Bool(true))
        }) {
            bail!(
                Unsupported,
                "it is conjugated or negated lazily; save it after resolve_conj() and resolve_neg()"
            );
        }
        let (shape, strides) = objects
            .counts(shape)
            .zip(objects.counts(strides))
            .ok_or_else(damaged)?;
        let offset = count(offset)
            .and_then(|offset| offset.checked_add(reference.first))
            .ok_or_else(damaged)?;
        let span = layout::measure(&shape, Some(&strides), dtype.element_bits(false))
            .map_err(|cause| error!(Format, "its {cause}"))?;
        let (block, offset) = (
            self.block(reference.key, dtype)?,
            if span.numel == 0 { 0 } else { offset },
        );
        let (needed, present) = (
            offset.saturating_add(span.end / dtype.size() as i64),
            block.count(),
        );
        if needed > present {
            bail!(
                Format,
                "it needs {needed} elements of its storage, which has {present}"
            );
        }
        Ok(FileTensor {
            block,
            offset,
            info: MemberInfo {
                dtype,
                shape,
                strides,
            },
        })
    }

    /// Starts again, as if no tensor had been made.
    pub fn forget(&mut self) {
        self.blocks.clear();
    }

    /// The storages that no tensor which still exists views.
    pub fn unused(self) -> Result<Vec<Extra>> {
        let mut used = heap::filled(false, self.stored.len())?;
        for (&(at, _), block) in &self.blocks {
            used[at] |= Arc::strong_count(block) > 1;
        }
        let unused = self.stored.values().zip(used).filter(|(_, used)| !used);
        heap::try_collect::<_, Error>(unused.map(|((name, stored), _)| {
            let block = self.block_of(stored, DType::UINT8);
            Ok(Extra {
                name: heap::string(name)?,
                cause: "it is a storage that no member views".into(),
                bytes: block.map(|block| {
                    let shape = vec![block.count()];
                    FileTensor::new(block, shape)
                }),
            })
        }))
    }
}
