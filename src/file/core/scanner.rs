//! Reading a source from front to back, in bounded memory.

use std::ops::Range;

use super::source::Source;
use crate::{error::Result, tensor::Blank};

/// The bytes that are buffered after a jump, where only a short record may be wanted. That doubles
/// for as long as the reading goes on in order.
const LEAST: usize = 256;
const MOST: usize = 64 << 10;

/// A position in a source, with a copy of the next bytes, which cannot change under a parser.
pub(crate) struct Scanner {
    source: Source,
    rest: Range<usize>,
    buffer: Vec<u8>,
    /// Where the buffer's first byte is in the source. It is never past the position.
    buffered_from: usize,
}

/// Text without the mark that some editors put in front of it.
pub(crate) fn without_bom(text: &[u8]) -> &[u8] {
    text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text)
}

impl Scanner {
    pub fn new(source: &Source, range: Range<usize>) -> Self {
        Self {
            source: source.clone(),
            buffer: Vec::new(),
            buffered_from: range.start,
            rest: range,
        }
    }

    /// The bytes that have not been passed.
    pub fn rest(&self) -> Range<usize> {
        self.rest.clone()
    }

    /// Starts again on another range.
    pub fn seek(&mut self, range: Range<usize>) {
        self.buffer.clear();
        (self.buffered_from, self.rest) = (range.start, range);
    }

    /// Passes `len` bytes, which must be there.
    pub fn skip(&mut self, len: usize) {
        self.rest.start += len;
    }

    /// The next bytes: `least` or more, or else all that are left.
    #[inline]
    pub fn peek(&mut self, least: usize) -> Result<&[u8]> {
        let used = self.rest.start - self.buffered_from;
        if used + least > self.buffer.len() {
            return self.refill(used, least.min(self.rest.len()));
        }
        Ok(&self.buffer[used..])
    }

    /// Passes the next `len` bytes, which must be there.
    #[inline]
    pub fn take(&mut self, len: usize) -> Result<&[u8]> {
        self.peek(len)?;
        let used = self.rest.start - self.buffered_from;
        self.skip(len);
        Ok(&self.buffer[used..used + len])
    }

    #[cold]
    fn refill(&mut self, used: usize, least: usize) -> Result<&[u8]> {
        let ahead = match used > self.buffer.len() {
            true => LEAST,
            false => (2 * self.buffer.len()).clamp(LEAST, MOST),
        };
        let range = self.next(least.max(ahead).min(self.rest.len()));
        self.seek(self.rest());
        self.source.append(range, &mut self.buffer)?;
        Ok(&self.buffer)
    }

    /// Passes any white space and the word after it, which is empty at the end.
    #[inline(always)]
    pub fn word(&mut self) -> Result<&[u8]> {
        let mut least = 1;
        let len = loop {
            let next = self.peek(least)?;
            let text = next.trim_ascii_start();
            let end = text.iter().position(u8::is_ascii_whitespace);
            let (spaces, len) = (next.len() - text.len(), text.len());
            self.skip(spaces);
            match end {
                Some(end) => break end,
                None if len == self.rest.len() => break len,
                None => least = 2 * len + 1,
            }
        };
        let used = self.rest.start - self.buffered_from;
        self.skip(len);
        Ok(&self.buffer[used..used + len])
    }

    /// Fills `target` straight from the source with the next bytes, which must be there.
    pub fn read(&mut self, target: &mut [u8]) -> Result<()> {
        let position = self.rest.start;
        self.skip(target.len());
        self.source.copy_to(position, target)
    }

    /// As [`Self::read`], onto the end of a new tensor.
    pub fn push(&mut self, len: usize, target: &mut Blank) -> Result<()> {
        let range = self.next(len);
        self.skip(len);
        self.source.push(range, target)
    }

    /// The range of the next `len` bytes.
    fn next(&self, len: usize) -> Range<usize> {
        self.rest.start..self.rest.start + len
    }
}
