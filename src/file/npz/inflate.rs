//! Reading one zip member from start to end, against its declared size and its checksum.

use std::ops::Range;

use flate2::{Decompress, FlushDecompress, Status};

use crate::{
    error::{Result, bail, error},
    file::{
        block::{Coding, Decoder},
        source::Source,
        trail::Trail,
    },
};

/// The bytes that are checksummed at a time, while they are still in the cache.
const STEP: usize = 128 << 10;

#[derive(Clone)]
pub(super) struct Zipped {
    /// The stored bytes.
    pub range: Range<usize>,
    pub deflated: bool,
    /// The declared size, once inflated.
    pub size: u64,
    pub crc: u32,
    /// The bytes before the first element.
    pub header: usize,
}

/// A position in a member.
pub(super) struct Stream {
    rest: Range<usize>,
    inflater: Option<Decompress>,
}

impl Stream {
    /// Takes the `spare` inflater if it needs one, since making one costs more than a small member.
    pub fn new(zipped: &Zipped, spare: &mut Option<Decompress>) -> Self {
        let inflater = || spare.take().unwrap_or_else(|| Decompress::new(false));
        Self {
            rest: zipped.range.clone(),
            inflater: zipped.deflated.then(inflater),
        }
    }

    pub fn recycle(self, spare: &mut Option<Decompress>) {
        if let Some(mut inflater) = self.inflater {
            inflater.reset(false);
            *spare = Some(inflater);
        }
    }

    /// Fills `target` unless the member ends first, and says how far it got.
    fn fill(&mut self, file: &[u8], target: &mut [u8]) -> Result<usize> {
        let Some(inflater) = &mut self.inflater else {
            let len = target.len().min(self.rest.len());
            target[..len].copy_from_slice(&file[self.rest.clone()][..len]);
            self.rest.start += len;
            return Ok(len);
        };
        let mut filled = 0;
        while filled < target.len() {
            let before = (inflater.total_in(), inflater.total_out());
            let input = &file[self.rest.clone()][..self.rest.len().min(1 << 30)];
            let status = inflater
                .decompress(input, &mut target[filled..], FlushDecompress::None)
                .map_err(|cause| error!(Format, "its compressed data is damaged: {cause}"))?;
            let after = (inflater.total_in(), inflater.total_out());
            self.rest.start += (after.0 - before.0) as usize;
            filled += (after.1 - before.1) as usize;
            if status == Status::StreamEnd || after == before {
                break;
            }
        }
        Ok(filled)
    }

    pub fn read(&mut self, file: &[u8], target: &mut [u8]) -> Result<()> {
        if self.fill(file, target)? < target.len() {
            bail!(Format, "truncated: its data ends before its declared size");
        }
        Ok(())
    }
}

struct Checked {
    zipped: Zipped,
    source: Source,
    trail: Trail,
    stream: Stream,
    crc: crc32fast::Hasher,
    done: u64,
}

impl Coding for Zipped {
    fn obstacle(&self) -> &'static str {
        "it is compressed"
    }

    fn decoder(&self, source: &Source) -> Result<Box<dyn Decoder>> {
        let mut decoder = Checked {
            zipped: self.clone(),
            source: source.clone(),
            trail: Trail::new(source),
            stream: Stream::new(self, &mut None),
            crc: crc32fast::Hasher::new(),
            done: 0,
        };
        decoder.read(&mut vec![0; self.header])?;
        Ok(Box::new(decoder))
    }
}

impl Decoder for Checked {
    fn read(&mut self, target: &mut [u8]) -> Result<()> {
        for part in target.chunks_mut(STEP) {
            self.trail.reach(self.stream.rest.start);
            self.stream.read(self.source.bytes(), part)?;
            self.crc.update(part);
        }
        self.done += target.len() as u64;
        Ok(())
    }

    fn finish(&mut self) -> Result<()> {
        let Zipped { size, crc, .. } = self.zipped;
        self.read(&mut vec![0; (size - self.done) as usize])?;
        if self.stream.fill(self.source.bytes(), &mut [0])? != 0 {
            bail!(Limit, "it inflates past its declared size of {size} bytes");
        }
        self.trail.release();
        match self.crc.clone().finalize() {
            found if found == crc => Ok(()),
            found => bail!(
                Format,
                "its data is damaged: its CRC-32 checksum is {found:08x}, not {crc:08x}"
            ),
        }
    }
}
