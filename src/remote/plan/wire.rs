//! The Protocol Buffers encoding, one level at a time. Fields are borrowed, and those that we do
//! not know keep their bytes, so a model of any ONNX version passes through unchanged.

use crate::error::{Error, Result, error};

/// One occurrence of a field.
#[derive(Clone, Copy)]
pub(super) struct Field<'a> {
    pub number: u64,
    /// The value of an integer field; otherwise 0.
    pub integer: u64,
    /// The contents of a string or a message; otherwise empty.
    pub bytes: &'a [u8],
    /// The whole field as it was encoded.
    pub encoded: &'a [u8],
}

impl<'a> Field<'a> {
    pub fn text(&self) -> Result<&'a str> {
        str::from_utf8(self.bytes)
            .ok()
            .filter(|text| !text.contains('\0'))
            .ok_or_else(|| damaged("a name is not UTF-8 text"))
    }
}

pub(super) fn damaged(reason: &str) -> Error {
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
    let start = *input;
    let key = varint(input)?;
    let (mut integer, mut bytes) = (0, &[][..]);
    match key & 7 {
        0 => integer = varint(input)?,
        1 => _ = input.split_off(..8)?,
        2 => {
            let len = varint(input)? as usize;
            bytes = input.split_off(..len)?;
        }
        5 => _ = input.split_off(..4)?,
        _ => return None,
    }
    // Protobuf's own parsers cut a key to 32 bits, and would see another field than we do.
    (8..=u64::from(u32::MAX)).contains(&key).then(|| Field {
        number: key >> 3,
        integer,
        bytes,
        encoded: &start[..start.len() - input.len()],
    })
}

/// The fields of a message, in order.
pub(super) fn fields(mut message: &[u8]) -> impl Iterator<Item = Result<Field<'_>>> {
    std::iter::from_fn(move || {
        (!message.is_empty()).then(|| {
            field(&mut message).ok_or_else(|| {
                message = &[];
                damaged("a field is malformed or cut short")
            })
        })
    })
}

/// A message being written.
#[derive(Debug, Default, Clone)]
pub(super) struct Message(pub Vec<u8>);

impl Message {
    fn varint(&mut self, mut value: u64) {
        while value >= 0x80 {
            self.0.push(value as u8 | 0x80);
            value >>= 7;
        }
        self.0.push(value as u8);
    }

    pub fn integer(&mut self, number: u64, value: i64) -> &mut Self {
        self.varint(number << 3);
        self.varint(value.cast_unsigned());
        self
    }

    pub fn float(&mut self, number: u64, value: f32) -> &mut Self {
        self.varint(number << 3 | 5);
        self.0.extend(value.to_le_bytes());
        self
    }

    /// Opens a string or a message, whose `len` bytes the caller appends.
    pub fn open(&mut self, number: u64, len: usize) -> &mut Self {
        self.varint(number << 3 | 2);
        self.varint(len as u64);
        self
    }

    pub fn bytes(&mut self, number: u64, bytes: impl AsRef<[u8]>) -> &mut Self {
        let bytes = bytes.as_ref();
        self.open(number, bytes.len()).0.extend_from_slice(bytes);
        self
    }
}

impl AsRef<[u8]> for Message {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}
