//! Names, sizes and numbers as people read them.

use std::path::Path;

use crate::DType;

/// Whether a terminal would act on a character, or rearrange the text around it.
pub fn is_hazard(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

pub fn escaped(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for c in text.chars() {
        match is_hazard(c) {
            true => safe.extend(c.escape_default()),
            false => safe.push(c),
        }
    }
    safe
}

/// Text as it is, or in quotes and with escapes if it could mislead.
pub fn quoted(text: &str) -> String {
    let plain = !text.is_empty()
        && text.trim() == text
        && !text.starts_with('"')
        && !text.contains(is_hazard);
    match plain {
        true => text.into(),
        false => format!("{text:?}"),
    }
}

/// A tensor's name. The one tensor of a .npy or raw file has none.
pub fn name(name: &str) -> String {
    match name {
        "" => "(unnamed)".into(),
        _ => quoted(name),
    }
}

pub fn path(path: &Path) -> String {
    path.to_str().map_or_else(|| format!("{path:?}"), quoted)
}

/// As in `bias: float32 [768]`.
pub fn title(name: &str, dtype: DType, shape: &[i64]) -> String {
    match name {
        "" => format!("{dtype} {shape:?}"),
        _ => format!("{}: {dtype} {shape:?}", quoted(name)),
    }
}

/// A whole number, with commas between its thousands.
pub fn grouped(number: impl Into<u128>) -> String {
    let mut digits = number.into().to_string();
    for at in (1..digits.len()).rev().skip(2).step_by(3) {
        digits.insert(at, ',');
    }
    digits
}

/// As in `1 tensor` and `1,024 tensors`.
pub fn counted(number: impl Into<u128>, noun: &str) -> String {
    match number.into() {
        1 => format!("1 {noun}"),
        number => format!("{} {noun}s", grouped(number)),
    }
}

pub fn size(bytes: impl Into<u128>) -> String {
    let bytes = bytes.into();
    let (mut scaled, mut unit) = (bytes as f64, "");
    for next in ["KiB", "MiB", "GiB", "TiB", "PiB", "EiB"] {
        if scaled >= 1023.95 {
            (scaled, unit) = (scaled / 1024.0, next);
        }
    }
    match unit {
        "" => format!("{bytes} B"),
        _ => format!("{scaled:.1} {unit}"),
    }
}

/// A number to so many significant digits, as `%g` gives it.
pub fn rounded(value: f64, digits: usize) -> String {
    let short = format!("{value:.*e}", digits - 1).parse().unwrap_or(value);
    match if short.is_finite() { short } else { value } {
        value if value.is_nan() => "nan".into(),
        value if value == 0.0 || (1e-4..10f64.powi(digits as i32)).contains(&value.abs()) => {
            format!("{value}")
        }
        value => format!("{value:e}"),
    }
}

/// The marks that are set, with commas between.
pub fn marks<const N: usize>(marks: [(bool, &str); N]) -> String {
    Vec::from_iter(marks.iter().filter_map(|(set, mark)| set.then_some(*mark))).join(", ")
}
