//! An object in a reader's or creator's hands: the owner of its tensors' memory.

use std::{any::Any, ffi::c_char, fmt, slice, sync::Arc};

use arrayvec::ArrayVec;

use super::{
    Object,
    client::Pin,
    extent::{self, Extent},
    format::{ALIGN, INLINE_RANK, KIND_BUNDLE, MAX_KEY, PADDED},
    region::Region,
};
use crate::{
    Bundle, DType, Desc, Flags, MemberInfo, Origin, Tensor,
    error::{Error, Result, error},
    sys::map::{Access, Mapping},
    tensor::layout,
};

/// A private get of up to this many bytes is a copy, which is cheaper than a mapping.
const COPY_UP_TO: u64 = 64 << 10;

/// The memory that a get will hand out. Making it is the step that can fail, so a take does that
/// before it removes anything.
pub(super) enum Memory {
    Shared,
    Mapped(Mapping),
    /// Empty, with room for the key and an aligned copy.
    Buffer(Vec<u8>),
}

impl Memory {
    #[inline]
    pub fn new(region: &Region, extent: &Extent, private: bool) -> Result<Self> {
        let len = extent.len();
        if !private {
            Ok(Self::Shared)
        } else if extent.data_size <= COPY_UP_TO && len <= 2 * COPY_UP_TO {
            let mut buffer = Vec::new();
            (buffer.try_reserve_exact((len + ALIGN) as usize + MAX_KEY + 1))
                .map_err(|_| error!(NoMemory, "cannot allocate {len} bytes: out of memory"))?;
            Ok(Self::Buffer(buffer))
        } else {
            let start = region.geometry.data_at + extent.offset;
            Mapping::of_shared_memory(&region.file, start..start + len, Access::Private)
                .map(Self::Mapped)
                .map_err(|cause| Error::io(format_args!("cannot map {len} bytes"), &cause))
        }
    }
}

/// What keeps the memory valid.
pub(super) enum Hold {
    Shared(Pin),
    /// A mapping is no snapshot, so it needs the pin too.
    Mapped {
        _mapping: Mapping,
        pin: Pin,
    },
    /// The key, a NUL, and in the spare capacity the copy.
    Copied {
        buffer: Vec<u8>,
        sequence: u64,
    },
    /// Made by the client that had this ticket, which a forked child does not.
    Created {
        pin: Pin,
        ticket: u64,
        replace: bool,
    },
}

/// The store object behind a tensor: its key, sequence number and metadata.
pub struct Stored {
    start: *mut u8,
    extent: Extent,
    pub(super) hold: Hold,
}

// SAFETY: the pointer is to memory that `hold` keeps, and what is read through it never changes.
unsafe impl Send for Stored {}
// SAFETY: as above.
unsafe impl Sync for Stored {}

impl Stored {
    /// The object that a tensor came from, if it is from a store. Views and a bundle's members
    /// have theirs too.
    pub fn of(tensor: &Tensor) -> Option<&Self> {
        (tensor.owner::<Self>()).or_else(|| tensor.owner::<Arc<Self>>().map(Arc::as_ref))
    }

    fn pin(&self) -> Result<&Pin, (&[u8], u64)> {
        match &self.hold {
            Hold::Shared(pin) | Hold::Mapped { pin, .. } | Hold::Created { pin, .. } => Ok(pin),
            Hold::Copied { buffer, sequence } => Err((&buffer[..buffer.len() - 1], *sequence)),
        }
    }

    /// Its key.
    pub fn key(&self) -> &str {
        let bytes = self
            .pin()
            .map_or_else(|copied| copied.0, |pin| pin.record().key());
        str::from_utf8(bytes).unwrap_or_default()
    }

    /// The key as a C string: a NUL follows it wherever it is kept.
    pub(crate) fn c_key(&self) -> *const c_char {
        match self.key() {
            "" => c"".as_ptr(),
            key => key.as_ptr().cast(),
        }
    }

    /// A number that rises with each seal in its store. It is 0 until the object is sealed.
    pub fn sequence(&self) -> u64 {
        self.pin()
            .map_or_else(|copied| copied.1, |pin| pin.record().sequence.get())
    }

    /// The bytes that were put with it.
    pub fn metadata(&self) -> &[u8] {
        self.bytes(self.extent.data_size, self.extent.metadata_size)
    }

    fn directory(&self) -> &[u8] {
        let extent = &self.extent;
        self.bytes(
            extent.data_size + extent.metadata_size,
            extent.directory_size,
        )
    }

    fn bytes(&self, at: u64, len: u64) -> &[u8] {
        // SAFETY: both parts lie in the checked extent, where no tensor reaches them.
        unsafe { slice::from_raw_parts(self.start.add(at as usize), len as usize) }
    }

    /// A writable tensor over an object that was just allocated.
    pub(super) fn created(
        start: *mut u8,
        extent: Extent,
        hold: Hold,
        dtype: DType,
        shape: &[i64],
    ) -> Result<Tensor> {
        let stored = Self {
            start,
            extent,
            hold,
        };
        stored.whole().tensor(stored, 0, dtype, Flags::NONE, shape)
    }

    /// The tensor or bundle of a pinned, sealed object.
    #[inline]
    pub(super) fn object(pin: Pin, extent: Extent, memory: Memory) -> Result<Object> {
        let record = pin.record();
        let (kind, ndim) = (record.kind(), record.ndim());
        let (dtype, flags) = (
            DType::from_raw(record.dtype.get()),
            extent::flags_of(record.has(PADDED)),
        );
        let shape = record.shape.iter().take(ndim);
        let shape: ArrayVec<i64, INLINE_RANK> =
            shape.map(|extent| extent.get().cast_signed()).collect();

        let shared = pin.client.region.for_reading(extent.offset);
        let (start, hold) = match memory {
            Memory::Shared => (shared, Hold::Shared(pin)),
            Memory::Mapped(_mapping) => (_mapping.start(), Hold::Mapped { _mapping, pin }),
            Memory::Buffer(mut buffer) => {
                buffer.extend_from_slice(record.key());
                buffer.push(0);
                let spare = buffer.as_mut_ptr().wrapping_add(buffer.len());
                let start = spare.map_addr(|address| address.next_multiple_of(ALIGN as usize));
                // SAFETY: the buffer has room for the key, the alignment and the pinned extent.
                unsafe { start.copy_from_nonoverlapping(shared, extent.len() as usize) };
                let sequence = record.sequence.get();
                (start, Hold::Copied { buffer, sequence })
            }
        };
        let stored = Self {
            start,
            extent,
            hold,
        };
        if kind == KIND_BUNDLE {
            return stored.bundle().map(Object::Bundle);
        }
        let whole = stored.whole();
        let tensor = if ndim <= INLINE_RANK {
            whole.tensor(stored, 0, dtype, flags, &shape)
        } else {
            let member = extent::decode(stored.directory())?.pop();
            let member = member.ok_or_else(extent::bad_directory)?;
            whole.tensor(stored, 0, dtype, flags, &member.shape)
        };
        tensor.map(Object::Tensor)
    }

    fn bundle(self) -> Result<Bundle> {
        let (mut places, mut members) = (Vec::new(), Vec::new());
        for member in extent::decode(self.directory())? {
            let extent::Member {
                name, dtype, shape, ..
            } = member;
            let info = layout::count(&shape, dtype.element_bits(false)).map(|_| MemberInfo {
                dtype,
                strides: layout::row_major(&shape).to_vec(),
                shape,
            });
            places.push((member.offset, member.flags));
            members.push((name, info));
        }
        let stored = Arc::new(self);
        let fetch = move |position: usize, info: &MemberInfo| {
            let (offset, flags) = places[position];
            (stored.whole()).tensor(stored.clone(), offset, info.dtype, flags, &info.shape)
        };
        Bundle::new(members, "{}".into(), Box::new(fetch))
    }

    #[inline]
    fn whole(&self) -> Data {
        let (origin, flags) = match self.hold {
            Hold::Shared(_) => (Origin::Store, Flags::READ_ONLY),
            Hold::Mapped { .. } | Hold::Created { .. } => (Origin::Store, Flags::NONE),
            Hold::Copied { .. } => (Origin::Allocated, Flags::NONE),
        };
        Data {
            start: self.start,
            size: self.extent.data_size,
            origin,
            flags,
        }
    }
}

/// The data of an object, as its tensors will see it.
struct Data {
    start: *mut u8,
    size: u64,
    origin: Origin,
    flags: Flags,
}

impl Data {
    /// `owner` must hold the object that this is the data of.
    #[inline]
    fn tensor(
        self,
        owner: impl Any + Send,
        offset: u64,
        dtype: DType,
        flags: Flags,
        shape: &[i64],
    ) -> Result<Tensor> {
        let desc = Desc {
            flags: flags | self.flags,
            ..Desc::new(
                self.start.wrapping_add(offset as usize).cast(),
                dtype,
                shape,
            )
        };
        let nbytes = layout::measure(shape, None, desc.element_bits()).map(|span| span.end as u64);
        match nbytes {
            Ok(nbytes) if offset.saturating_add(nbytes) <= self.size => {
                // SAFETY: the elements lie in the data, which the owner keeps valid.
                unsafe { Tensor::adopt(&desc, Some(nbytes), self.origin, owner) }
            }
            _ => Err(error!(
                Format,
                "the store is damaged: {dtype} of shape {shape:?} does not fit its object"
            )),
        }
    }
}

impl fmt::Debug for Stored {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Stored")
            .field("key", &self.key())
            .field("sequence", &self.sequence())
            .finish_non_exhaustive()
    }
}
