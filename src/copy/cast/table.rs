//! The scale and the shift of each element of a destination, found by where that element lies.
//!
//! So the planner needs to know nothing of them. The factors are tabled in the destination's order, along
//! only the axes where they vary. A short pattern, such as that of three channels, is tabled many times over,
//! so that one call of a kernel covers a long run.

use std::mem::MaybeUninit;

use arrayvec::ArrayVec;

use crate::{MAX_RANK, copy::kernels::affine::Factors};

/// The bytes of each of the two tables.
const ROOM: usize = 8 << 10;
/// A shorter run with one factor does not repay a call.
const SHORTEST_RUN: usize = 32;
/// The entries to aim for where a pattern repeats.
const REPEATED: usize = 384;

/// An axis of the destination, innermost first, and its stride in each factor.
#[derive(Clone, Copy)]
pub struct Varying {
    pub extent: usize,
    /// In the units of its plan. It is negative where the axis runs backwards.
    pub dst: isize,
    pub factors: [i64; 2],
}

impl Varying {
    pub fn varies(&self) -> bool {
        self.factors != [0, 0]
    }
}

/// An extent and a stride, in loops of which the first is the innermost.
type Loops = ArrayVec<(usize, usize), MAX_RANK>;

fn add_loop(loops: &mut Loops, extent: usize, stride: usize) {
    match loops.last_mut() {
        Some((inner, step)) if *inner * *step == stride => *inner *= extent,
        _ => loops.push((extent, stride)),
    }
}

/// What a table borrows, since it is too large to move cheaply.
#[repr(C, align(64))]
pub struct Room {
    entries: MaybeUninit<[[u8; ROOM]; 2]>,
    dst: Loops,
    outer: Loops,
}

impl Room {
    #[inline]
    pub fn new() -> Self {
        Self {
            entries: MaybeUninit::uninit(),
            dst: Loops::new(),
            outer: Loops::new(),
        }
    }
}

pub struct Table<'a> {
    entries: [*mut u8; 2],
    /// The bytes of an entry.
    size: usize,
    /// The destination's loops, from its lowest element.
    dst: &'a Loops,
    /// The elements of the innermost run, the length of their pattern, and how many entries that is tabled as.
    run: usize,
    period: usize,
    len: usize,
    /// The loops outside that run, with their strides in entries.
    outer: &'a Loops,
}

// SAFETY: once the entries are filled, threads only read them.
unsafe impl Sync for Table<'_> {}

impl<'a> Table<'a> {
    /// Lays out a table in `room`, unless it would not fit. `tabled` gets the axes that its entries are to be
    /// filled along, row-major and innermost first. The axes of the destination must not interleave.
    pub fn new(
        axes: &[Varying],
        size: usize,
        room: &'a mut Room,
        tabled: &mut ArrayVec<Varying, MAX_RANK>,
    ) -> Option<Self> {
        let Room {
            entries,
            dst,
            outer,
        } = room;
        let entries = [0, ROOM].map(|at| entries.as_mut_ptr().cast::<u8>().wrapping_add(at));
        axes.iter()
            .for_each(|axis| add_loop(dst, axis.extent, axis.dst.unsigned_abs()));
        let constant_from = |at: usize| {
            let constant = axes[at..].iter().take_while(|axis| !axis.varies());
            constant.fold((at, 1), |(end, run), axis| (end + 1, run * axis.extent))
        };
        // The pattern takes in each short constant run that has a varying axis outside it.
        let (mut inner, mut period) = (0, 1);
        let (end, repeats) = loop {
            let (end, repeats) = constant_from(inner);
            if end == axes.len() || repeats > 1 && period * repeats >= SHORTEST_RUN {
                break (end, repeats);
            }
            tabled.extend(axes[inner..=end].iter().copied());
            (inner, period) = (end + 1, period * repeats * axes[end].extent);
        };
        let copies = if period == 1 {
            1
        } else {
            repeats.min(REPEATED.div_ceil(period))
        };
        tabled.extend((copies > 1).then_some(Varying {
            extent: copies,
            dst: 0,
            factors: [0, 0],
        }));
        let (len, mut count) = (period * copies, period * copies);
        for axis in &axes[end..] {
            add_loop(outer, axis.extent, if axis.varies() { count } else { 0 });
            if axis.varies() {
                tabled.push(*axis);
                count *= axis.extent;
            }
        }
        (count <= ROOM / size).then_some(Self {
            entries,
            size,
            dst,
            run: period * repeats,
            period,
            len,
            outer,
        })
    }

    /// Where the entries of the scale and of the shift go.
    pub fn entries(&self) -> [*mut u8; 2] {
        self.entries
    }

    pub fn is_uniform(&self) -> bool {
        self.len == 1 && self.outer.is_empty()
    }

    /// The position, in the destination's order, of the element at `place` from its lowest.
    #[inline]
    pub fn position(&self, mut place: usize) -> usize {
        let mut position = 0;
        for &(extent, stride) in self.dst.iter().rev().filter(|_| !self.is_uniform()) {
            (position, place) = (position * extent + place / stride, place % stride);
        }
        position
    }

    /// The factors from a position on, and how many elements they are good for.
    #[inline]
    pub fn factors(&self, position: usize) -> (Factors, usize) {
        let (mut rest, inside, mut entry) = (position / self.run, position % self.run, 0);
        for (at, &(extent, stride)) in self.outer.iter().enumerate() {
            let index;
            (rest, index) = if at + 1 == self.outer.len() {
                (0, rest)
            } else {
                (rest / extent, rest % extent)
            };
            entry += index * stride;
        }
        let (is_constant, mut count) = (self.period == 1, self.run - inside);
        if !is_constant {
            let phase = inside % self.period;
            (entry, count) = (entry + phase, count.min(self.len - phase));
        }
        let [scale, shift] = self
            .entries
            .map(|entries| entries.wrapping_add(entry * self.size).cast_const());
        (
            Factors {
                scale,
                shift,
                is_constant,
            },
            count,
        )
    }
}
