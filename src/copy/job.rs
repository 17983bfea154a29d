//! Setting up a copy of whole bytes: its tiles, and how they cross main memory.

use super::{
    cast::{Cast, Rounding},
    kernels::{Kernels, LINE, Offsets, cells::Cells, spread::Spread, write::STRETCH},
    plan::{Axes, Axis, Odometer, Plan, volume},
    pool,
    settings::Settings,
    tiling::{self, ColumnTable, Method, RowTable, TURN, Tiling},
};

/// Up to this many cells, plain loops finish before a tiling could be chosen.
const FEW_CELLS: usize = 128;

/// # Safety
/// `plan` is in bytes and is of the tensors whose first elements these are. Its two sides are valid
/// and disjoint, and the destination is writable and does not overlap itself.
#[inline]
pub(super) unsafe fn copy(
    plan: &mut Plan,
    dst: *mut u8,
    src: *const u8,
    cast: Option<&Cast>,
    settings: &Settings,
) {
    let run = plan.run();
    let outer = &plan.axes[usize::from(run > 1)..];
    let cells = volume(outer);
    let bytes = (cells * run).saturating_mul(plan.dst_size + plan.src_size);
    let (to, from) = plan.origins(dst, src);
    let is_small = bytes < settings.prefetch_from.min(settings.thread_share);
    // SAFETY: the conditions are the caller's.
    unsafe {
        match cast {
            None if is_small && cells == 1 => {
                to.copy_from_nonoverlapping(from, run * plan.dst_size)
            }
            Some(cast) if is_small && cells == 1 => {
                let _rounding = Rounding::standard();
                cast.run(to, from, run);
            }
            None if bytes <= 2 * TURN && cells <= FEW_CELLS => {
                in_loops(outer, run * plan.dst_size, to, from, settings)
            }
            _ => in_tiles(plan, dst, src, cast, bytes, settings),
        }
    }
}

/// # Safety
/// From these addresses, `axes` walk cells of `size` bytes that are as [`copy`] asks.
#[inline]
unsafe fn in_loops(axes: &[Axis], size: usize, dst: *mut u8, src: *const u8, settings: &Settings) {
    let [columns, rows] = [0, 1].map(|at| *axes.get(at).unwrap_or(&Axis::ONCE));
    let outer = axes.get(2..).unwrap_or_default();
    let mut position = Odometer::at(outer, 0);
    for _ in 0..volume(outer) {
        let cells = Cells {
            size,
            columns: columns.extent,
            rows: rows.extent,
            dst: dst.wrapping_offset(position.dst),
            dst_step: columns.dst,
            dst_rows: Offsets::Step(rows.dst),
            src: src.wrapping_offset(position.src),
            src_columns: Offsets::Step(columns.src),
            src_rows: Offsets::Step(rows.src),
        };
        // SAFETY: these are cells of the caller's plan.
        unsafe { cells.copy(settings.isa.kernels()) };
        position.advance();
    }
}

/// What the threads of a copy share. See [`worker`](super::worker) for what they do with it.
pub(super) struct Job<'a> {
    pub dst: *mut u8,
    pub src: *const u8,
    pub kernels: &'static Kernels,
    pub cast: Option<&'a Cast>,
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
    pub route: Route,
    /// Whether the source of each column starts at the same place in a line.
    pub in_phase: bool,
}

// SAFETY: threads only read the source, and write different tiles of the destination.
unsafe impl Sync for Job<'_> {}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Traffic {
    /// The processor is left to fetch what it needs.
    Plain,
    /// Rows are written by a kernel that fetches ahead.
    Paced,
    /// And they are written past the caches.
    Streamed,
}

/// Where a tile is put in the destination's order.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Route {
    /// Nowhere, since the source has it so.
    Source,
    Buffer,
    Destination,
}

/// The size of a copy, from which its [`Traffic`] follows.
struct Size {
    /// Those that pass through the caches.
    bytes: usize,
    src_reach: usize,
    can_stream: bool,
    /// Whether the copy is one run or repeats a small source. Either is as fast as the last cache
    /// for as long as it fits there, so it streams later.
    is_simple: bool,
}

impl Size {
    fn of(plan: &Plan, bytes: usize, cast: Option<&Cast>, kernels: &Kernels) -> Self {
        let (mut solid, mut src_reach) = (plan.dst_size, 0);
        for axis in &plan.axes {
            if axis.dst == solid as isize {
                solid *= axis.extent;
            }
            src_reach += axis.src.unsigned_abs() * (axis.extent - 1);
        }
        // Costly arithmetic hides the traffic of one plain pass, but not a second pass to write.
        let is_hidden = plan.single_run().is_some() && cast.is_some_and(Cast::is_costly);
        let written = volume(&plan.axes) * plan.dst_size;
        let repeats = src_reach < written / 64;
        Self {
            bytes: if repeats { written } else { bytes },
            is_simple: repeats || plan.single_run().is_some(),
            src_reach,
            can_stream: kernels.stream.is_some() && solid >= 8 * LINE && !is_hidden,
        }
    }

    fn streams_from(&self, bytes: usize) -> bool {
        self.can_stream && self.bytes >> u32::from(self.is_simple) >= bytes
    }

    fn is_sparse(&self, settings: &Settings) -> bool {
        self.src_reach >= settings.stream_from && self.bytes >= settings.prefetch_from
    }

    fn traffic(&self, tiling: &Tiling, settings: &Settings) -> Traffic {
        if self.streams_from(settings.stream_from >> u32::from(tiling.is_scattered())) {
            Traffic::Streamed
        } else if self.is_sparse(settings) && tiling.method != Method::InOrder {
            Traffic::Paced
        } else {
            Traffic::Plain
        }
    }
}

/// # Safety
/// As for [`copy`].
#[inline(never)]
unsafe fn in_tiles(
    plan: &mut Plan,
    dst: *mut u8,
    src: *const u8,
    cast: Option<&Cast>,
    bytes: usize,
    settings: &Settings,
) {
    let kernels = settings.isa.kernels();
    let size = Size::of(plan, bytes, cast, kernels);
    // A long run that is not streamed is cut only so that threads can share it.
    let run_bytes = if size.streams_from(settings.stream_from) {
        TURN
    } else {
        settings.thread_share / 8
    };
    let mut tiling = Tiling::default();
    let is_plain =
        cast.is_none() && !size.streams_from(settings.stream_from) && !size.is_sparse(settings);
    tiling.fill(plan, kernels, run_bytes, is_plain);
    let Tiling {
        method,
        columns,
        rows,
        ..
    } = &tiling;
    let (traffic, gaps) = (size.traffic(&tiling, settings), tiling.gaps());

    // In the destination's order, so that each tile continues the rows of the one before.
    let mut insert = |axis: Axis| {
        let at = plan
            .axes
            .partition_point(|other| other.dst.unsigned_abs() <= axis.dst.unsigned_abs());
        plan.axes.insert(at, axis);
        at
    };
    let (column_loop, row_loop) = (insert(columns.outer()), insert(rows.outer()));

    let (mut src_columns, mut runs) = (ColumnTable::new(), ColumnTable::new());
    let (mut src_rows, mut dst_rows) = (RowTable::new(), RowTable::new());
    let is_transpose = *method == Method::Transpose;
    let mut job = Job {
        dst: dst.wrapping_offset(plan.dst_start),
        src: src.wrapping_offset(plan.src_start),
        kernels,
        cast,
        tiling: &tiling,
        loops: &plan.axes,
        column_loop: column_loop + usize::from(row_loop <= column_loop),
        row_loop,
        src_columns: match method {
            Method::Transpose => Offsets::Table(columns.table(|axis| axis.src, &mut src_columns)),
            Method::Gather | Method::Row => columns.offsets(|axis| axis.src, &mut src_columns),
            Method::InOrder | Method::Shuffle => Offsets::Step(0),
        },
        src_rows: match is_transpose {
            true => Offsets::Step(tiling.src_cell as isize),
            false => rows.offsets(|axis| axis.src, &mut src_rows),
        },
        dst_rows: rows.offsets(|axis| axis.dst, &mut dst_rows),
        gaps,
        spread: match (kernels.spread, gaps) {
            (Some(kernel), Some((step, size))) if columns.steps(0) >= 16 => {
                Spread::new(kernel, size, step as usize)
            }
            _ => None,
        },
        traffic,
        ahead: match (traffic, gaps) {
            (Traffic::Paced | Traffic::Streamed, None) => Ahead::of(&tiling, &mut runs),
            _ => Ahead::default(),
        },
        route: Route::Buffer,
        in_phase: is_transpose
            && rows.len(0) >= 8 * tiling.batch
            && columns
                .axes
                .iter()
                .all(|axis| axis.src % LINE as isize == 0),
    };
    job.route = job.shortest_route();
    pool::share(volume(job.loops), settings.threads_for(bytes), &|tasks| {
        // SAFETY: the job is the caller's plan, and each tile goes to one thread.
        unsafe { job.work(tasks) }
    });
}

impl Job<'_> {
    fn shortest_route(&self) -> Route {
        let Tiling {
            method,
            dst_cell,
            src_cell,
            ref rows,
            ..
        } = *self.tiling;
        // A broadcast arranges one tile for many.
        let repeats = self
            .loops
            .iter()
            .find(|axis| axis.extent > 1)
            .is_some_and(|axis| axis.src == 0);
        let is_direct = match (method, self.gaps) {
            (Method::InOrder, _) => return Route::Source,
            (Method::Row, _) => return Route::Destination,
            _ if self.cast.is_some() || self.spread.is_some() => false,
            (_, Some((_, solid))) => method == Method::Gather && solid == dst_cell,
            _ if self.traffic != Traffic::Plain => false,
            (Method::Gather, _) => !repeats,
            _ => matches!(self.dst_rows, Offsets::Step(_)),
        };
        match self.src_columns {
            _ if is_direct => Route::Destination,
            Offsets::Step(step) if step == src_cell as isize && rows.longest() == 1 => {
                Route::Source
            }
            _ => Route::Buffer,
        }
    }
}

/// A tile's source, as runs of bytes to fetch ahead.
#[derive(Default, Clone, Copy)]
pub(super) struct Ahead<'a> {
    pub start: isize,
    pub runs: &'a [isize],
    pub len: usize,
    /// The stretches to ask for with each one written, and with each pass of a shuffle.
    pub pace: usize,
    pub per_pass: usize,
    /// How many tiles ahead to fetch, so that the data has time to arrive. Zero fetches nothing.
    pub lead: usize,
}

impl<'a> Ahead<'a> {
    fn of(tiling: &Tiling, runs: &'a mut ColumnTable) -> Self {
        let mut axes: Axes = tiling
            .columns
            .first_piece()
            .chain(tiling.rows.first_piece())
            .collect();
        let written = volume(&axes) * tiling.dst_cell;
        axes.sort_unstable_by_key(|axis| axis.src.unsigned_abs());
        let (mut start, mut len) = (0, tiling.src_cell);
        axes.retain(|axis| {
            let is_apart = axis.src.unsigned_abs() > len + LINE;
            if !is_apart {
                start += axis.src.min(0) * (axis.extent as isize - 1);
                len += axis.src.unsigned_abs() * (axis.extent - 1);
            }
            is_apart
        });
        let count = volume(&axes);
        if count > runs.capacity() {
            return Self::default();
        }
        tiling::tabulate(axes.iter().map(|axis| (axis.extent, axis.src)), count, runs);
        let stretches = count * len.div_ceil(STRETCH);
        Self {
            start,
            runs,
            len,
            pace: stretches.div_ceil(written.div_ceil(STRETCH)),
            per_pass: tiling
                .program
                .as_ref()
                .map_or(0, |program| stretches.div_ceil(program.passes())),
            lead: (2 * TURN / (count * len)).max(1),
        }
    }
}
