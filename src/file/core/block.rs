//! A run of elements in a file, as it is stored, and turning it into a tensor's storage.

use std::{
    mem::MaybeUninit,
    ops::Range,
    ptr, slice,
    sync::{Arc, Mutex, OnceLock},
};

use super::{mode::OpenOptions, quantised::Quantised, source::Source};
use crate::{
    DType, Error, Flags, MemberInfo, Tensor,
    copy::fill_in_parts,
    error::{Result, bail},
    sync::lock,
    sys::map::Access,
    tensor::{Blank, layout},
};

/// The most bytes that a decoder is asked for at a time. They stay in the cache for a checksum.
const STEP: usize = 128 << 10;

/// Starts to decode elements that take more than reading them: they are converted, or checked.
type Coding = dyn Fn(&Source) -> Result<Box<dyn Decoder>> + Send + Sync;

/// Gives a block's elements in order.
pub(crate) trait Decoder: Send {
    /// Fills `target` with the next elements.
    fn read(&mut self, target: &mut [u8]) -> Result<()>;

    /// As [`Self::read`], into the next part of a new tensor, which a decoder may spare the zeroing.
    fn push(&mut self, target: &mut Blank, part: Range<usize>) -> Result<()> {
        self.read(target.window(part))
    }

    /// Checks whatever can be checked only after the last element.
    fn finish(&mut self) -> Result<()>;
}

/// A decoder's next `count` elements, as a new tensor.
pub(crate) fn decode(decoder: &mut dyn Decoder, dtype: DType, count: i64) -> Result<Tensor> {
    let mut blank = Blank::new(dtype, &[count], Flags::NONE)?;
    let len = blank.len();
    for at in (0..len).step_by(STEP) {
        decoder.push(&mut blank, at..len.min(at + STEP))?;
    }
    Ok(blank.finish())
}

/// Changes the byte order of a contiguous tensor's elements.
///
/// # Safety
/// The caller has allocated and filled it, and holds its only handle.
pub(crate) unsafe fn swap(tensor: &mut Tensor) {
    // SAFETY: it is writable, and has this many initialised bytes, which nothing else can reach.
    let bytes = unsafe { slice::from_raw_parts_mut(tensor.data(), tensor.nbytes() as usize) };
    macro_rules! each {
        ($int:ty) => {
            for number in bytes.as_chunks_mut().0 {
                *number = <$int>::from_be_bytes(*number).to_le_bytes();
            }
        };
    }
    match tensor.dtype().component().size() {
        2 => each!(u16),
        4 => each!(u32),
        8 => each!(u64),
        _ => {}
    }
}

/// A tensor that is made once, when it is first needed.
#[derive(Default)]
pub(super) struct Kept(pub Mutex<Option<Tensor>>);

impl Kept {
    pub fn get_or(&self, make: impl FnOnce() -> Result<Tensor>) -> Result<Tensor> {
        let mut kept = lock(&self.0);
        match &*kept {
            Some(tensor) => tensor.share(),
            None => kept.insert(make()?).share(),
        }
    }
}

/// The elements of one member, or of all that share a storage. It has a `range`, a `coding` or both,
/// or else it is `quantised`.
pub(crate) struct Block {
    pub(super) source: Source,
    pub dtype: DType,
    /// The bytes of the elements, once they are decoded.
    pub len: usize,
    /// Where the elements lie, or why they are not in the source as they are: "it is compressed".
    pub(super) range: Result<Range<usize>, &'static str>,
    /// What a copy is read through.
    pub(super) coding: Option<Box<Coding>>,
    /// Set once the `coding` has found nothing wrong with all of it.
    pub(super) checked: OnceLock<()>,
    /// The CRC-32 of its `range`, if that is all that the `coding` checks.
    pub checksum: Option<u32>,
    pub quantised: Option<Box<Quantised>>,
    /// Whether the decoded elements are.
    pub big_endian: bool,
    /// Why it is no tensor, if the file gives only the size of its elements, which `dtype` has.
    pub untyped: Option<Error>,
    /// The storage, so that members which share it in the file also share it as copies.
    loaded: Kept,
    /// The copy that takes the writes of the private mode, if the elements cannot be viewed.
    pub(super) private: Kept,
    /// The block in a temporary file, once a small part of it has been read in pieces.
    pub(super) spilled: Kept,
}

impl Block {
    /// Elements that lie in `range` as they are.
    pub fn plain(source: &Source, range: Range<usize>, dtype: DType) -> Self {
        Self {
            source: source.parsed(),
            dtype,
            len: range.len(),
            range: Ok(range),
            coding: None,
            checked: OnceLock::new(),
            checksum: None,
            quantised: None,
            big_endian: false,
            untyped: None,
            loaded: Kept::default(),
            private: Kept::default(),
            spilled: Kept::default(),
        }
    }

    /// Elements that take `len` bytes once they are decoded.
    pub fn coded(
        source: &Source,
        range: Result<Range<usize>, &'static str>,
        len: usize,
        dtype: DType,
        coding: impl Fn(&Source) -> Result<Box<dyn Decoder>> + Send + Sync + 'static,
    ) -> Self {
        Self {
            range,
            coding: Some(Box::new(coding)),
            ..Self::plain(source, 0..len, dtype)
        }
    }

    /// Values that take `len` bytes once they are decoded to float32.
    pub fn quantised(source: &Source, quantised: Quantised, len: usize) -> Self {
        Self {
            range: Err("it is quantised"),
            quantised: Some(quantised.into()),
            ..Self::plain(source, 0..len, DType::FLOAT32)
        }
    }

    /// Another that [reads](Self::read) the same. A further reference to this one would count as
    /// that of a member which shares it.
    pub(super) fn unshared(&self) -> Self {
        Self {
            range: self.range.clone(),
            quantised: self.quantised.clone(),
            ..Self::plain(&self.source, 0..self.len, self.dtype)
        }
    }

    /// The number of elements.
    pub fn count(&self) -> i64 {
        (self.len as u128 * 8 / u128::from(self.dtype.element_bits(false))) as i64
    }

    /// Whether the elements can be viewed, or why they cannot.
    pub(super) fn viewable(&self, unaligned: bool) -> Result<(), &'static str> {
        let range = self.range.clone()?;
        match self.dtype.component().size() {
            _ if range.is_empty() => Ok(()),
            2.. if self.big_endian => Err("it is big-endian"),
            _ if unaligned || self.source.is_aligned(range.start, self.dtype) => Ok(()),
            _ => Err("it is not aligned to its element"),
        }
    }

    /// Where its `range` starts.
    pub(super) fn start(&self) -> usize {
        self.range.as_ref().map_or(0, |range| range.start)
    }

    /// The elements in their `range`, as a tensor of one axis.
    pub(super) fn view(&self) -> Result<Tensor> {
        let range = self.range.clone().unwrap_or_default();
        self.source.view(range, self.dtype, &[self.count()])
    }

    /// The tensor that `info` describes from element `offset` on: a view if possible and wanted.
    pub fn tensor(
        self: &Arc<Self>,
        offset: i64,
        info: &MemberInfo,
        options: OpenOptions,
    ) -> Result<Tensor> {
        let load = || match self.viewable(options.unaligned) {
            _ if options.copy => self.copied(),
            Ok(()) => self.view(),
            Err(obstacle) if options.no_copy => bail!(NeedsCopy, "a copy is needed: {obstacle}"),
            Err(_) if self.source.access() == Access::Read => self.copied()?.read_only(),
            Err(_) => self.copied(),
        };
        // Keeping a copy that no other member uses would only hold memory.
        let elements = match Arc::strong_count(self) {
            1 => load(),
            _ => self.loaded.get_or(load),
        };
        elements?.as_strided(&info.shape, &info.strides, offset)
    }

    /// Whether its parts can be [read](Self::read) in any order, with at most its `checksum` left to check.
    pub fn is_read_in_parts(&self) -> bool {
        self.coding.is_none() || self.checksum.is_some()
    }

    /// Starts to read it from the front, if that takes more than [`Self::read`] does.
    pub fn decoder(&self) -> Result<Option<Box<dyn Decoder>>> {
        let coding = self.coding.as_ref();
        coding.map(|coding| coding(&self.source)).transpose()
    }

    /// Writes all of `target` with the elements' bytes from `position` on, in the byte order that they
    /// are stored in. It must be quantised or have a `range`. No checksum is checked.
    pub fn read(&self, position: usize, target: &mut [MaybeUninit<u8>]) -> Result<()> {
        match &self.quantised {
            Some(quantised) => quantised.read(&self.source, position, target),
            None => self.source.read(self.start() + position, target),
        }
    }

    /// As [`Self::read`], into a new tensor of `count` elements.
    pub fn part(&self, position: usize, count: i64) -> Result<Tensor> {
        let Some(quantised) = &self.quantised else {
            return (self.source).copy(self.start() + position, self.dtype, count);
        };
        // Nothing bounds the shape of an unknown type.
        quantised.decoder()?;
        let mut blank = Blank::new(self.dtype, &[count], Flags::NONE)?;
        let read = |at, part: &mut _| self.read(position + at, part);
        // SAFETY: the parts make up the room, and `read` writes every byte of each.
        unsafe { blank.push_with(blank.len(), |room| fill_in_parts(room, read)) }?;
        Ok(blank.finish())
    }

    /// A uint8 view of the stored bytes of the tensor that `info` describes from element `offset` on.
    pub fn raw(&self, offset: i64, info: &MemberInfo) -> Result<Tensor> {
        if let Some(quantised) = &self.quantised {
            return (self.source).view(quantised.range.clone(), DType::UINT8, &quantised.shape);
        }
        let (bits, mut shape) = (self.dtype.element_bits(false), info.shape.clone());
        let row = i128::from(shape.pop().unwrap_or(1)) * i128::from(bits);
        let obstacle = match &self.range {
            Err(obstacle) => obstacle,
            _ if !layout::is_contiguous(&info.shape, &info.strides) => "it is not row-major",
            _ if row % 8 != 0 || offset % 8 * i64::from(bits) % 8 != 0 => {
                "its rows start inside bytes"
            }
            Ok(range) => {
                shape.push((row / 8) as i64);
                let bytes = self
                    .source
                    .view(range.clone(), DType::UINT8, &[range.len() as i64])?;
                let start = (i128::from(offset) * i128::from(bits) / 8) as i64;
                return bytes.as_strided(&shape, &layout::row_major(&shape), start);
            }
        };
        bail!(NeedsCopy, "its bytes cannot be viewed: {obstacle}")
    }

    /// Reads all of it for what its `coding` checks, unless that has been done.
    pub fn check(&self) -> Result<()> {
        if self.coding.is_some() && self.checked.get().is_none() {
            self.drain(|_| Ok(()))?;
            _ = self.checked.set(());
        }
        Ok(())
    }

    pub fn copied(&self) -> Result<Tensor> {
        let mut copy = match self.decoder()? {
            Some(mut decoder) => {
                let copy = decode(&mut *decoder, self.dtype, self.count())?;
                decoder.finish().map(|()| copy)?
            }
            None => self.part(0, self.count())?,
        };
        if self.big_endian {
            // SAFETY: it was allocated and filled above, and has not been shared.
            unsafe { swap(&mut copy) };
        }
        Ok(copy)
    }

    /// Decodes all the elements and gives them to `sink`, a few at a time.
    pub fn drain(&self, mut sink: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
        let mut decoder = self.decoder()?;
        let mut buffer = vec![0; STEP.min(self.len)];
        for at in (0..self.len).step_by(STEP) {
            let part = &mut buffer[..STEP.min(self.len - at)];
            match &mut decoder {
                Some(decoder) => decoder.read(part)?,
                // SAFETY: `read` writes only initialised bytes.
                None => self.read(at, unsafe { &mut *(ptr::from_mut(part) as *mut _) })?,
            }
            sink(part)?;
        }
        decoder.map_or(Ok(()), |mut decoder| decoder.finish())
    }
}
