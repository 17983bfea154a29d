//! Percent-encoding, which keeps names and tags plain text inside keys, patterns and hash tags.

use std::fmt::Write;

pub(super) fn escape(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for byte in text.bytes() {
        match byte {
            b'a'..=b'z' | b'A'..=b'Z' | b'0'..=b'9' | b'-' | b'_' | b'.' => {
                escaped.push(byte.into())
            }
            _ => _ = write!(escaped, "%{byte:02X}"),
        }
    }
    escaped
}

pub(super) fn unescape(text: &str) -> Option<Vec<u8>> {
    let mut bytes = text.bytes();
    let mut plain = Vec::with_capacity(text.len());
    while let Some(byte) = bytes.next() {
        let mut digit = || char::from(bytes.next()?).to_digit(16);
        plain.push(match byte {
            b'%' => (digit()? << 4 | digit()?) as u8,
            _ => byte,
        });
    }
    Some(plain)
}
