//! The Protocol Buffers encoding, one level at a time. Fields are borrowed, and those that we do
//! not know keep their bytes, so a model of any ONNX version passes through unchanged.

use crate::{
    error::{Error, Result, bail, error},
    heap::{self, Grow},
};

/// Protobuf, and so ONNX Runtime, reads no larger message.
const MAX_BYTES: u64 = i32::MAX as u64;

pub fn check_size(bytes: u64) -> Result<()> {
    if bytes > MAX_BYTES {
        bail!(
            Limit,
            "the plan takes at least {bytes} bytes; ONNX's limit is {MAX_BYTES}"
        );
    }
    Ok(())
}

/// One occurrence of a field: its number, and what it holds.
pub type Field<'a> = (u64, Payload<'a>);

/// What a field holds. To Protobuf, a known number with another kind of value is an unknown field.
#[derive(Clone, Copy)]
pub enum Payload<'a> {
    Integer(u64),
    /// A string or a message.
    Bytes(&'a [u8]),
    /// Four or eight bytes.
    Fixed(&'a [u8]),
}

pub fn text(bytes: &[u8]) -> Result<&str> {
    str::from_utf8(bytes)
        .ok()
        .filter(|text| !text.contains('\0'))
        .ok_or_else(|| damaged("a name is not UTF-8 text"))
}

pub fn damaged(reason: &str) -> Error {
    error!(Format, "not an ONNX model, or a damaged one: {reason}")
}

fn varint(input: &mut &[u8]) -> Option<u64> {
    let mut value = 0;
    for shift in (0..64).step_by(7) {
        let byte = *input.split_off_first()?;
        value |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some(value);
        }
    }
    None
}

fn field<'a>(input: &mut &'a [u8]) -> Option<Field<'a>> {
    let key = varint(input)?;
    let value = match key & 7 {
        0 => Payload::Integer(varint(input)?),
        1 => Payload::Fixed(input.split_off(..8)?),
        2 => {
            let len = varint(input)? as usize;
            Payload::Bytes(input.split_off(..len)?)
        }
        5 => Payload::Fixed(input.split_off(..4)?),
        _ => return None,
    };
    // Protobuf's own parsers cut a key to 32 bits, and would see another field than we do.
    (8..1 << 32).contains(&key).then_some((key >> 3, value))
}

/// Takes the first field off a message. Nothing is left after a damaged one.
fn take<'a>(message: &mut &'a [u8]) -> Result<Field<'a>> {
    field(message).ok_or_else(|| {
        *message = &[];
        damaged("a field is malformed or cut short")
    })
}

/// The fields of a message, in order.
pub fn fields(mut message: &[u8]) -> impl Iterator<Item = Result<Field<'_>>> {
    std::iter::from_fn(move || (!message.is_empty()).then(|| take(&mut message)))
}

/// The contents of each occurrence of a string or a message.
pub fn each(message: &[u8], wanted: u64) -> impl Iterator<Item = Result<&[u8]>> {
    fields(message).filter_map(move |field| match field {
        Ok((number, Payload::Bytes(bytes))) if number == wanted => Some(Ok(bytes)),
        other => other.err().map(Err),
    })
}

/// The value of a string that is not repeated: its last occurrence, or else nothing.
pub fn last(message: &[u8], number: u64) -> Result<&[u8]> {
    each(message, number).try_fold(&[][..], |_, bytes| bytes)
}

/// The value of an integer that is not repeated: its last occurrence before any damage.
pub fn integer(message: &[u8], wanted: u64) -> Option<u64> {
    let found = fields(message).filter_map(|field| match field {
        Ok((number, Payload::Integer(value))) if number == wanted => Some(value),
        _ => None,
    });
    found.last()
}

/// Each value of a repeated integer, packed or not.
pub fn integers(message: &[u8], wanted: u64) -> impl Iterator<Item = Result<u64>> {
    fields(message).flat_map(move |field| {
        let (single, mut packed) = match field {
            Ok((number, Payload::Integer(value))) if number == wanted => (Some(Ok(value)), &[][..]),
            Ok((number, Payload::Bytes(packed))) if number == wanted => (None, packed),
            other => (other.err().map(Err), &[][..]),
        };
        let cut_short = || damaged("a list of integers is cut short");
        let next = move || (!packed.is_empty()).then(|| varint(&mut packed).ok_or_else(cut_short));
        single.into_iter().chain(std::iter::from_fn(next))
    })
}

/// The bytes of each value of a repeated float or double, in one piece where they are packed.
pub fn floats(message: &[u8], wanted: u64) -> impl Iterator<Item = Result<&[u8]>> {
    fields(message).filter_map(move |field| match field {
        Ok((number, Payload::Bytes(bytes) | Payload::Fixed(bytes))) if number == wanted => {
            Some(Ok(bytes))
        }
        other => other.err().map(Err),
    })
}

/// The message with the strings or messages that `change` gives, if any, in place of a field. It is
/// `None`, and nothing is copied, if `change` only ever gives `None`.
pub fn rewrite<'a>(
    message: &'a [u8],
    mut change: impl FnMut(Field<'a>) -> Result<Option<Vec<Message>>>,
) -> Result<Option<Message>> {
    let (mut output, mut rest): (Option<Message>, _) = (None, message);
    while !rest.is_empty() {
        let start = message.len() - rest.len();
        let field = take(&mut rest)?;
        if let Some(changed) = change(field)? {
            let output = match &mut output {
                Some(output) => output,
                None => output.insert(Message(heap::copy(&message[..start])?)),
            };
            for one in changed {
                output.bytes(field.0, one)?;
            }
        } else if let Some(output) = &mut output {
            output.append(&message[start..message.len() - rest.len()])?;
        }
    }
    Ok(output)
}

/// The message, less the fields with these numbers.
pub fn without(message: &[u8], numbers: [u64; 2]) -> Result<Message> {
    let rest = rewrite(message, |field| {
        Ok(numbers.contains(&field.0).then(Vec::new))
    })?;
    rest.map_or_else(|| heap::copy(message).map(Message), Ok)
}

/// A message being written.
#[derive(Debug, Default, Clone)]
pub struct Message(pub Vec<u8>);

impl Message {
    /// Makes room for a field that holds `len` bytes, after which writing it cannot fail.
    pub fn reserve(&mut self, len: usize) -> Result<&mut Self> {
        const TWO_VARINTS: usize = 20;
        self.0.grow(len + TWO_VARINTS)?;
        Ok(self)
    }

    fn varint(&mut self, mut value: u64) -> &mut Self {
        while value >= 0x80 {
            self.0.push(value as u8 | 0x80);
            value >>= 7;
        }
        self.0.push(value as u8);
        self
    }

    pub fn append(&mut self, bytes: &[u8]) -> Result<&mut Self> {
        self.0.grow(bytes.len())?.extend_from_slice(bytes);
        Ok(self)
    }

    /// A message of one string or message.
    pub fn of(number: u64, bytes: impl AsRef<[u8]>) -> Result<Self> {
        let mut message = Self::default();
        message.bytes(number, bytes)?;
        Ok(message)
    }

    pub fn integer(&mut self, number: u64, value: i64) -> Result<&mut Self> {
        Ok((self.reserve(0)?.varint(number << 3)).varint(value.cast_unsigned()))
    }

    pub fn float(&mut self, number: u64, value: f32) -> Result<&mut Self> {
        (self.reserve(0)?.varint(number << 3 | 5)).append(&value.to_le_bytes())
    }

    /// Opens a string or a message, with room for the `len` bytes that the caller appends.
    pub fn open(&mut self, number: u64, len: usize) -> Result<&mut Self> {
        Ok((self.reserve(len)?.varint(number << 3 | 2)).varint(len as u64))
    }

    pub fn bytes(&mut self, number: u64, bytes: impl AsRef<[u8]>) -> Result<&mut Self> {
        let bytes = bytes.as_ref();
        self.open(number, bytes.len())?.append(bytes)
    }
}

impl AsRef<[u8]> for Message {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}
