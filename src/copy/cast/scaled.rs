//! A cast with a multiply and an add in the middle of it, and [`Conversion`], which is either kind of cast.

use std::mem::MaybeUninit;

use super::{chain::Cast, steps::is_integer, table::Table};
use crate::{
    DType,
    copy::{
        arch::Isa,
        kernels::affine::{Arithmetic, Kernel},
    },
    error::{Result, bail},
};

/// The kernel for a function of the result. The types say what it spares a cast of its own.
macro_rules! arithmetic {
    ($isa:expr, $from:ty, |$x:ident: $work:ty| -> $to:ty $body:block) => {{
        struct This;
        impl Arithmetic for This {
            type From = $from;
            type Work = $work;
            type To = $to;
            #[inline(always)]
            fn widen(number: $from) -> $work {
                number.into()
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
            (DType::FLOAT64, .., false) => {
                (arithmetic!(isa, f64, |x: f64| -> f64 { x }), work, work)
            }
            (DType::FLOAT64, ..) => (
                arithmetic!(isa, f64, |x: f64| -> f64 { x.round_ties_even() }),
                work,
                work,
            ),
            (_, _, DType::UINT8, true) => (
                arithmetic!(isa, f32, |x: f32| -> u8 { nearest_byte(x) }),
                work,
                to,
            ),
            (.., true) => (
                arithmetic!(isa, f32, |x: f32| -> f32 { x.round_ties_even() }),
                work,
                work,
            ),
            (_, DType::UINT8, ..) => (arithmetic!(isa, u8, |x: f32| -> f32 { x }), from, work),
            _ => (arithmetic!(isa, f32, |x: f32| -> f32 { x }), work, work),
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

    /// # Safety
    /// As for [`Conversion::run`].
    #[inline(never)]
    unsafe fn run(
        &self,
        placed: &Placed<'_>,
        mut dst: *mut u8,
        mut src: *const u8,
        mut count: usize,
        place: isize,
    ) {
        const BLOCK: usize = 512;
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
        let is_staged = self.before.is_some() || self.after.is_some() || placed.in_place;
        let mut position = placed.table.position((place - placed.lowest) as usize);
        while count > 0 {
            let (factors, run) = placed.table.factors(position);
            let now = run.min(if is_staged { count.min(BLOCK) } else { count });
            // SAFETY: the caller vouches for the elements, and a block holds this many of any type.
            unsafe {
                let mut from = src;
                if let Some(before) = &self.before {
                    before.run(widened, src, now);
                    from = widened;
                } else if placed.in_place {
                    widened.copy_from_nonoverlapping(src, now * self.src_size);
                    from = widened;
                }
                (self.kernel)(
                    if self.after.is_some() { result } else { dst },
                    from,
                    now,
                    factors,
                );
                self.after
                    .iter()
                    .for_each(|after| after.run(dst, result, now));
                (dst, src) = (dst.add(now * self.dst_size), src.add(now * self.src_size));
            }
            (position, count) = (position + now, count - now);
        }
    }
}

/// Rounds to even and saturates, and gives 0 for NaN.
#[inline(always)]
fn nearest_byte(number: f32) -> u8 {
    let inside = if number > 0.0 { number } else { 0.0 };
    let inside = if inside < 255.0 { inside } else { 255.0 };
    // In a sum with this, the last bit is worth 1.
    let whole = (inside + 8_388_608.0).to_bits() as i32 - 0x4b00_0000;
    // The clamp changes nothing, but lets the compiler narrow with one instruction.
    whole.clamp(0, 255) as u8
}

/// Where the factors of one copy are.
pub struct Placed<'a> {
    pub scaled: &'a Scaled,
    pub table: &'a Table,
    /// The place of the destination's lowest element.
    pub lowest: isize,
    /// Whether each element of the destination is that of the source.
    pub in_place: bool,
}

#[derive(Clone, Copy)]
pub enum Conversion<'a> {
    Cast(&'a Cast),
    Scaled(&'a Placed<'a>),
}

impl Conversion<'_> {
    /// The bytes of an element of the destination, and of the source.
    #[inline]
    pub fn sizes(self) -> (usize, usize) {
        match self {
            Self::Cast(cast) => cast.sizes(),
            Self::Scaled(placed) => (placed.scaled.dst_size, placed.scaled.src_size),
        }
    }

    /// See [`Cast::is_costly`].
    pub fn is_costly(self) -> bool {
        matches!(self, Self::Cast(cast) if cast.is_costly())
    }

    /// Whether one call can take only elements that follow one another in the destination.
    #[inline]
    pub fn needs_order(self) -> bool {
        matches!(self, Self::Scaled(placed) if !placed.table.is_uniform())
    }

    /// Converts adjacent elements. `place` is where the first belongs in the destination, in the units of the
    /// plan and from the tensor's first element.
    ///
    /// # Safety
    /// As for [`Cast::run`], but the two sides may be the same if the copy is in place.
    #[inline]
    pub unsafe fn run(self, dst: *mut u8, src: *const u8, count: usize, place: isize) {
        // SAFETY: the conditions are the caller's.
        unsafe {
            match self {
                Self::Cast(cast) => cast.run(dst, src, count),
                Self::Scaled(placed) => placed.scaled.run(placed, dst, src, count, place),
            }
        }
    }
}
