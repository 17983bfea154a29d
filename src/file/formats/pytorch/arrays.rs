//! Bytes and NumPy's arrays, whose elements lie inside the pickle.

use std::ops::Range;

use super::objects::{Node, Objects, Value};
use crate::{
    DType,
    error::{Error, Result, bail, error},
    file::{
        core::{Block, Decoder, FileTensor, Scanner, Source},
        formats::npy,
    },
    heap::{self, Grow},
    tensor::layout,
};

/// Where a Python `bytes` is.
pub(super) struct Bytes {
    pub range: Range<usize>,
    /// Protocol 2 has no bytes, and writes each as the character of its number, in UTF-8.
    as_text: bool,
}

impl Bytes {
    pub fn of(objects: &Objects, value: Value) -> Option<Self> {
        let value = match objects.call(value) {
            Some((("__builtin__" | "builtins", "bytearray"), &[bytes])) => bytes,
            _ => value,
        };
        let (value, as_text) = match objects.call(value) {
            Some((("__builtin__" | "builtins", "bytes" | "bytearray"), [])) => {
                return Some(Self {
                    range: 0..0,
                    as_text: false,
                });
            }
            Some((("_codecs", "encode") | ("__builtin__", "bytearray"), &[text, encoding]))
                if matches!(objects.word(encoding), Some("latin1" | "latin-1")) =>
            {
                (text, true)
            }
            _ => (value, false),
        };
        match objects.node(value)? {
            Node::Text(blob) | Node::Bytes(blob) => Some(Self {
                range: blob.range.clone(),
                as_text,
            }),
            _ => None,
        }
    }

    /// Elements that are said to take `len` bytes.
    fn block(self, source: &Source, len: usize, dtype: DType) -> Result<Block> {
        let (stored, range) = (self.range.len(), self.range);
        if stored != len && !(self.as_text && (len..=2 * len).contains(&stored)) {
            bail!(
                Format,
                "its data does not have the {len} bytes that its shape needs"
            );
        }
        if !self.as_text || len == 0 {
            return Ok(Block::plain(source, range, dtype));
        }
        Ok(Block::coded(
            source,
            Err("it is text"),
            len,
            dtype,
            move |source| Ok(Box::new(Latin1(Scanner::new(source, range.clone())))),
        ))
    }

    /// The string of a `numpy.str_`, if these spell one.
    pub fn utf32(self, source: &Source) -> Result<Option<String>> {
        let mut bytes = Vec::new();
        let read = (self.tensor(source)).and_then(|all| {
            all.block.drain(|part| {
                bytes
                    .grow(part.len())
                    .map(|bytes| bytes.extend_from_slice(part))
            })
        });
        if Error::confine(read)?.is_err() {
            return Ok(None);
        }
        heap::need(2 * bytes.len())?;
        let text: Option<String> = bytes
            .as_chunks()
            .0
            .iter()
            .map(|&unit| char::from_u32(u32::from_le_bytes(unit)))
            .collect();
        Ok(text.map(|text| text.trim_end_matches('\0').into()))
    }

    /// As uint8. If it is text, that is read to count it.
    pub fn tensor(self, source: &Source) -> Result<FileTensor> {
        let (mut len, mut scanner) = (self.range.len(), Scanner::new(source, self.range.clone()));
        while self.as_text
            && let part @ [_, ..] = scanner.peek(1)?
        {
            len -= part.iter().filter(|&&byte| byte & 0xc0 == 0x80).count();
            let passed = part.len();
            scanner.skip(passed);
        }
        let block = self.block(source, len, DType::UINT8)?;
        Ok(FileTensor::new(block, vec![len as i64]))
    }
}

struct Latin1(Scanner);

fn not_bytes() -> Error {
    error!(
        Format,
        "its data is damaged: the text does not spell its bytes"
    )
}

impl Decoder for Latin1 {
    fn read(&mut self, mut target: &mut [u8]) -> Result<()> {
        while !target.is_empty() {
            let text = self.0.peek(2)?;
            let (mut taken, mut given) = (0, 0);
            while given < target.len() {
                (target[given], taken) = match text[taken..] {
                    [byte @ ..0x80, ..] => (byte, taken + 1),
                    [high @ (0xc2 | 0xc3), low @ 0x80..0xc0, ..] => {
                        (high << 6 | low & 63, taken + 2)
                    }
                    _ => break,
                };
                given += 1;
            }
            if given == 0 {
                return Err(not_bytes());
            }
            self.0.skip(taken);
            target = &mut target[given..];
        }
        Ok(())
    }

    fn finish(&mut self) -> Result<()> {
        self.0.rest().is_empty().then_some(()).ok_or_else(not_bytes)
    }
}

/// An array or a scalar, as one of NumPy's functions was to make it.
pub(super) struct Array {
    /// A scalar has none.
    shape: Option<Value>,
    dtype: Value,
    pub data: Value,
    order: Order,
}

enum Order {
    RowMajor,
    Fortran,
    /// The shape is in the order of the strides, and these axes of it are the array's.
    Permuted(Value),
}

/// What a `numpy.dtype` was made from, such as `f4`, and whether it is big-endian.
pub(super) fn code(objects: &Objects, dtype: Value) -> Option<(&str, bool)> {
    let (("numpy", "dtype"), &[code, ..]) = objects.call(dtype)? else {
        return None;
    };
    let order = objects
        .tuple(objects.object(dtype)?.state)
        .and_then(|state| objects.word(*state.get(1)?));
    // The types of ml_dtypes are given as their classes.
    let code = objects
        .word(code)
        .or_else(|| Some(objects.global(code)?.1))?;
    Some((code, order == Some(">")))
}

impl Array {
    pub fn of(objects: &Objects, value: Value) -> Option<Self> {
        let ((module, name), arguments) = objects.call(value)?;
        let module = (module.strip_prefix("numpy.core.")).or(module.strip_prefix("numpy._core."))?;
        let (shape, dtype, data, order) = match ((module, name), arguments) {
            (("multiarray", "scalar"), &[dtype, data]) => (None, dtype, data, Order::RowMajor),
            (("multiarray", "_reconstruct"), _) => {
                let &[_version, shape, dtype, fortran, data] =
                    objects.tuple(objects.object(value)?.state)?
                else {
                    return None;
                };
                let order = match fortran {
                    Value::Bool(true) | Value::Int(1) => Order::Fortran,
                    _ => Order::RowMajor,
                };
                (Some(shape), dtype, data, order)
            }
            (("numeric", "_frombuffer"), &[data, dtype, shape, order, ref axes @ ..]) => {
                let order = match (objects.word(order)?, axes) {
                    ("F", _) => Order::Fortran,
                    ("K", &[axes]) => Order::Permuted(axes),
                    _ => Order::RowMajor,
                };
                (Some(shape), dtype, data, order)
            }
            _ => return None,
        };
        Some(Self {
            shape,
            dtype,
            data,
            order,
        })
    }

    /// Its bytes, if it is one string.
    pub fn text(&self, objects: &Objects) -> Option<Bytes> {
        let (code, big_endian) = code(objects, self.dtype)?;
        Bytes::of(objects, self.data)
            .filter(|_| self.shape.is_none() && code.starts_with('U') && !big_endian)
    }

    /// Its shape, if it holds Python's objects. Its data is then a list of them.
    pub fn of_objects(&self, objects: &Objects) -> Option<Value> {
        self.shape.filter(|_| objects.sequence(self.data).is_some())
    }

    pub fn tensor(&self, objects: &Objects) -> Result<FileTensor> {
        let damaged = || error!(Format, "its description as a NumPy array is damaged");
        let (code, big_endian) = code(objects, self.dtype).ok_or_else(damaged)?;
        let dtype = npy::dtype(Some(code.as_bytes()).filter(|code| !code.starts_with(b"V")))?;
        let shape = self
            .shape
            .map_or(Some(Vec::new()), |shape| objects.counts(shape))
            .ok_or_else(damaged)?;
        let len = layout::measure(&shape, None, dtype.element_bits(false))
            .map_err(|_| damaged())?
            .end;
        let bytes = Bytes::of(objects, self.data).ok_or_else(damaged)?;
        let mut block = bytes.block(&objects.source, len as usize, dtype)?;
        block.big_endian = big_endian;
        let mut tensor = FileTensor::new(block, shape);
        let info = &mut tensor.info;
        match self.order {
            Order::RowMajor => {}
            Order::Fortran => tensor.make_fortran(),
            Order::Permuted(axes) => {
                let axes = objects.counts(axes).ok_or_else(damaged)?;
                let mut sorted = axes.clone();
                sorted.sort_unstable();
                if !sorted.into_iter().eq(0..info.shape.len() as i64) {
                    return Err(damaged());
                }
                let permuted = |of: &[i64]| axes.iter().map(|&axis| of[axis as usize]).collect();
                (info.shape, info.strides) = (permuted(&info.shape), permuted(&info.strides));
            }
        }
        Ok(tensor)
    }
}
