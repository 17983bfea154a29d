//! A header's typed values, written out as JSON. A tokenizer has some hundred thousand of them.

use super::cursor::Cursor;
use crate::{
    error::{Result, bail},
    file::core::json::MAX_DEPTH,
    heap::{self, Grow},
};

const STRING: u32 = 8;
const ARRAY: u32 = 9;

/// Adds a JSON string. Bytes that are not UTF-8 stay as they are.
#[inline]
pub(super) fn write_string(json: &mut Vec<u8>, text: &[u8]) -> Result<()> {
    let is_special = |byte: u8| byte < b' ' || byte == b'"' || byte == b'\\';
    json.grow(text.len() + 3)?.push(b'"');
    if text.iter().copied().any(is_special) {
        for &byte in text {
            match is_special(byte) {
                true => json.grow(8)?.extend(format!("\\u{byte:04x}").bytes()),
                false => json.grow(3)?.push(byte),
            }
        }
    } else {
        json.extend_from_slice(text);
    }
    json.push(b'"');
    Ok(())
}

fn write_number(json: &mut Vec<u8>, number: impl serde::Serialize) -> Result<()> {
    // The longest is a float of 24 characters, and writing to memory cannot fail.
    drop(serde_json::to_writer(json.grow(32)?, &number));
    Ok(())
}

/// JSON has no number that is infinite or NaN, so such a one is a string.
fn write_float(json: &mut Vec<u8>, number: f64) -> Result<()> {
    match number.is_finite() {
        true => write_number(json, number),
        false => write_string(json, heap::text(number)?.as_bytes()),
    }
}

/// Adds the value at the cursor, which has the type `kind` and lies inside `depth` arrays.
#[inline]
pub(super) fn write_value(
    json: &mut Vec<u8>,
    cursor: &mut Cursor,
    kind: u32,
    depth: usize,
) -> Result<()> {
    match kind {
        STRING => write_string(json, cursor.string()?),
        ARRAY => write_array(json, cursor, depth + 1),
        0 => write_number(json, u8::from_le_bytes(cursor.number()?)),
        1 => write_number(json, i8::from_le_bytes(cursor.number()?)),
        2 => write_number(json, u16::from_le_bytes(cursor.number()?)),
        3 => write_number(json, i16::from_le_bytes(cursor.number()?)),
        4 => write_number(json, cursor.u32()?),
        5 => write_number(json, i32::from_le_bytes(cursor.number()?)),
        6 => write_float(json, f32::from_le_bytes(cursor.number()?).into()),
        7 => write_number(json, cursor.number()? != [0]),
        10 => write_number(json, cursor.u64()?),
        11 => write_number(json, i64::from_le_bytes(cursor.number()?)),
        12 => write_float(json, f64::from_le_bytes(cursor.number()?)),
        _ => bail!(Format, "its type is {kind}, which is unknown"),
    }
}

fn write_array(json: &mut Vec<u8>, cursor: &mut Cursor, depth: usize) -> Result<()> {
    if depth > MAX_DEPTH {
        bail!(Limit, "it has nesting deeper than {MAX_DEPTH}, the limit");
    }
    let (kind, count) = (cursor.u32()?, cursor.u64()?);
    json.grow(1)?.push(b'[');
    for position in 0..cursor.expect(count, 1)? {
        if position > 0 {
            json.grow(1)?.push(b',');
        }
        write_value(json, cursor, kind, depth)?;
    }
    json.grow(1)?.push(b']');
    Ok(())
}
