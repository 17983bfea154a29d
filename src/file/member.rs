//! A member of any bundle, whose elements are not read yet. One of a file is read from where it lies.

use std::ffi::CStr;

use super::{
    core::Pieces,
    formats::Format,
    places::{Places, Start},
};
use crate::{Bundle, MemberInfo, Result, Tensor, error::error, tensor::layout};

/// Its layout is valid.
#[derive(Clone, Copy)]
pub(crate) struct Member<'a> {
    bundle: &'a Bundle,
    position: usize,
    pub name: &'a str,
    pub info: &'a MemberInfo,
}

impl<'a> Member<'a> {
    pub fn named(bundle: &'a Bundle, name: &'a str) -> Result<Self> {
        let (position, info) = bundle.member(name)?;
        Ok(Self {
            bundle,
            position,
            name,
            info,
        })
    }

    /// The bytes of an entry of [`Bundle::skipped`].
    pub fn skipped(bundle: &'a Bundle, index: usize) -> Result<Self> {
        let (position, info) = bundle.skipped_at(index)?;
        let name = bundle.skipped()[index].name();
        Ok(Self {
            bundle,
            position,
            name,
            info,
        })
    }

    pub(super) fn places(self) -> Option<&'a Places> {
        self.bundle.backing()
    }

    /// Where it lies, if it is in a file.
    pub(super) fn start(self) -> Option<&'a Start> {
        self.places()?.starts[self.position].1.as_ref()
    }

    /// Names it in an error.
    pub fn blame(self, error: crate::Error) -> crate::Error {
        match self.places() {
            Some(places) => places.label.member(self.name, error),
            None => error.context(format_args!("member {:?}", self.name)),
        }
    }

    pub fn get(self) -> Result<Tensor> {
        self.bundle.fetch(self.position, self.info)
    }

    pub fn elements(self) -> u64 {
        self.info.shape.iter().product::<i64>() as u64
    }

    pub fn bytes(self) -> u128 {
        (u128::from(self.elements()) * u128::from(self.info.dtype.element_bits(false))).div_ceil(8)
    }

    /// Whether it is stored in row-major order.
    pub fn in_order(self) -> bool {
        layout::is_contiguous(&self.info.shape, &self.info.strides)
    }

    /// Refuses one whose elements nothing can decode.
    pub fn check_decodable(self) -> Result<()> {
        let quantised = self.start().and_then(|(block, _)| block.quantised.as_ref());
        let decoder = quantised.map(|quantised| quantised.decoder()).transpose();
        decoder.map(drop).map_err(|error| self.blame(error))
    }

    /// How many elements to read at a time. Each piece of a transposed tensor takes a pass over
    /// all of it, so those grow with it, as far as memory allows; others stay within the caches.
    pub fn piece_len(self, in_order: bool) -> usize {
        let wanted = if in_order { 0 } else { self.bytes() / 32 };
        let len = wanted.clamp(1 << 20, 32 << 20) as usize / self.info.dtype.size();
        // Packed elements come in whole bytes, and must keep in step with another tensor's.
        len.next_multiple_of(8)
    }

    pub fn pieces(self, len: usize) -> Result<Pieces> {
        self.pieces_of(self.info, 0, len)
    }

    /// Its elements, in whichever order is the fastest.
    pub fn pieces_as_stored(self, len: usize) -> Result<Pieces> {
        let mut axes: Vec<_> = self.info.shape.iter().zip(&self.info.strides).collect();
        axes.sort_by_key(|(_, stride)| std::cmp::Reverse(stride.unsigned_abs()));
        let mut stored = self.info.clone();
        (stored.shape, stored.strides) = axes.into_iter().unzip();
        self.pieces_of(&stored, 0, len)
    }

    /// The pieces of a view of it, which starts `offset` elements after it.
    pub fn pieces_of(self, view: &MemberInfo, offset: i64, len: usize) -> Result<Pieces> {
        let Some(places) = self.places() else {
            let view = self.get()?.as_strided(&view.shape, &view.strides, offset)?;
            return Pieces::new(&view, len).map_err(|error| self.blame(error));
        };
        let mut pieces = places.with(self.position, |(block, at)| {
            Pieces::of_block(block, at.wrapping_add(offset), view, len, places.options)
        })?;
        pieces.member = Some((places.label.clone(), places.starts[self.position].0.clone()));
        pieces.interrupt.clone_from(&places.interrupt);
        Ok(pieces)
    }

    /// Checks it against its checksum, if it has one, as reading all of its pieces does.
    pub fn verify(self) -> Result<()> {
        match self.places() {
            Some(places) if matches!(places.format, Format::Npz | Format::PyTorch) => {
                (self.pieces_as_stored(self.piece_len(true))?).try_for_each(|piece| piece.map(drop))
            }
            _ => Ok(()),
        }
    }

    /// All of it, checked against its checksum. A copy was checked as it was made.
    #[cfg(feature = "cli")]
    pub fn verified(self) -> Result<Tensor> {
        let tensor = self.get()?;
        if tensor.origin() == crate::Origin::Mapped {
            self.verify()?;
        }
        Ok(tensor)
    }
}

impl Bundle {
    /// The name of a member's quantised type, such as `Q4_K`, if it has one. Such a member is described as
    /// float32, and is decoded each time that it is asked for.
    pub fn encoding(&self, name: &str) -> Result<Option<&str>> {
        Ok(self.c_encoding(name)?.and_then(|name| name.to_str().ok()))
    }

    pub(crate) fn c_encoding(&self, name: &str) -> Result<Option<&CStr>> {
        let (position, _) = self.member(name)?;
        let start = self
            .backing::<Places>()
            .and_then(|places| places.starts[position].1.as_ref());
        Ok(start.and_then(|(block, _)| Some(&*block.quantised.as_ref()?.name)))
    }

    /// A uint8 view of a member's bytes as they are stored. The last axis has the bytes of one row, which
    /// for a quantised member are its blocks. A member that is compressed or not row-major has no such view.
    pub fn raw(&self, name: &str) -> Result<Tensor> {
        let member = Member::named(self, name)?;
        let raw = match member.start() {
            Some((block, offset)) => block.raw(*offset, member.info),
            None => Err(error!(Unsupported, "it is not in a file")),
        };
        raw.map_err(|error| member.blame(error))
    }
}
