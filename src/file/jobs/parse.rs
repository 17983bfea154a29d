//! Sizes and indices as people write them. Each inner error says what was expected.

use crate::{Index, error::error};

/// The comma-separated items of `1,2`, `(1, 2)`, `(1,)` or `[1, 2]`, as Python prints them.
pub fn items(text: &str) -> impl Iterator<Item = &str> {
    let text = text.trim();
    let inside = |(open, close)| text.strip_prefix(open)?.strip_suffix(close);
    let bare = [('(', ')'), ('[', ']')].into_iter().find_map(inside);
    bare.unwrap_or(text)
        .trim()
        .split_terminator(',')
        .map(str::trim)
}

pub fn integer(text: &str) -> Result<i64, String> {
    (text.trim().parse()).map_err(|_| format!("{text:?} is not a whole number of 64 bits"))
}

fn index(text: &str) -> Result<Index, String> {
    let parts: Vec<_> = text.split(':').map(str::trim).collect();
    let part = |at: usize| {
        let given = parts.get(at).filter(|part| !part.is_empty());
        given.map(|part| integer(part)).transpose()
    };
    Ok(match parts[..] {
        ["..."] => Index::Ellipsis,
        ["None"] => Index::NewAxis,
        [position] => Index::At(integer(position)?),
        [_, _] | [_, _, _] => Index::Slice {
            start: part(0)?,
            stop: part(1)?,
            step: part(2)?.unwrap_or(1),
        },
        _ => return Err(format!("{text:?} has more than start:stop:step")),
    })
}

pub fn entries(text: &str) -> Result<Vec<Index>, String> {
    let entries: Result<_, _> = items(text).map(index).collect();
    entries.map_err(|why| format!("{why}; expected an index such as 0:2,::4"))
}

/// Bytes: `4096`, `0x80`, `5GB` (powers of 1000), `1.5GiB` or `2G` (powers of 1024).
pub fn size(text: &str) -> Result<u64, String> {
    let text = text.trim().to_ascii_lowercase();
    let bytes = || {
        if let Some(digits) = text.strip_prefix("0x") {
            return u64::from_str_radix(digits, 16).ok();
        }
        let number = text.trim_end_matches(char::is_alphabetic);
        let unit = match text[number.len()..].split_at_checked(1) {
            None | Some(("b", "")) if text.is_ascii() => 1,
            Some((prefix, "b")) => 1000u128.pow("kmgt".find(prefix)? as u32 + 1),
            Some((prefix, "" | "i" | "ib")) => 1024u128.pow("kmgt".find(prefix)? as u32 + 1),
            _ => return None,
        };
        let (whole, fraction) = number.trim().split_once('.').unwrap_or((number.trim(), ""));
        let digits: u128 = format!("{whole}{fraction}").parse().ok()?;
        let scale = 10u128.checked_pow(fraction.len() as u32)?;
        let exact = unit > 1 || digits.is_multiple_of(scale);
        (digits.checked_mul(unit)? / scale)
            .try_into()
            .ok()
            .filter(|_| exact)
    };
    bytes().ok_or_else(|| "expected a size below 2^64 bytes, such as 4096, 500MB or 1.5GiB".into())
}

/// The bytes of a size such as `4096`, `10MB` (powers of 1000), `1.5GiB` or `2G` (powers of 1024). It is not 0.
pub fn parse_size(text: &str) -> crate::Result<u64> {
    let positive = |size| {
        if size > 0 {
            Ok(size)
        } else {
            Err("it must be at least 1".into())
        }
    };
    size(text)
        .and_then(positive)
        .map_err(|why| error!(Invalid, "the size is {text:?}; {why}"))
}

/// The entries of an index as NumPy writes it, such as `0:2,::4` or `-1,...,None`.
pub fn parse_index(text: &str) -> crate::Result<Vec<Index>> {
    entries(text).map_err(|why| error!(Invalid, "the index is {text:?}: {why}"))
}
