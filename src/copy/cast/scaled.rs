//! A cast with a multiply and an add in the middle of it.

use std::mem::MaybeUninit;

use super::{
    chain::Cast,
    steps::is_integer,
    table::{Table, Varying},
};
use crate::{
    DType,
    copy::{
        arch::Isa,
        kernels::{
            affine::{Arithmetic, FromBytes, Kernel},
            vector::nearest_byte,
        },
    },
    error::{Result, bail},
};

/// The kernel for a function of the result. The types say what it spares a cast of its own.
macro_rules! arithmetic {
    ($isa:expr, |$x:ident: $work:ty| -> $to:ty $body:block) => {{
        struct This;
        impl Arithmetic for This {
            type From = $work;
            type Work = $work;
            type To = $to;
            #[inline(always)]
            fn widen(number: $work) -> $work {
                number
            }
            #[inline(always)]
            fn finish($x: $work) -> $to $body
        }
        $isa.affine::<This>()
    }};
}

pub struct Scaled {
    before: Option<Cast>,
    kernel: Kernel,
    after: Option<Cast>,
    pub work: DType,
    dst_size: usize,
    src_size: usize,
}

/// The type that the arithmetic is done in: float32, unless that cannot hold every value of both sides.
pub fn working_type(to: DType, from: DType) -> DType {
    let is_wide = |dtype: DType| dtype == DType::FLOAT64 || is_integer(dtype) && dtype.bits() > 16;
    if is_wide(to) || is_wide(from) {
        DType::FLOAT64
    } else {
        DType::FLOAT32
    }
}

impl Scaled {
    /// `round` is to the nearest integer, ties to even, if that is what `to` holds.
    pub fn new(to: DType, from: DType, round: bool, isa: Isa) -> Result<Self> {
        let is_real = |dtype: &DType| {
            dtype.name().is_some() && dtype.lanes() == 1 && dtype.code() != DType::CODE_COMPLEX
        };
        if let Some(other) = [from, to].iter().find(|dtype| !is_real(dtype)) {
            bail!(
                Unsupported,
                "cannot scale {from} to {to}: an element of {other} is not one real number"
            );
        }
        let (work, round) = (working_type(to, from), round && is_integer(to));
        let (kernel, reads, writes) = match (work, from, to, round) {
            (DType::FLOAT64, .., false) => (arithmetic!(isa, |x: f64| -> f64 { x }), work, work),
            (DType::FLOAT64, ..) => (
                arithmetic!(isa, |x: f64| -> f64 { x.round_ties_even() }),
                work,
                work,
            ),
            (_, _, DType::UINT8, true) => (
                arithmetic!(isa, |x: f32| -> u8 { nearest_byte(x) }),
                work,
                to,
            ),
            (.., true) => (
                arithmetic!(isa, |x: f32| -> f32 { x.round_ties_even() }),
                work,
                work,
            ),
            (_, DType::UINT8, ..) => (isa.affine::<FromBytes>(), from, work),
            _ => (arithmetic!(isa, |x: f32| -> f32 { x }), work, work),
        };
        Ok(Self {
            before: Cast::between(reads, from, isa)?,
            kernel,
            after: Cast::between(to, writes, isa)?,
            work,
            dst_size: to.size(),
            src_size: from.size(),
        })
    }
}

/// Where the factors of one copy are.
pub struct Placed<'a> {
    pub scaled: &'a Scaled,
    pub table: &'a Table<'a>,
    /// The axes of the destination.
    pub axes: &'a [Varying],
    /// The offset of its lowest element.
    pub lowest: isize,
    /// Whether each element of the destination is that of the source.
    pub in_place: bool,
}

/// Where adjacent elements belong in the destination.
#[derive(Clone, Copy)]
pub struct Place {
    /// That of the first, in the units of the plan and from the tensor's first element.
    pub offset: isize,
    pub run: Run,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Run {
    /// They follow one another there.
    InOrder,
    /// The same, and they are written there now, past the caches. The source is fetched
    /// ahead, this many bytes from where it is read.
    Streamed(isize),
    /// They lie along an axis on which the factors are constant.
    Across,
}

impl Place {
    pub fn in_order(offset: isize) -> Self {
        Self {
            offset,
            run: Run::InOrder,
        }
    }
}

impl Placed<'_> {
    pub(super) fn sizes(&self) -> (usize, usize) {
        (self.scaled.dst_size, self.scaled.src_size)
    }

    pub(super) fn can_stream(&self) -> bool {
        self.scaled.after.is_none() && !self.in_place
    }

    /// # Safety
    /// As for [`Conversion::run`](super::Conversion::run).
    #[inline(never)]
    pub(super) unsafe fn run(
        &self,
        mut dst: *mut u8,
        mut src: *const u8,
        mut count: usize,
        at: Place,
    ) {
        const BLOCK: usize = 512;
        let scaled = self.scaled;
        #[repr(align(64))]
        struct Scratch(MaybeUninit<[[u64; BLOCK]; 2]>);
        let mut blocks = Scratch(MaybeUninit::uninit());
        let [widened, result] = [0, 1].map(|at| {
            blocks
                .0
                .as_mut_ptr()
                .cast::<[u64; BLOCK]>()
                .wrapping_add(at)
                .cast::<u8>()
        });
        let is_staged = scaled.before.is_some() || scaled.after.is_some() || self.in_place;
        let mut position = self.table.position((at.offset - self.lowest) as usize);
        while count > 0 {
            let (mut factors, mut run) = self.table.factors(position);
            if at.run == Run::Across {
                (factors.is_constant, run) = (true, count);
            }
            let now = run.min(if is_staged { count.min(BLOCK) } else { count });
            let streams = match at.run {
                Run::Streamed(ahead) => Some(src.wrapping_offset(ahead)),
                _ => None,
            };
            // SAFETY: the caller vouches for the elements, and a block holds this many of any type.
            unsafe {
                let mut from = src;
                if let Some(before) = &scaled.before {
                    before.run(widened, src, now);
                    from = widened;
                } else if self.in_place {
                    widened.copy_from_nonoverlapping(src, now * scaled.src_size);
                    from = widened;
                }
                match &scaled.after {
                    None => (scaled.kernel)(dst, from, now, factors, streams),
                    Some(after) => {
                        (scaled.kernel)(result, from, now, factors, None);
                        after.run(dst, result, now);
                    }
                }
                (dst, src) = (
                    dst.add(now * scaled.dst_size),
                    src.add(now * scaled.src_size),
                );
            }
            position += if at.run == Run::Across { 0 } else { now };
            count -= now;
        }
    }
}
