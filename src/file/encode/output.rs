//! Where a save's bytes go: a new file, memory or a stream, through one buffer.
//!
//! A failure is kept and not returned, and later writes are dropped. So the zip writer, which
//! finishes its archive when it is dropped and prints any failure of that, never meets one.

use std::{
    io::{self, Seek, SeekFrom, Write},
    path::Path,
};

use crate::{
    DType, Desc, Error, Flags, Origin, Tensor, error::Result, sys::atomic_file::AtomicFile,
    tensor::Blank,
};

const BUFFER: usize = 256 << 10;

pub(crate) enum Sink<'a> {
    /// With the path to name in an error.
    File(&'a AtomicFile, &'a Path),
    /// With the number of bytes that were written. It has room to spare.
    Memory(Blank, usize),
    /// It cannot go back over what it was given.
    Stream(&'a mut dyn Write),
}

pub(crate) struct Output<'a> {
    sink: Sink<'a>,
    /// The bytes from `start` on that the sink has not had yet.
    buffer: Vec<u8>,
    start: u64,
    position: u64,
    len: u64,
    failure: Option<Error>,
}

pub(crate) fn write_failed(path: &Path, cause: &io::Error) -> Error {
    Error::io(format_args!("cannot write {path:?}"), cause)
}

impl Sink<'_> {
    fn reserve(&mut self, len: u64) -> Result<()> {
        match self {
            Self::File(file, path) => file.reserve(len).map_err(|e| write_failed(path, &e)),
            Self::Memory(room, written) if (room.len() as u64) < len => {
                let mut larger = Blank::new(DType::UINT8, &[len as i64], Flags::NONE)?;
                larger.push(room.window(0..*written));
                *room = larger;
                Ok(())
            }
            Self::Memory(..) | Self::Stream(_) => Ok(()),
        }
    }

    fn write_at(&mut self, bytes: &[u8], position: u64) -> Result<()> {
        let end = position + bytes.len() as u64;
        if let Self::Memory(room, _) = self
            && let room = room.len() as u64
            && room < end
        {
            self.reserve(end.max(2 * room))?;
        }
        match self {
            Self::File(file, path) => {
                (file.write_at(bytes, position)).map_err(|cause| write_failed(path, &cause))
            }
            Self::Memory(room, written) => {
                let at = position as usize;
                let (over, after) = bytes.split_at(bytes.len().min(written.saturating_sub(at)));
                room.window(at..at + over.len()).copy_from_slice(over);
                room.push(after);
                *written = (*written).max(end as usize);
                Ok(())
            }
            Self::Stream(stream) => (stream.write_all(bytes))
                .map_err(|cause| Error::io("cannot write to the stream", &cause)),
        }
    }
}

impl<'a> Output<'a> {
    pub fn fill(sink: Sink<'a>, fill: impl FnOnce(&mut Output) -> Result<()>) -> Result<Sink<'a>> {
        let mut output = Self {
            sink,
            buffer: Vec::new(),
            start: 0,
            position: 0,
            len: 0,
            failure: None,
        };
        fill(&mut output)?;
        output.drain();
        output.check().map(|()| output.sink)
    }

    pub fn to_bytes(fill: impl FnOnce(&mut Output) -> Result<()>) -> Result<Tensor> {
        let room = Blank::new(DType::UINT8, &[0], Flags::NONE)?;
        let Sink::Memory(mut room, len) = Self::fill(Sink::Memory(room, 0), fill)? else {
            unreachable!("the sink was made just above")
        };
        let (first, shape) = (room.window(0..len).as_mut_ptr(), [len as i64]);
        let desc = Desc::new(first.cast(), DType::UINT8, &shape);
        // SAFETY: the room holds these bytes. No view can reach the rest, which was never written.
        unsafe { Tensor::adopt(&desc, None, Origin::Allocated, room) }
    }

    /// Takes room for a file of `len` bytes. On a disk, all of it should then be used.
    pub fn reserve(&mut self, len: u64) -> Result<()> {
        self.sink.reserve(len)
    }

    /// Whether a format may go back over what it wrote.
    pub fn can_seek(&self) -> bool {
        !matches!(self.sink, Sink::Stream(_))
    }

    /// The first failure so far.
    pub fn check(&self) -> Result<()> {
        self.failure.clone().map_or(Ok(()), Err)
    }

    pub fn put(&mut self, bytes: &[u8]) -> Result<()> {
        self.add(bytes);
        self.check()
    }

    fn drain(&mut self) {
        if self.failure.is_none() && !self.buffer.is_empty() {
            self.failure = self.sink.write_at(&self.buffer, self.start).err();
        }
        self.buffer.clear();
    }

    fn add(&mut self, bytes: &[u8]) {
        let buffered = self.start..=self.start + self.buffer.len() as u64;
        let end = self.position + bytes.len() as u64;
        if !buffered.contains(&self.position) || end - self.start > BUFFER as u64 {
            self.drain();
            self.start = self.position;
        }
        if bytes.len() <= BUFFER {
            let at = (self.position - self.start) as usize;
            let (over, after) = bytes.split_at(bytes.len().min(self.buffer.len() - at));
            self.buffer[at..at + over.len()].copy_from_slice(over);
            self.buffer.extend_from_slice(after);
        } else if self.failure.is_none() {
            self.failure = self.sink.write_at(bytes, self.position).err();
        }
        (self.position, self.len) = (end, self.len.max(end));
    }
}

impl Write for Output<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.add(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Seek for Output<'_> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.position = match to {
            SeekFrom::Start(position) => position,
            SeekFrom::End(offset) => self.len.saturating_add_signed(offset),
            SeekFrom::Current(offset) => self.position.saturating_add_signed(offset),
        };
        Ok(self.position)
    }
}
