//! Cutting a copy into tiles, and choosing the kernel that arranges them.
//!
//! A *cell* is a run of elements that are adjacent on both sides. A tile is a grid of cells. Its
//! *columns* follow the destination's innermost axes, so that each row is written in one piece, and
//! its *rows* follow the source's, so that what is read of a cache line is used. Either may span
//! several short axes, which is why reversing six axes is no harder than transposing two.

use arrayvec::ArrayVec;

use super::{edge::Edge, reduce::CopyPlan};
use crate::copy::{
    cast::Conversion,
    kernels::{
        Kernels, LINE,
        shuffle::{self, Program},
        spread,
    },
    loops::{Axes, Axis, tabulate, volume},
};

/// The most bytes that are arranged, or cast, at once.
pub const BUFFER: usize = (COLUMNS + LINE) * LINE;
/// The bytes to aim for instead. Longer turns leave memory idle in one direction or the other.
pub const TURN: usize = 4 << 10;
/// Cells from this size are long enough to be read in any order.
const LONG_CELL: usize = 2048;
/// The columns and rows to aim for at most, where they need a table of offsets.
const COLUMNS: usize = 256;
const ROWS: usize = 512;
/// The most bytes of a transposed tile, so that it and the next one stay in the second cache.
const TILE: usize = 128 << 10;

/// The last tile may be a little longer than the rest.
pub type ColumnTable = ArrayVec<isize, { COLUMNS + LINE }>;
pub type RowTable = ArrayVec<isize, { ROWS + LINE }>;

/// What puts a tile in the destination's order.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub enum Method {
    /// Nothing: the tile is one row, adjacent in the source.
    #[default]
    InOrder,
    Shuffle,
    Transpose,
    Gather,
}

/// What a copy allows its tiles.
#[derive(Clone, Copy)]
pub struct Freedom<'a> {
    pub cast: Option<Conversion<'a>>,
    /// Whether it has no cast and no pacing, and so may need no buffer.
    pub is_plain: bool,
    /// How much of a long run makes a tile, and how large a tile is that needs no buffer.
    pub run_bytes: usize,
    pub direct_bytes: usize,
}

#[derive(Default)]
pub struct Tiling {
    pub method: Method,
    pub program: Option<Program>,
    /// The elements in a cell, and its bytes on each side.
    pub cell: usize,
    pub dst_cell: usize,
    pub src_cell: usize,
    pub columns: Edge,
    pub rows: Edge,
    /// The rows to arrange at a time.
    pub batch: usize,
    /// Whether the kernel that finishes a tile writes the destination itself, past the caches or not. The tile
    /// may then be too large for a buffer.
    pub is_direct: bool,
    /// Whether a shuffle joins planes that are first cast, since that makes them smaller. It reads them
    /// [`Tiling::NARROWED`] bytes apart.
    pub narrows_first: bool,
    /// Whether the last of the columns' axes counts short lines, each of which a shuffle splits into planes.
    pub stacks_lines: bool,
}

impl Tiling {
    /// The last piece of a plane may be longer by less than a group.
    pub const NARROWED: usize = TURN / 4 + 2 * LINE;

    /// Moves the tile's axes out of `plan`.
    pub fn fill(&mut self, plan: &mut CopyPlan, kernels: &Kernels, freedom: Freedom<'_>) {
        let Freedom {
            is_plain,
            mut run_bytes,
            ..
        } = freedom;
        let (run, widest) = (plan.run(), plan.dst_size.max(plan.src_size));
        let long = if is_plain { BUFFER } else { LONG_CELL };
        let in_order = run * widest >= long || plan.single_run().is_some();
        self.cell = if in_order { 1 } else { run };
        (self.dst_cell, self.src_cell) = (self.cell * plan.dst_size, self.cell * plan.src_size);
        if run > 1 {
            let axis = plan.axes.remove(0);
            self.columns.axes.extend(in_order.then_some(axis));
        }
        if in_order {
            if freedom.cast.is_some_and(Conversion::can_stream) {
                (self.is_direct, run_bytes) = (true, freedom.direct_bytes);
            }
            let cells = (run_bytes / widest).max(1);
            self.columns.cut(cells, (cells / 4).max(1));
            self.rows.cut(1, 1);
            self.batch = 1;
        } else if !(self.try_shuffle(plan, kernels, freedom)
            || self.try_transpose(plan, kernels)
            || is_plain && self.try_row(&mut plan.axes, kernels, run_bytes))
        {
            self.gather(&mut plan.axes);
        }
    }

    /// Whether a tile writes to more places at once than the processor follows by itself.
    pub fn is_scattered(&self) -> bool {
        self.rows.longest() > 16
    }

    fn widest_cell(&self) -> usize {
        self.dst_cell.max(self.src_cell)
    }

    /// The destination's stride along the columns, if it leaves gaps, and the bytes between them.
    pub fn gaps(&self) -> Option<(isize, usize)> {
        let last = self.columns.axes.last()?;
        let solid = self.columns.inner * self.dst_cell;
        (last.dst != solid as isize).then_some((last.dst, solid))
    }

    /// Adds the destination's next axes to the columns until there are `cells`, or `stop` is next.
    /// Only the last may leave gaps, and only if the row would otherwise be very short.
    fn grow_columns(&mut self, axes: &mut Axes, cells: usize, stop: impl Fn(&Axis) -> bool) {
        while let Some(&next) = axes.first() {
            let solid = self.columns.cells() * self.dst_cell;
            let leaves_gaps = next.dst != solid as isize;
            if self.columns.cells() >= cells || stop(&next) || (leaves_gaps && solid >= 2 * LINE) {
                break;
            }
            self.columns.axes.push(axes.remove(0));
            if leaves_gaps {
                break;
            }
        }
    }

    /// Looks for a long axis with a short step in the source, and only a few bytes inside it.
    fn try_shuffle(
        &mut self,
        plan: &mut CopyPlan,
        kernels: &Kernels,
        freedom: Freedom<'_>,
    ) -> bool {
        /// Smaller tiles do not repay the calls for each, nor smaller copies the program.
        const SMALLEST_TILE: usize = 256;
        const SMALLEST_COPY: usize = 2048;
        let axes = &mut plan.axes;
        let Some(shuffler) = kernels.shuffle.filter(|_| volume(axes) >= SMALLEST_COPY) else {
            return false;
        };
        let mut cells = 1;
        for at in 0..axes.len() {
            let along = axes[at];
            let step = along.src_distance();
            let within = (at + 1..axes.len()).find(|&other| is_finer(&axes[other], step));
            let planes = within.map_or(Axis::ONCE, |within| axes[within]);
            let repeat = cells * planes.extent * self.widest_cell();
            let is_solid = along.dst == (cells * self.dst_cell) as isize;
            let already_adjacent = at == 0 && step == self.src_cell && along.src > 0;
            // With one plane, the destination's next axis gives the rows.
            let next = axes.get(at + 1).filter(|_| within.is_none() && is_solid);
            if repeat <= shuffle::MOST_BYTES
                && (1..=LINE).contains(&step)
                && along.extent * repeat * next.map_or(1, |next| next.extent) >= SMALLEST_TILE
                && !already_adjacent
            {
                let joins_planes =
                    at == 1 && cells <= 4 && self.cell == 1 && along.src == self.src_cell as isize;
                self.narrows_first = joins_planes
                    && within.is_none()
                    && is_solid
                    && self.dst_cell < self.src_cell
                    && freedom
                        .cast
                        .is_some_and(|cast| cast.is_constant_along(&along));
                let (size, mut shuffled) = (
                    if self.narrows_first {
                        self.dst_cell
                    } else {
                        self.src_cell
                    },
                    along,
                );
                let source_of = |axis: &Axis| {
                    (
                        axis.extent,
                        if self.narrows_first {
                            Self::NARROWED as isize
                        } else {
                            axis.src
                        },
                    )
                };
                let mut pattern = ArrayVec::<isize, { shuffle::MOST_BYTES }>::new();
                tabulate(
                    [(size, 1)]
                        .into_iter()
                        .chain(axes[..at].iter().map(source_of)),
                    cells * size,
                    &mut pattern,
                );
                if self.narrows_first {
                    shuffled.src = size as isize;
                }
                // A transpose beats more than four windows for each line, and single cells beat
                // more than two windows for each cell.
                let channels = cells.max(planes.extent);
                let can_transpose = channels > 1 && channels * size >= 16 && size.is_power_of_two();
                let limit = if can_transpose {
                    4
                } else {
                    2 * LINE / size.next_power_of_two()
                };
                let program =
                    Program::make(&mut self.program, shuffler, &pattern, planes, shuffled);
                if let Some(program) = program.filter(|program| program.cost() <= limit) {
                    let (group, is_free) = (program.group, is_solid && program.has_one_pass());
                    let (is_direct, repeats) = match freedom.cast {
                        _ if self.narrows_first => (true, TURN / 4 / size),
                        None if is_free => (true, freedom.direct_bytes / repeat.max(step)),
                        Some(cast) if is_free && cast.can_stream() => {
                            (true, 2 * TURN / (cells * planes.extent * size).max(step))
                        }
                        _ => (false, TURN / repeat.max(step)),
                    };
                    let repeats = repeats.max(1).next_multiple_of(2 * group);
                    let lines = if self.narrows_first {
                        1
                    } else {
                        (repeats / along.extent).min(ROWS)
                    };
                    let follows =
                        |next: &Axis| is_solid && next.dst == along.dst * along.extent as isize;
                    self.stacks_lines = lines > 1
                        && within.is_some_and(|within| within > at + 1 && follows(&axes[at + 1]));
                    let rows = within.or(next.filter(|_| lines > 1).map(|_| at + 1));
                    self.rows.axes.extend(rows.map(|at| axes.remove(at)));
                    self.columns
                        .axes
                        .extend(axes.drain(..=at + usize::from(self.stacks_lines)));
                    self.columns.cut(repeats * cells, group * cells);
                    self.rows.cut(within.map_or(lines, |_| planes.extent), 1);
                    (self.method, self.batch, self.is_direct) =
                        (Method::Shuffle, self.rows.longest(), is_direct);
                    return true;
                }
                (self.program, self.narrows_first) = (None, false);
            }
            cells *= along.extent;
            if !is_solid || cells * self.widest_cell() > shuffle::MOST_BYTES {
                break;
            }
        }
        false
    }

    /// Looks for cells that are adjacent in the source along another axis than in the destination.
    fn try_transpose(&mut self, plan: &mut CopyPlan, kernels: &Kernels) -> bool {
        // A cell of any other size takes the room of the next power of two in a vector.
        let (size, padded) = (self.src_cell, self.src_cell.next_power_of_two());
        let with_step =
            |axes: &Axes, step: usize| axes.iter().position(|axis| axis.src_distance() == step);
        let first_row = with_step(&plan.axes, size).filter(|&at| {
            at != 0 && size <= 16 && (size == padded || kernels.odd_transpose.is_some())
        });
        let Some(first_row) = first_row.map(|at| plan.axes[at]) else {
            return false;
        };
        let before = (plan.axes.clone(), plan.dst_start, plan.src_start);
        let (side, band) = (kernels.transposes[0].0 / padded, LINE / padded);

        // A few lines of each row in the destination; fewer if the source's would all compete for
        // one set of the second cache.
        let competes = plan.axes[0].src % (64 << 10) == 0;
        let lines = if competes { 2 } else { 4 };
        let mut columns = (lines * LINE / self.dst_cell).clamp(band, COLUMNS / 2);
        self.grow_columns(&mut plan.axes, 2 * columns, |axis| *axis == first_row);
        let is_joined = first_row.dst == (self.columns.cells() * self.dst_cell) as isize;
        // Whole rows are better than pieces of them.
        if self.columns.cells() <= (4 * columns).min(COLUMNS) {
            columns = self.columns.cells();
        }
        let rows = (TILE / (columns * size)).clamp(2 * band, ROWS);
        while let Some(at) = with_step(&plan.axes, self.rows.cells() * size) {
            let mut axis = plan.axes.remove(at);
            if axis.src < 0 {
                plan.flip(&mut axis);
            }
            self.rows.axes.push(axis);
            // Rows that are adjacent in the destination are best left so, to be written as one.
            let as_one = is_joined && columns == self.columns.cells();
            let enough = if as_one { 4 * band } else { rows };
            if self.rows.cells() >= enough {
                break;
            }
        }
        let (height, width) = (self.rows.cells(), self.columns.cells());
        let shorter = height.min(width);
        // Too narrow for a vector, or too small to repay the calls.
        if shorter * size < 16 || shorter == 1 || height * width * size < 512 {
            (plan.axes, plan.dst_start, plan.src_start) = before;
            (self.columns, self.rows) = Default::default();
            return false;
        }
        // Few rows leave room for longer ones.
        if height <= 4 * band {
            let room = TURN / (height.min(band) * self.widest_cell());
            columns = columns.max(room.min(COLUMNS) / side * side);
        }
        self.columns.cut(columns, side);
        self.rows.cut(rows / band * band, side);
        let fit = (TURN / (self.columns.longest() * LINE)).max(1);
        (self.method, self.batch) = (Method::Transpose, fit * band);
        true
    }

    /// Looks for one axis that is best taken in one go. Each tile has a cost that shows in a copy
    /// within the caches.
    fn try_row(&mut self, axes: &mut Axes, kernels: &Kernels, run_bytes: usize) -> bool {
        let (along, size) = (axes[0], self.src_cell);
        let crosses = axes.iter().any(|axis| is_finer(axis, along.src_distance()));
        let spreads = kernels.spread.is_some()
            && (size + 1..=spread::LONGEST_STEP).contains(&(along.dst as usize));
        if size < LONG_CELL && (along.extent * size < TURN || along.src == 0 || crosses || spreads)
        {
            return false;
        }
        self.columns.axes.push(axes.remove(0));
        self.columns.cut(run_bytes / size, 1);
        self.rows.cut(1, 1);
        (self.method, self.batch, self.is_direct) = (Method::Gather, 1, true);
        true
    }

    /// Takes any layout.
    fn gather(&mut self, axes: &mut Axes) {
        let finest =
            |axes: &Axes| (0..axes.len()).min_by_key(|&at| axes[at].src_distance().wrapping_sub(1));
        let turn = TURN / self.widest_cell();
        self.grow_columns(axes, turn.min(COLUMNS), |_| false);
        let distances = self.columns.axes.iter().map(Axis::src_distance);
        let coarsest = distances.max().unwrap_or(0);
        let finer = |axes: &Axes| finest(axes).filter(|&at| is_finer(&axes[at], coarsest));
        let crosses = finer(axes).is_some();
        let columns = match self.columns.axes.len() {
            _ if crosses => {
                let (enough, most) = ((4 * LINE / self.dst_cell).max(8), turn.min(COLUMNS / 2));
                // Whole axes are better, since their rows may join up in the destination.
                let mut wholes =
                    (1..=self.columns.axes.len()).map(|count| volume(&self.columns.axes[..count]));
                wholes
                    .find(|&cells| cells >= enough)
                    .filter(|&cells| cells <= most)
                    .unwrap_or(enough.min(most))
            }
            0 | 1 => turn,
            _ => turn.min(COLUMNS),
        };
        // Axes that the columns turn out not to need go back, and may serve as rows.
        while self.columns.cells() / self.columns.last().extent >= columns {
            axes.insert(0, self.columns.axes.pop().unwrap_or(Axis::ONCE));
        }
        self.columns.cut(columns, 1);

        let row_bytes = self.columns.longest() * self.widest_cell();
        self.batch = (TURN / row_bytes).max(1);
        let across = TILE / 4 / row_bytes;
        let rows = ROWS.min(if crosses { across } else { self.batch });
        while self.rows.cells() < rows {
            // A tile that is still small takes whatever comes next.
            let filler =
                || (!axes.is_empty() && self.rows.cells() * row_bytes < TURN / 8).then_some(0);
            let Some(at) = finer(axes).or_else(filler) else {
                break;
            };
            self.rows.axes.push(axes.remove(at));
        }
        self.rows.cut(rows, 1);
        self.method = Method::Gather;
    }
}

/// Whether an axis moves the source, and by less than `distance`.
fn is_finer(axis: &Axis, distance: usize) -> bool {
    (1..distance).contains(&axis.src_distance())
}
