//! How the tiles of a copy cross main memory: what is fetched ahead, and what bypasses the caches.

use crate::copy::{
    cast::Conversion,
    kernels::{Kernels, LINE, write::STRETCH},
    loops::{Axes, tabulate, volume},
    plan::{
        CopyPlan,
        tiling::{ColumnTable, Method, TURN, Tiling},
    },
    settings::Settings,
};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Traffic {
    /// The processor is left to fetch what it needs.
    Plain,
    /// Rows are written by a kernel that fetches ahead.
    Paced,
    /// And they are written past the caches.
    Streamed,
    /// The kernel that finishes a tile writes it past the caches, and nothing is fetched ahead.
    Direct,
}

/// The size of a copy, from which its [`Traffic`] follows.
pub struct Size {
    /// Those that pass through the caches.
    bytes: usize,
    src_reach: usize,
    can_stream: bool,
    /// Whether the copy is one run or repeats a small source. Either is as fast as the last cache
    /// for as long as it fits there, so it streams later.
    is_simple: bool,
}

impl Size {
    pub fn of(
        plan: &CopyPlan,
        bytes: usize,
        cast: Option<Conversion<'_>>,
        kernels: &Kernels,
    ) -> Self {
        let (mut solid, mut src_reach) = (plan.dst_size, 0);
        for axis in &plan.axes {
            if axis.dst == solid as isize {
                solid *= axis.extent;
            }
            src_reach += axis.src_distance() * (axis.extent - 1);
        }
        // Costly arithmetic hides the traffic of one plain pass, but not a second pass to write.
        let is_hidden = plan.single_run().is_some() && cast.is_some_and(Conversion::is_costly);
        let written = volume(&plan.axes) * plan.dst_size;
        let repeats = src_reach < written / 64;
        Self {
            bytes: if repeats { written } else { bytes },
            is_simple: repeats || plan.single_run().is_some(),
            src_reach,
            can_stream: kernels.stream.is_some() && solid >= 8 * LINE && !is_hidden,
        }
    }

    pub fn streams_from(&self, bytes: usize) -> bool {
        self.can_stream && self.bytes >> u32::from(self.is_simple) >= bytes
    }

    pub fn is_sparse(&self, settings: &Settings) -> bool {
        self.src_reach >= settings.stream_from && self.bytes >= settings.prefetch_from
    }

    pub fn traffic(&self, tiling: &Tiling, settings: &Settings) -> Traffic {
        if tiling.is_direct {
            let streams = self.can_stream && self.bytes >= settings.stream_from;
            if streams {
                Traffic::Direct
            } else {
                Traffic::Plain
            }
        } else if self.streams_from(settings.stream_from >> u32::from(tiling.is_scattered())) {
            Traffic::Streamed
        } else if self.is_sparse(settings) && tiling.method != Method::InOrder {
            Traffic::Paced
        } else {
            Traffic::Plain
        }
    }
}

/// A tile's source, as runs of bytes to fetch ahead.
#[derive(Default, Clone, Copy)]
pub struct Ahead<'a> {
    pub start: isize,
    pub runs: &'a [isize],
    pub len: usize,
    /// The stretches to ask for with each one written, and at each stop of a shuffle.
    pub pace: usize,
    pub per_stop: usize,
    /// How many tiles ahead to fetch, so that the data has time to arrive. Zero fetches nothing.
    pub lead: usize,
}

impl<'a> Ahead<'a> {
    pub fn of(tiling: &Tiling, runs: &'a mut ColumnTable) -> Self {
        let (columns, rows, program) = (&tiling.columns, &tiling.rows, tiling.program.as_ref());
        let mut axes: Axes = columns.first_piece().chain(rows.first_piece()).collect();
        let written = volume(&axes) * tiling.dst_cell;
        axes.sort_unstable_by_key(|axis| axis.src_distance());
        let (mut start, mut len) = (0, tiling.src_cell);
        axes.retain(|axis| {
            let is_apart = axis.src_distance() > len + LINE;
            if !is_apart {
                start += axis.src.min(0) * (axis.extent as isize - 1);
                len += axis.src_distance() * (axis.extent - 1);
            }
            is_apart
        });
        let count = volume(&axes);
        if count > runs.capacity() {
            return Self::default();
        }
        tabulate(axes.iter().map(|axis| (axis.extent, axis.src)), count, runs);
        let stretches = count * len.div_ceil(STRETCH);
        Self {
            start,
            runs,
            len,
            pace: stretches.div_ceil(written.div_ceil(STRETCH)),
            per_stop: program.map_or(0, |program| stretches.div_ceil(program.stops())),
            lead: (2 * TURN / (count * len)).max(1),
        }
    }
}
