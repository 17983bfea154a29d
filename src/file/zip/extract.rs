//! Reading one file of an archive from start to end, against its declared size and its checksum.

use std::ops::Range;

use super::method::{Decompressor, Method};
use crate::{
    DType,
    error::{Result, bail},
    file::core::{Block, Decoder, FileTensor, Scanner, Source},
    tensor::Blank,
};

/// The most bytes after a compressed stream: LZMA's end marker, or the checksum that zlib adds.
const MAX_TRAILER: usize = 16;

/// A file in an archive.
#[derive(Clone, Default)]
pub(crate) struct Zipped {
    /// The stored bytes. Unless they are compressed, there are `size` of them.
    pub(super) range: Range<usize>,
    pub(super) method: Option<Method>,
    /// The declared size, once inflated.
    pub size: u64,
    pub(super) crc: Option<u32>,
}

impl Zipped {
    /// The elements that a part of the file holds. A copy of them is checked against the checksum.
    pub fn block(self, source: &Source, part: Range<usize>, dtype: DType) -> Block {
        let (first, len) = (self.range.start + part.start, part.len());
        let range = match len {
            0 => Ok(0..0),
            _ if self.method.is_some() => Err("it is compressed"),
            _ => Ok(first..first + len),
        };
        let is_all = self.method.is_none() && len as u64 == self.size;
        let checksum = self.crc.filter(|_| is_all);
        let mut block = Block::coded(source, range, len, dtype, move |source| {
            let mut extractor = Extractor::new(source);
            extractor.start(&self)?;
            extractor.pass(part.start as u64)?;
            Ok(Box::new(extractor))
        });
        block.checksum = checksum;
        block
    }

    /// The same file, for a writer that puts 0 where it has not worked out a checksum.
    pub fn unchecked_if_zero(self) -> Self {
        let crc = self.crc.filter(|&crc| crc != 0);
        Self { crc, ..self }
    }

    /// Where its bytes are, unless they are compressed.
    pub fn stored(&self) -> Option<Range<usize>> {
        self.method.is_none().then(|| self.range.clone())
    }

    /// A part of the file, as uint8.
    pub fn bytes(self, source: &Source, part: Range<usize>) -> FileTensor {
        let shape = vec![part.len() as i64];
        FileTensor::new(self.block(source, part, DType::UINT8), shape)
    }
}

/// Reads the files of one archive in turn.
pub(crate) struct Extractor {
    scanner: Scanner,
    decompressor: Option<Decompressor>,
    /// Whether the decompressor has nothing more to give.
    ended: bool,
    file: Zipped,
    /// The checksum and the number of the bytes that were read.
    crc: crc32fast::Hasher,
    done: u64,
}

impl Extractor {
    pub fn new(source: &Source) -> Self {
        Self {
            scanner: Scanner::new(source, 0..0),
            decompressor: None,
            ended: false,
            file: Zipped::default(),
            crc: crc32fast::Hasher::new(),
            done: 0,
        }
    }

    /// Goes to the start of a file.
    pub fn start(&mut self, file: &Zipped) -> Result<()> {
        self.scanner.seek(file.range.clone());
        self.crc.reset();
        (self.file, self.done, self.ended) = (file.clone(), 0, false);
        if let Some(method) = file.method {
            let (input, last) = (&mut self.scanner, self.decompressor.take());
            self.decompressor = Some(Decompressor::new(method, file.size, input, last)?);
        }
        Ok(())
    }

    /// Fills `target` unless the file ends first, and says how far it got.
    fn fill(&mut self, target: &mut [u8]) -> Result<usize> {
        let (Some(_), Some(decompressor)) = (self.file.method, &mut self.decompressor) else {
            let len = target.len().min(self.scanner.rest().len());
            return self.scanner.read(&mut target[..len]).map(|()| len);
        };
        let mut filled = 0;
        while filled < target.len() && !self.ended {
            let step = decompressor.step(self.scanner.peek(1)?, &mut target[filled..])?;
            self.scanner.skip(step.taken);
            (filled, self.ended) = (filled + step.given, step.ended);
        }
        Ok(filled)
    }

    /// Reads `len` bytes for the checksum alone.
    fn pass(&mut self, mut len: u64) -> Result<()> {
        let mut buffer = vec![0; len.min(128 << 10) as usize];
        while len > 0 {
            let step = len.min(buffer.len() as u64);
            self.read(&mut buffer[..step as usize])?;
            len -= step;
        }
        Ok(())
    }

    fn count(&mut self, bytes: &[u8]) {
        self.crc.update(bytes);
        self.done += bytes.len() as u64;
    }
}

impl Decoder for Extractor {
    fn read(&mut self, target: &mut [u8]) -> Result<()> {
        if self.fill(target)? < target.len() {
            bail!(Format, "truncated: its data ends before its declared size");
        }
        self.count(target);
        Ok(())
    }

    fn push(&mut self, target: &mut Blank, part: Range<usize>) -> Result<()> {
        if self.file.method.is_some() {
            return self.read(target.window(part));
        }
        self.scanner.push(part.len(), target)?;
        self.count(target.window(part));
        Ok(())
    }

    fn finish(&mut self) -> Result<()> {
        let Zipped { size, crc, .. } = self.file;
        self.pass(size - self.done)?;
        if self.fill(&mut [0])? != 0 {
            bail!(Limit, "it inflates past its declared size of {size} bytes");
        }
        let left = self.scanner.rest().len();
        crc.map_or(Ok(()), |crc| check_crc(self.crc.clone().finalize(), crc))?;
        if left > MAX_TRAILER {
            bail!(Format, "{left} bytes follow its compressed data");
        }
        Ok(())
    }
}

pub(crate) fn check_crc(found: u32, stated: u32) -> Result<()> {
    if found != stated {
        bail!(
            Format,
            "its data is damaged: its CRC-32 checksum is {found:08x}, not {stated:08x}"
        );
    }
    Ok(())
}
