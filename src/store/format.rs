//! The layout of a store's file. `docs/store-format.md` describes it, and any change to it, or to
//! the hash or the size classes, needs a new version or feature bit.

use std::{
    cell::UnsafeCell,
    ops::Range,
    sync::atomic::{AtomicU32, AtomicU64, Ordering},
};

use super::{fault, preamble::Preamble, wait::Signal};

/// The longest key, in bytes.
pub const MAX_KEY: usize = 255;
/// Objects start on a multiple of this, and take a multiple of it.
pub(super) const ALIGN: u64 = 64;
/// The index, the records and the data start on a multiple of this, for the sake of huge pages.
pub(super) const SECTION: u64 = 2 << 20;
/// Data is backed in multiples of this. No ordinary page is larger.
pub(super) const GRANULE: u64 = 64 << 10;
pub(super) const CLASSES: usize = 576;
pub(super) const KEY_SIGNALS: usize = 64;
pub(super) const EVENTS: u64 = 4096;
pub(super) const INLINE_RANK: usize = 8;
/// The records that a new store has memory for.
pub(super) const FIRST_SLOTS: u32 = 64;
const CLIENTS_AT: u64 = 4096;

/// The byte that every client locks, shared. Whoever locks it exclusively is alone with the file.
pub(super) const PRESENCE_BYTE: u64 = 0;

/// The byte that the client with this ticket locks for as long as it lives.
pub(super) fn life_byte(ticket: u64) -> u64 {
    ticket << 1
}

/// The byte locked by that client's forked children which got no seat, and so rely on its pins.
pub(super) fn guest_byte(ticket: u64) -> u64 {
    ticket << 1 | 1
}

macro_rules! field {
    ($name:ident, $atomic:ty, $plain:ty) => {
        /// A number that the store's lock guards. It is atomic because other processes map it.
        #[repr(transparent)]
        pub(super) struct $name($atomic);

        impl $name {
            #[inline]
            pub fn get(&self) -> $plain {
                self.0.load(Ordering::Relaxed)
            }

            #[inline]
            pub fn set(&self, value: $plain) {
                fault::point();
                self.0.store(value, Ordering::Relaxed);
            }

            /// Adds, and returns the sum.
            #[inline]
            pub fn add(&self, amount: i32) -> $plain {
                let sum = self.get().wrapping_add_signed(amount.into());
                self.set(sum);
                sum
            }
        }
    };
}
field!(U32, AtomicU32, u32);
field!(U64, AtomicU64, u64);

/// What follows the preamble. Fields of atomic types are used without the lock.
#[repr(C)]
pub(super) struct Header {
    /// 0, or the holder's ticket shifted left by one; the low bit says that someone sleeps on it.
    pub lock: AtomicU64,
    /// Set while what is derived from the records cannot be trusted.
    pub dirty: U32,
    /// Whether `mailbox` has entries, and whether it overflowed.
    pub posted: AtomicU32,
    /// The last sequence number given out.
    pub sequence: U64,
    /// Counts uses of evictable objects.
    pub clock: U64,
    /// The bytes of data that have memory behind them.
    pub backed: U64,
    /// The records that have memory behind them, and those among them that were ever used.
    pub slots_backed: U32,
    pub slots_used: U32,
    pub free_slot: U32,
    pub sealed: U32,
    /// Whether events are written.
    pub subscribed: U32,
    _spare: u32,

    /// The last ticket given out.
    pub tickets: AtomicU64,
    /// Rises after a `fork` has copied pins.
    pub forks: AtomicU64,
    /// The number of events ever written.
    pub events: U64,
    pub evictions: U64,
    pub recoveries: U64,
    /// When dead clients were last looked for.
    pub reaped_ms: U64,
    /// Raised when room may have come free.
    pub room: Signal,
    /// Raised by every seal and removal.
    pub change: Signal,
    _spare_too: u64,

    /// Raised by the seal of a key with such a hash.
    pub keys: [Signal; KEY_SIGNALS],
    /// Slots whose last pin went while the lock was busy.
    pub mailbox: [AtomicU32; 64],
    /// Which size classes have a gap, and the first record with a gap in each.
    pub class_bits: [U64; CLASSES / 64],
    pub class_heads: [U32; CLASSES],
}

/// A client's entry. Its position is that of the client's bit among each record's pins.
#[repr(C)]
pub(super) struct Seat {
    /// 0 if the seat is free. No ticket is used twice.
    pub ticket: AtomicU64,
    pub pid_namespace: AtomicU64,
    pub pid: AtomicU32,
    pub subscriptions: AtomicU32,
    _spare: u64,
}

/// The states of a record. A hidden object, unsealed or removed, lives only while it is pinned.
pub(super) const FREE: u32 = 0;
pub(super) const UNSEALED: u32 = 1;
pub(super) const SEALED: u32 = 2;
pub(super) const REMOVED: u32 = 3;

pub(super) const KIND_TENSOR: u8 = 1;
pub(super) const KIND_BUNDLE: u8 = 2;
pub(super) const EVICTABLE: u8 = 1;
pub(super) const PADDED: u8 = 2;

#[repr(C)]
pub(super) struct Link {
    pub prev: U32,
    pub next: U32,
}

/// One object. Its pins follow it. Record 0 is no object: it heads the chains.
#[repr(C)]
pub(super) struct Record {
    state: AtomicU32,
    pub hash: U32,
    pub sequence: U64,
    /// Its extent: the data, then the metadata, then the directory.
    pub offset: U64,
    pub size: U64,
    pub data_size: U64,
    pub metadata_size: U64,
    pub directory_size: U64,
    /// A tensor's dtype, or a bundle's number of members.
    pub dtype: U32,
    /// A byte each: the kind, the flags, the rank and the length of the key.
    pub traits: U32,

    /// Derived: its neighbours in each `Chain`.
    pub chains: [Link; 3],
    /// Derived: its neighbours in its gap's size class. A free record's `next` is the next free.
    pub class: Link,
    /// Derived: the free bytes after it, unless it is the last.
    pub gap: U64,
    /// The clock at its last use.
    pub used: U64,
    /// The bytes of its tensors.
    pub nbytes: U64,
    _spare: u64,

    pub shape: [U64; INLINE_RANK],
    pub key: Key,
}

impl Record {
    #[inline]
    pub fn state(&self) -> u32 {
        self.state.load(Ordering::SeqCst)
    }

    /// The one write that commits a change. No other write moves across it, in either direction,
    /// so a process that is killed leaves the record whole in one state or the other.
    #[inline]
    pub fn commit(&self, state: u32) {
        fault::point();
        self.state.swap(state, Ordering::SeqCst);
    }

    #[inline]
    pub fn is_hidden(&self) -> bool {
        matches!(self.state(), UNSEALED | REMOVED)
    }

    #[inline]
    fn trait_at(&self, position: usize) -> u8 {
        self.traits.get().to_le_bytes()[position]
    }

    #[inline]
    pub fn kind(&self) -> u8 {
        self.trait_at(0)
    }

    #[inline]
    pub fn has(&self, flag: u8) -> bool {
        self.trait_at(1) & flag != 0
    }

    #[inline]
    pub fn ndim(&self) -> usize {
        self.trait_at(2).into()
    }

    #[inline]
    pub fn key(&self) -> &[u8] {
        self.key.get(self.trait_at(3))
    }

    /// Where its extent ends.
    #[inline]
    pub fn end(&self) -> u64 {
        self.offset.get().saturating_add(self.size.get())
    }
}

/// A key's bytes and a NUL. It is written under the lock while nothing pins it, and read under the
/// lock or a pin.
#[repr(transparent)]
pub(super) struct Key(UnsafeCell<[u8; MAX_KEY + 1]>);

impl Key {
    #[inline]
    pub fn get(&self, len: u8) -> &[u8] {
        // SAFETY: nothing writes it while it may be read.
        let bytes = unsafe { &*self.0.get() };
        &bytes[..len.into()]
    }

    #[inline]
    pub fn set(&self, key: &[u8]) {
        fault::point();
        // SAFETY: nothing else reads or writes it while it may be written.
        let bytes = unsafe { &mut *self.0.get() };
        bytes[..key.len()].copy_from_slice(key);
        bytes[key.len()] = 0;
    }
}

/// An entry in the ring of events.
#[repr(C)]
pub(super) struct Notice {
    pub sequence: U64,
    pub kind: U32,
    pub key_len: U32,
    pub key: Key,
}

const _: () = {
    assert!(size_of::<Header>() == 3016 && size_of::<Seat>() == 32);
    assert!(size_of::<Record>() == 448 && size_of::<Notice>() == 272);
    assert!(Preamble::SIZE + size_of::<Header>() <= CLIENTS_AT as usize);
};

/// Where each section is. It follows from the preamble, and is never read from shared memory.
pub(super) struct Geometry {
    pub seats_at: u64,
    pub events_at: u64,
    pub index_at: u64,
    pub records_at: u64,
    pub data_at: u64,
    pub len: u64,
    pub pin_words: usize,
    pub record_size: u64,
    pub max_slots: u32,
}

/// The buckets in use while this many records are backed. The index is at most half full.
#[inline]
pub(super) fn buckets_for(slots: u32) -> u64 {
    (2 * u64::from(slots)).next_power_of_two()
}

impl Geometry {
    pub fn new(preamble: &Preamble) -> Self {
        let after = |start: u64, len: u64| (start + len).next_multiple_of(SECTION);
        let clients = u64::from(preamble.max_clients);
        let pin_words = clients.div_ceil(64);
        let record_size = size_of::<Record>() as u64 + (8 * pin_words).next_multiple_of(64);
        let max_slots = preamble.max_objects as u32 + 1;
        let events_at = (CLIENTS_AT + clients * size_of::<Seat>() as u64).next_multiple_of(GRANULE);
        let index_at = after(events_at, EVENTS * size_of::<Notice>() as u64);
        let records_at = after(index_at, 8 * buckets_for(max_slots));
        let data_at = after(records_at, record_size * u64::from(max_slots));
        Self {
            seats_at: CLIENTS_AT,
            events_at,
            index_at,
            records_at,
            data_at,
            len: data_at + preamble.capacity.next_multiple_of(GRANULE),
            pin_words: pin_words as usize,
            record_size,
            max_slots,
        }
    }

    /// The ring of events.
    pub fn events_range(&self) -> Range<u64> {
        self.events_at..self.events_at + EVENTS * size_of::<Notice>() as u64
    }

    /// The ranges of the file that must be backed to go from `old` records to `new`.
    pub fn table_ranges(&self, old: u32, new: u32) -> [Range<u64>; 2] {
        let record = |slot: u32| self.records_at + u64::from(slot) * self.record_size;
        let had = if old == 0 { 0 } else { buckets_for(old) };
        [
            self.index_at + 8 * had..self.index_at + 8 * buckets_for(new),
            record(old)..record(new),
        ]
    }
}
