//! A header's typed values, written out as JSON. A tokenizer has some hundred thousand of them.

use super::cursor::Cursor;
use crate::{
    error::{Result, bail},
    file::core::json::MAX_DEPTH,
    heap::{self, Grow},
};

const STRING: u32 = 8;
const ARRAY: u32 = 9;

/// Nearly every token and merge has fewer bytes.
const SHORT: usize = 32;

#[inline(always)]
fn is_special(byte: u8) -> bool {
    (byte < b' ') | (byte == b'"') | (byte == b'\\')
}

/// Adds a JSON string. Bytes that are not UTF-8 stay as they are.
#[inline]
pub(super) fn write_string(json: &mut Vec<u8>, text: &[u8]) -> Result<()> {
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
    let mut left = cursor.expect(count, 1)?;
    while left > 0 {
        if kind == STRING && !cursor.big_endian {
            cursor.pass(|bytes| write_short_strings(json, bytes, &mut left))?;
        }
        if left > 0 {
            write_value(json, cursor, kind, depth)?;
            json.grow(1)?.push(b',');
            left -= 1;
        }
    }
    json.pop_if(|last| *last == b',');
    json.grow(1)?.push(b']');
    Ok(())
}

/// Adds strings from the front of `bytes`, each with a comma, for as long as they are short and plain. It gives
/// the bytes that it passed. Each is handled as [`SHORT`] bytes, so that no branch depends on its length.
fn write_short_strings(json: &mut Vec<u8>, bytes: &[u8], left: &mut usize) -> Result<usize> {
    let (mut rest, mut end) = (bytes, json.len());
    // A string's length takes more bytes than its quotes and its comma.
    let room = json.grow(bytes.len())?.as_mut_ptr();
    while *left > 0
        && let Some((len, after)) = rest.split_first_chunk()
        && let len @ ..SHORT = usize::from_le_bytes(*len)
        && let Some(text) = after.first_chunk::<SHORT>()
    {
        let mut special = false;
        for (at, &byte) in (0..SHORT as u8).zip(text) {
            special |= is_special(byte) & (at < len as u8);
        }
        if special {
            break;
        }
        // SAFETY: no more has been written than has been passed, and 8 + SHORT bytes are still to be passed.
        unsafe {
            room.add(end).write(b'"');
            room.add(end + 1).cast::<[u8; SHORT]>().write(*text);
            room.add(end + 1 + len).cast::<[u8; 2]>().write(*b"\",");
        }
        (rest, end, *left) = (&after[len..], end + len + 3, *left - 1);
    }
    // SAFETY: those bytes were written.
    unsafe { json.set_len(end) };
    Ok(bytes.len() - rest.len())
}
