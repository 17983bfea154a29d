//! A store's file, mapped. Every address is made here, from an offset that is checked first.

use std::{fs::File, slice, sync::atomic::AtomicU64};

use super::{
    format::{EVENTS, Geometry, Header, Notice, Record, Seat, U64, buckets_for},
    preamble::Preamble,
};
use crate::{
    error::{Error, Result, bail},
    sys::{
        file,
        map::{Access, Mapping},
    },
};

pub(super) struct Region {
    pub file: File,
    pub identity: (u64, u64),
    pub preamble: Preamble,
    pub geometry: Geometry,
    pub writable: Mapping,
    /// The data again, so that a reader's stray write faults rather than spoils it for others.
    readable: Mapping,
}

impl Region {
    pub fn map(file: File, preamble: Preamble) -> Result<Self> {
        let geometry = Geometry::new(&preamble);
        let Geometry { data_at, len, .. } = geometry;
        let failed = |cause| Error::io(format_args!("cannot map its {len} bytes"), &cause);
        let found = file.metadata().map_err(failed)?;
        if found.len() < len {
            bail!(
                Format,
                "it is truncated: it has {} bytes, and its header describes {len}",
                found.len()
            );
        }
        Ok(Self {
            writable: Mapping::of_shared_memory(&file, 0..len, Access::Shared).map_err(failed)?,
            readable: Mapping::of_shared_memory(&file, data_at..len, Access::Read)
                .map_err(failed)?,
            identity: file::identity(&found),
            file,
            preamble,
            geometry,
        })
    }

    /// # Safety
    /// `count` aligned `T`s fit in the file at `offset`, and `T` is made for shared memory.
    #[inline]
    unsafe fn array<T>(&self, offset: u64, count: usize) -> &[T] {
        // SAFETY: the mapping covers the file, and the caller vouches for the rest.
        unsafe { slice::from_raw_parts(self.writable.start().add(offset as usize).cast(), count) }
    }

    #[inline]
    pub fn header(&self) -> &Header {
        // SAFETY: the header follows the preamble in every store.
        unsafe { &self.array(Preamble::SIZE as u64, 1)[0] }
    }

    #[inline]
    pub fn seats(&self) -> &[Seat] {
        // SAFETY: the geometry has a seat for each client.
        unsafe { self.array(self.geometry.seats_at, self.preamble.max_clients as usize) }
    }

    /// The ring's entry for the event with this number.
    #[inline]
    pub fn notice(&self, number: u64) -> &Notice {
        // SAFETY: the geometry has room for the ring.
        let ring = unsafe { self.array(self.geometry.events_at, EVENTS as usize) };
        &ring[(number % EVENTS) as usize]
    }

    #[inline]
    pub fn slots_backed(&self) -> u32 {
        (self.header().slots_backed.get()).min(self.geometry.max_slots)
    }

    #[inline]
    pub fn slots_used(&self) -> u32 {
        self.header().slots_used.get().min(self.slots_backed())
    }

    /// The bytes of data that can be touched.
    #[inline]
    pub fn backed(&self) -> u64 {
        (self.header().backed.get()).min(self.geometry.len - self.geometry.data_at)
    }

    /// The index. Its length is a power of two.
    #[inline]
    pub fn buckets(&self) -> &[U64] {
        let count = buckets_for(self.slots_backed()) as usize;
        // SAFETY: the geometry has the buckets for `max_slots`, which is no less.
        unsafe { self.array(self.geometry.index_at, count) }
    }

    #[inline]
    fn record_at(&self, slot: u32) -> u64 {
        assert!(slot < self.geometry.max_slots);
        self.geometry.records_at + u64::from(slot) * self.geometry.record_size
    }

    /// A record whose slot was checked when it was read.
    #[inline]
    pub fn record(&self, slot: u32) -> &Record {
        // SAFETY: `record_at` checked the slot.
        unsafe { &self.array(self.record_at(slot), 1)[0] }
    }

    /// A record's pins: a bit for each seat.
    #[inline]
    pub fn pins(&self, slot: u32) -> &[AtomicU64] {
        let at = self.record_at(slot) + size_of::<Record>() as u64;
        // SAFETY: `record_at` checked the slot, and the pins are part of the record's size.
        unsafe { self.array(at, self.geometry.pin_words) }
    }

    /// The address of an offset in the data, for writing.
    #[inline]
    pub fn for_writing(&self, offset: u64) -> *mut u8 {
        (self.writable.start()).wrapping_add((self.geometry.data_at + offset) as usize)
    }

    /// The address of an offset in the data, where it cannot be written.
    #[inline]
    pub fn for_reading(&self, offset: u64) -> *mut u8 {
        self.readable.start().wrapping_add(offset as usize)
    }
}
