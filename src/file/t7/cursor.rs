//! The numbers and strings of a .t7 file, in whichever encoding its writer used.

use std::{ops::Range, str::FromStr};

use crate::{
    error::{Error, Result, error},
    file::trail::Trail,
};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Encoding {
    Binary { big_endian: bool, short_longs: bool },
    Ascii,
}

pub(super) struct Cursor<'a> {
    pub bytes: &'a [u8],
    pub at: usize,
    pub encoding: Encoding,
    /// Whether a read has met the end of the bytes.
    pub ran_out: bool,
    pub trail: Trail,
}

pub(super) fn parse<T: FromStr>(text: &[u8]) -> Option<T> {
    str::from_utf8(text).ok()?.parse().ok()
}

impl Cursor<'_> {
    pub fn damaged(&self, fault: impl std::fmt::Display) -> Error {
        error!(
            Format,
            "its .t7 data is damaged before byte {}: {fault}", self.at
        )
    }

    fn truncated(&mut self) -> Error {
        self.ran_out = true;
        error!(
            Format,
            "truncated: it ends after {} bytes, inside the .t7 record at byte {}",
            self.bytes.len(),
            self.at
        )
    }

    /// Passes bytes that are stored as they are, in either encoding.
    pub fn raw(&mut self, len: u128) -> Result<Range<usize>> {
        let newline = self.encoding == Encoding::Ascii && len != 0;
        if len + u128::from(newline) > (self.bytes.len() - self.at) as u128 {
            return Err(self.truncated());
        }
        let range = self.at..self.at + len as usize;
        self.at = range.end + usize::from(newline);
        if newline && self.bytes[range.end] != b'\n' {
            return Err(self.damaged(format_args!("{len} bytes are not followed by a newline")));
        }
        Ok(range)
    }

    /// Passes the rest of a line of text.
    pub fn line(&mut self) -> Result<Range<usize>> {
        // A whole storage is one line.
        let starts = (self.at..).step_by(Trail::STEP);
        for (start, part) in starts.zip(self.bytes[self.at..].chunks(Trail::STEP)) {
            self.trail.reach(start);
            if let Some(len) = part.iter().position(|&byte| byte == b'\n') {
                let range = self.at..start + len;
                self.at = range.end + 1;
                return Ok(range);
            }
        }
        Err(self.truncated())
    }

    /// A number in text, and the one space or newline after it.
    fn word<T: FromStr>(&mut self) -> Result<T> {
        let rest = self.bytes[self.at..].trim_ascii_start();
        let len = rest.iter().position(u8::is_ascii_whitespace);
        let word = &rest[..len.ok_or_else(|| self.truncated())?];
        self.at = self.bytes.len() - rest.len() + word.len() + 1;
        let shown = word[..word.len().min(32)].escape_ascii();
        parse(word)
            .ok_or_else(|| self.damaged(format_args!("\"{shown}\" is not the number expected")))
    }

    /// Bytes in little-endian order.
    fn fixed<const N: usize>(&mut self) -> Result<[u8; N]> {
        let Some(&(mut bytes)) = self.bytes[self.at..].first_chunk::<N>() else {
            return Err(self.truncated());
        };
        self.at += N;
        if let Encoding::Binary {
            big_endian: true, ..
        } = self.encoding
        {
            bytes.reverse();
        }
        Ok(bytes)
    }

    pub fn int(&mut self) -> Result<i64> {
        match self.encoding {
            Encoding::Ascii => self.word::<i32>(),
            Encoding::Binary { .. } => self.fixed().map(i32::from_le_bytes),
        }
        .map(i64::from)
    }

    pub fn long(&mut self) -> Result<i64> {
        match self.encoding {
            Encoding::Ascii => self.word(),
            Encoding::Binary {
                short_longs: true, ..
            } => self.int(),
            Encoding::Binary { .. } => self.fixed().map(i64::from_le_bytes),
        }
    }

    pub fn double(&mut self) -> Result<f64> {
        match self.encoding {
            Encoding::Ascii => self.word(),
            Encoding::Binary { .. } => self.fixed().map(f64::from_le_bytes),
        }
    }

    pub fn count(&self, value: i64, what: &str) -> Result<usize> {
        usize::try_from(value).map_err(|_| self.damaged(format_args!("{what} is {value}")))
    }

    pub fn string(&mut self) -> Result<Range<usize>> {
        let len = self.int()?;
        self.raw(self.count(len, "a string's length")? as u128)
    }
}
