//! The numbers and strings of a header, in either byte order.

use crate::{
    error::{Error, Result, error},
    file::core::{MAX_JSON, Scanner, Source},
};

pub(super) struct Cursor {
    scanner: Scanner,
    /// The bytes of the whole file.
    len: usize,
    pub big_endian: bool,
}

impl Cursor {
    pub fn new(source: &Source) -> Self {
        Self {
            scanner: Scanner::new(source, 0..source.len().min(MAX_JSON)),
            len: source.len(),
            big_endian: false,
        }
    }

    pub fn position(&self) -> usize {
        self.scanner.rest().start
    }

    #[cold]
    fn too_long(&self, len: u64) -> Error {
        match len > (self.len - self.position()) as u64 {
            true => error!(Format, "truncated or damaged: its header runs past its end"),
            false => error!(
                Limit,
                "its header has more than {MAX_JSON} bytes, the limit"
            ),
        }
    }

    /// Refuses at once a count of things that have `size` bytes or more, if they cannot all be there.
    #[inline]
    pub fn expect(&self, count: u64, size: usize) -> Result<usize> {
        match count.saturating_mul(size as u64) {
            len if len > self.scanner.rest().len() as u64 => Err(self.too_long(len)),
            _ => Ok(count as usize),
        }
    }

    #[inline]
    fn take(&mut self, len: u64) -> Result<&[u8]> {
        let len = self.expect(len, 1)?;
        self.scanner.take(len)
    }

    /// Gives `read` the bytes that are at hand, and passes as many as it says.
    pub fn pass(&mut self, read: impl FnOnce(&[u8]) -> Result<usize>) -> Result<()> {
        let len = read(self.scanner.peek(0)?)?;
        self.scanner.skip(len);
        Ok(())
    }

    /// A number's bytes, with the lowest first.
    #[inline]
    pub fn number<const N: usize>(&mut self) -> Result<[u8; N]> {
        let mut bytes = [0; N];
        bytes.copy_from_slice(self.take(N as u64)?);
        if self.big_endian {
            bytes.reverse();
        }
        Ok(bytes)
    }

    pub fn u32(&mut self) -> Result<u32> {
        self.number().map(u32::from_le_bytes)
    }

    #[inline]
    pub fn u64(&mut self) -> Result<u64> {
        self.number().map(u64::from_le_bytes)
    }

    #[inline]
    pub fn string(&mut self) -> Result<&[u8]> {
        let len = self.u64()?;
        self.take(len)
    }
}
