//! A copy in tiles, as its threads share it.

use super::traffic::{Ahead, Traffic};
use crate::copy::{
    cast::Conversion,
    kernels::{Kernels, spread::Spread},
    loops::{Axis, Offsets},
    plan::tiling::{Method, Tiling},
};

/// Where a tile is put in the destination's order.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Staging {
    /// Nowhere, since the source has it so.
    Source,
    Buffer,
    Destination,
    /// The destination, from a buffer that it has been cast into.
    Narrowed,
}

pub struct TiledCopy<'a> {
    pub dst: *mut u8,
    pub src: *const u8,
    /// The destination's first element, from which a conversion counts.
    pub first: *mut u8,
    pub kernels: &'static Kernels,
    pub cast: Option<Conversion<'a>>,
    pub tiling: &'a Tiling,
    /// The loops over tiles, and which of them count the pieces of the columns and of the rows.
    pub loops: &'a [Axis],
    pub column_loop: usize,
    pub row_loop: usize,
    pub src_columns: Offsets<'a>,
    pub src_rows: Offsets<'a>,
    pub dst_rows: Offsets<'a>,
    /// See [`Tiling::gaps`].
    pub gaps: Option<(isize, usize)>,
    pub spread: Option<Spread>,
    pub traffic: Traffic,
    pub ahead: Ahead<'a>,
    pub staging: Staging,
    /// Whether the source of each column starts at the same place in a line.
    pub in_phase: bool,
}

// SAFETY: threads only read the source, and write different tiles of the destination.
unsafe impl Sync for TiledCopy<'_> {}

impl TiledCopy<'_> {
    /// Whether rows of `len` bytes follow one another in the destination.
    #[inline]
    pub fn is_joined(&self, len: usize) -> bool {
        matches!(self.dst_rows, Offsets::Step(pitch) if pitch == len as isize)
    }

    pub fn shortest_staging(&self) -> Staging {
        let (tiling, method) = (self.tiling, self.tiling.method);
        // A broadcast arranges one tile for many.
        let innermost = self.loops.iter().find(|axis| axis.extent > 1);
        let repeats = innermost.is_some_and(|axis| axis.src == 0);
        let is_direct = match (method, self.gaps) {
            (Method::InOrder, _) => return Staging::Source,
            _ if tiling.narrows_first => return Staging::Narrowed,
            _ if tiling.is_direct => {
                return self.cast.map_or(Staging::Destination, |_| Staging::Buffer);
            }
            _ if self.cast.is_some() || self.spread.is_some() => false,
            (_, Some((_, solid))) => method == Method::Gather && solid == tiling.dst_cell,
            _ if self.traffic != Traffic::Plain => false,
            (Method::Gather, _) => !repeats,
            _ => matches!(self.dst_rows, Offsets::Step(_)),
        };
        match self.src_columns {
            _ if is_direct => Staging::Destination,
            _ if tiling.rows.longest() != 1 => Staging::Buffer,
            Offsets::Step(step) if step == tiling.src_cell as isize => Staging::Source,
            _ => Staging::Buffer,
        }
    }
}
