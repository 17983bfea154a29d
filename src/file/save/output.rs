//! Where a save's bytes go: a draft file or memory, through one buffer.
//!
//! A failure is kept and not returned, and later writes are dropped. So the zip writer, which
//! finishes its archive when it is dropped and prints any failure of that, never meets one.

use std::{
    cell::RefCell,
    io::{self, Seek, SeekFrom, Write},
    path::Path,
};

use crate::{
    DType, Error, Tensor, error::Result, file::block::bytes_mut, sys::atomic_file::AtomicFile,
};

const BUFFER: usize = 256 << 10;

enum Sink<'a> {
    /// With the path to name in an error.
    File(&'a AtomicFile, &'a Path),
    /// It has room to spare, and is shared with nobody.
    Memory(Tensor),
}

pub(in crate::file) struct Output<'a>(RefCell<State<'a>>);

struct State<'a> {
    sink: Sink<'a>,
    /// The bytes from `start` on that the sink has not had yet.
    buffer: Vec<u8>,
    start: u64,
    position: u64,
    len: u64,
    failure: Option<Error>,
}

pub(super) fn write_failed(path: &Path, cause: &io::Error) -> Error {
    Error::io(format_args!("cannot write {path:?}"), cause)
}

impl Sink<'_> {
    fn reserve(&mut self, len: u64) -> Result<()> {
        match self {
            Self::File(draft, path) => draft.reserve(len).map_err(|e| write_failed(path, &e)),
            Self::Memory(old) if old.nbytes() < len => {
                let mut new = Tensor::empty(DType::UINT8, &[len as i64])?;
                // SAFETY: neither has been shared since it was allocated.
                unsafe {
                    bytes_mut(&mut new)[..old.nbytes() as usize].copy_from_slice(bytes_mut(old))
                };
                *old = new;
                Ok(())
            }
            Self::Memory(_) => Ok(()),
        }
    }

    fn write_at(&mut self, bytes: &[u8], position: u64) -> Result<()> {
        let end = position + bytes.len() as u64;
        if let Self::Memory(room) = self
            && let room = room.nbytes()
            && room < end
        {
            self.reserve(end.max(2 * room))?;
        }
        match self {
            Self::File(draft, path) => {
                (draft.write_at(bytes, position)).map_err(|cause| write_failed(path, &cause))
            }
            Self::Memory(room) => {
                // SAFETY: it has not been shared since it was allocated.
                let room = unsafe { bytes_mut(room) };
                room[position as usize..end as usize].copy_from_slice(bytes);
                Ok(())
            }
        }
    }
}

impl State<'_> {
    fn drain(&mut self) {
        if self.failure.is_none() && !self.buffer.is_empty() {
            self.failure = self.sink.write_at(&self.buffer, self.start).err();
        }
        self.buffer.clear();
    }

    fn write(&mut self, bytes: &[u8]) {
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

impl<'a> Output<'a> {
    fn fill(sink: Sink<'a>, fill: impl FnOnce(&Output) -> Result<()>) -> Result<State<'a>> {
        let output = Self(RefCell::new(State {
            sink,
            buffer: Vec::new(),
            start: 0,
            position: 0,
            len: 0,
            failure: None,
        }));
        fill(&output)?;
        output.0.borrow_mut().drain();
        output.check()?;
        Ok(output.0.into_inner())
    }

    pub(super) fn to_file(
        draft: &'a AtomicFile,
        path: &'a Path,
        fill: impl FnOnce(&Output) -> Result<()>,
    ) -> Result<()> {
        Self::fill(Sink::File(draft, path), fill).map(drop)
    }

    pub fn to_bytes(fill: impl FnOnce(&Output) -> Result<()>) -> Result<Tensor> {
        let state = Self::fill(Sink::Memory(Tensor::empty(DType::UINT8, &[0])?), fill)?;
        match state.sink {
            Sink::Memory(room) => room.slice(0, 0, state.len as i64, 1),
            Sink::File(..) => unreachable!("the sink was made just above"),
        }
    }

    /// Takes room for a file of `len` bytes. On a disk, all of it should then be used.
    pub fn reserve(&self, len: u64) -> Result<()> {
        self.0.borrow_mut().sink.reserve(len)
    }

    /// The first failure so far.
    pub fn check(&self) -> Result<()> {
        self.0.borrow().failure.clone().map_or(Ok(()), Err)
    }

    pub fn put(&self, bytes: &[u8]) -> Result<()> {
        self.0.borrow_mut().write(bytes);
        self.check()
    }
}

impl Write for &Output<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.borrow_mut().write(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Seek for &Output<'_> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let mut state = self.0.borrow_mut();
        state.position = match to {
            SeekFrom::Start(position) => position,
            SeekFrom::End(offset) => state.len.saturating_add_signed(offset),
            SeekFrom::Current(offset) => state.position.saturating_add_signed(offset),
        };
        Ok(state.position)
    }
}
