//! Copies in which a side is packed, so that its elements are not whole bytes.
//!
//! A piece of a row is spread to one byte for each element, cast, and gathered again. Packed
//! elements fill each byte from its lowest bit.

use std::mem::MaybeUninit;

use super::pool;
use crate::{
    DType,
    copy::{
        cast::{Conversion, Place, Rounding, steps},
        kernels::{Kernels, cells::Cells, lanewise::Step},
        loops::{Axis, Odometer, volume},
        plan::CopyPlan,
        settings::Settings,
    },
    tensor::Strided,
};

/// The elements in a piece. It is a multiple of 8, so that pieces of a compact row share no byte.
const PIECE: usize = 1024;

#[repr(align(64))]
struct Buffer(MaybeUninit<[u128; PIECE]>);

/// The elements of one side along the inner axis. Sizes and offsets count bits.
struct BitRow {
    first: *mut u8,
    size: usize,
    step: isize,
    steps: Option<(Step, Step)>,
    kernels: &'static Kernels,
}

// SAFETY: threads only read the source, and write different bytes of the destination.
unsafe impl Sync for BitRow {}

impl BitRow {
    fn is_packed(&self) -> bool {
        self.size < 8
    }

    fn is_compact(&self) -> bool {
        self.step == self.size as isize
    }

    fn byte(&self, bit: isize) -> *mut u8 {
        self.first.wrapping_offset(bit >> 3)
    }

    /// The leading elements of a row that a vector step can do, and their bytes.
    fn bulk(&self, start: isize, count: usize) -> (usize, usize) {
        let usable = self.steps.is_some() && self.is_compact() && start % 8 == 0;
        let bytes = if usable { count * self.size / 8 } else { 0 };
        (bytes * 8 / self.size, bytes)
    }

    /// Puts `count` elements in `buffer`, each in whole bytes.
    unsafe fn read(&self, buffer: *mut u8, start: isize, count: usize) {
        // SAFETY: only bytes that hold the caller's elements are read, and `buffer` has room for
        // `count` of them.
        unsafe {
            if !self.is_packed() {
                let size = self.size / 8;
                let row = Axis::new(count, size as isize, self.step / 8);
                let cells = Cells::new(size, buffer, self.byte(start), row, Axis::ONCE);
                return cells.copy(&self.kernels.cells);
            }
            let (done, bytes) = self.bulk(start, count);
            if let Some((unpack, _)) = self.steps {
                unpack(buffer, self.byte(start), bytes, DType::UINT8);
            }
            for at in done..count {
                let bit = start + at as isize * self.step;
                let (low, high) = (self.byte(bit), self.byte(bit + self.size as isize - 1));
                let both = u16::from_le_bytes([*low, *high]);
                *buffer.add(at) = (both >> (bit & 7)) as u8 & ((1 << self.size) - 1);
            }
        }
    }

    unsafe fn write(&self, buffer: *const u8, start: isize, count: usize) {
        // SAFETY: only bytes that hold the caller's elements are written, and their other bits stay.
        unsafe {
            if !self.is_packed() {
                let size = self.size / 8;
                let row = Axis::new(count, self.step / 8, size as isize);
                let cells = Cells::new(size, self.byte(start), buffer, row, Axis::ONCE);
                return cells.copy(&self.kernels.cells);
            }
            let (done, bytes) = self.bulk(start, count);
            if let Some((_, pack)) = self.steps {
                pack(self.byte(start), buffer, bytes, DType::UINT8);
            }
            for at in done..count {
                let bit = start + at as isize * self.step;
                let mask = ((1u16 << self.size) - 1) << (bit & 7);
                let value = (u16::from(*buffer.add(at)) << (bit & 7)) & mask;
                let byte = self.byte(bit);
                *byte = *byte & !mask as u8 | value as u8;
                if mask > 0xff {
                    *byte.add(1) = *byte.add(1) & !(mask >> 8) as u8 | (value >> 8) as u8;
                }
            }
        }
    }
}

/// # Safety
/// `plan` is of these two, which are disjoint, and `dst` is writable and does not overlap itself.
#[inline(never)]
pub unsafe fn copy(
    plan: &mut CopyPlan,
    dst: &Strided<'_>,
    src: &Strided<'_>,
    cast: Option<Conversion<'_>>,
    settings: &Settings,
) {
    let bits = dst.dtype.element_bits(false) as usize;
    let unconverted = cast.is_none() && plan.dst_size == plan.src_size;
    let on_bytes = (plan.dst_start | plan.src_start) % 8 == 0;
    // The whole bytes of a compact tensor need no unpacking.
    let whole = plan.run() & !7;
    if unconverted && on_bytes && plan.axes.len() == 1 && whole != 0 {
        let to = dst.first.wrapping_offset(plan.dst_start / 8);
        let from = src.first.wrapping_offset(plan.src_start / 8);
        // SAFETY: these bytes hold elements alone.
        unsafe { to.copy_from_nonoverlapping(from, whole / 8 * bits) };
        plan.dst_start += (whole * bits) as isize;
        plan.src_start += (whole * bits) as isize;
        plan.axes[0].extent -= whole;
    }
    if cast.is_none() && bits > 8 {
        // A wide element with no name is a row of bits.
        plan.axes.insert(0, Axis::new(bits, 1, 1));
        (plan.dst_size, plan.src_size) = (1, 1);
    }
    if plan.axes.is_empty() {
        plan.axes.push(Axis::ONCE);
    }
    let bytes = volume(&plan.axes) * (plan.dst_size + plan.src_size) / 8;
    let row = plan.axes[0];
    plan.axes[0] = row.in_pieces(PIECE, row.extent.div_ceil(PIECE));
    let side = |first, size, step| BitRow {
        first,
        size,
        step,
        steps: steps::unpack_and_pack(settings.isa, size),
        kernels: settings.isa.kernels(),
    };
    let to = side(dst.first, plan.dst_size, row.dst);
    let from = side(src.first, plan.src_size, row.src);

    let shares_bytes = plan.dst_start % 8 != 0 || plan.axes.iter().any(|axis| axis.dst % 8 != 0);
    let threads = match to.is_packed() && (shares_bytes || !to.is_compact()) {
        true => 1,
        false => pool::threads_for(bytes, settings),
    };
    // A cast works on a side of adjacent whole bytes where it is.
    let is_buffered = |side: &BitRow| cast.is_none() || side.is_packed() || !side.is_compact();
    let (plan, reads, writes) = (&*plan, is_buffered(&from), is_buffered(&to));
    pool::share(volume(&plan.axes), threads, &|tasks| {
        let _rounding = Rounding::standard();
        let mut buffers = [Buffer(MaybeUninit::uninit()), Buffer(MaybeUninit::uninit())];
        let [read, converted] = buffers.each_mut().map(|b| b.0.as_mut_ptr().cast::<u8>());
        while let Some(pieces) = tasks.take() {
            let mut position = Odometer::at(&plan.axes, pieces.start);
            for _ in pieces {
                let count = PIECE.min(row.extent - position.index[0] * PIECE);
                let (dst_bit, src_bit) =
                    (plan.dst_start + position.dst, plan.src_start + position.src);
                let input = if reads { read } else { from.byte(src_bit) };
                let output = if writes { converted } else { to.byte(dst_bit) };
                // SAFETY: the piece is inside both tensors, and a buffer holds one of any dtype.
                unsafe {
                    if reads {
                        from.read(read, src_bit, count);
                    }
                    if let Some(cast) = cast {
                        cast.run(output, input, count, Place::in_order(dst_bit));
                    }
                    if writes {
                        to.write(if cast.is_some() { output } else { input }, dst_bit, count);
                    }
                }
                position.advance();
            }
        }
    });
}
