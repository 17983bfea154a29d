//! A copy of whole bytes: in one go or plain loops if it is small, and otherwise in tiles.

use super::{
    pipeline, pool,
    tiled::{Staging, TiledCopy},
    traffic::{Ahead, Size, Traffic},
};
use crate::copy::{
    cast::{Conversion, Place, Rounding},
    kernels::{LINE, cells::Cells, spread::Spread},
    loops::{Axis, Odometer, Offsets, volume},
    plan::{
        CopyPlan,
        tiling::{ColumnTable, Freedom, Method, RowTable, TURN, Tiling},
    },
    settings::Settings,
};

/// Up to this many cells, plain loops finish before a tiling could be chosen.
const FEW_CELLS: usize = 128;

/// # Safety
/// `plan` is in bytes and is of the tensors whose first elements these are. Its two sides are valid
/// and disjoint, and the destination is writable and does not overlap itself.
#[inline]
pub unsafe fn copy(
    plan: &mut CopyPlan,
    dst: *mut u8,
    src: *const u8,
    cast: Option<Conversion<'_>>,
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
                cast.run(to, from, run, Place::in_order(plan.dst_start));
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
        let to = dst.wrapping_offset(position.dst);
        let cells = Cells::new(size, to, src.wrapping_offset(position.src), columns, rows);
        // SAFETY: these are cells of the caller's plan.
        unsafe { cells.copy(&settings.isa.kernels().cells) };
        position.advance();
    }
}

/// # Safety
/// As for [`copy`].
#[inline(never)]
unsafe fn in_tiles(
    plan: &mut CopyPlan,
    dst: *mut u8,
    src: *const u8,
    cast: Option<Conversion<'_>>,
    bytes: usize,
    settings: &Settings,
) {
    let kernels = settings.isa.kernels();
    let size = Size::of(plan, bytes, cast, kernels);
    // A long run that is not streamed is cut only so that threads can share it.
    let streams = size.streams_from(settings.stream_from);
    let direct_bytes = settings.thread_share / 8;
    let freedom = Freedom {
        cast,
        is_plain: cast.is_none() && !streams && !size.is_sparse(settings),
        run_bytes: if streams { TURN } else { direct_bytes },
        direct_bytes,
    };
    let mut tiling = Tiling::default();
    tiling.fill(plan, kernels, freedom);
    let (method, columns, rows) = (tiling.method, &tiling.columns, &tiling.rows);
    let (traffic, gaps) = (size.traffic(&tiling, settings), tiling.gaps());

    // In the destination's order, so that each tile continues the rows of the one before.
    let mut insert = |axis: Axis| {
        let is_inside = |other: &Axis| other.dst.unsigned_abs() <= axis.dst.unsigned_abs();
        let at = plan.axes.partition_point(is_inside);
        plan.axes.insert(at, axis);
        at
    };
    let (column_loop, row_loop) = (insert(columns.outer()), insert(rows.outer()));

    let (mut src_columns, mut runs) = (ColumnTable::new(), ColumnTable::new());
    let (mut src_rows, mut dst_rows) = (RowTable::new(), RowTable::new());
    let is_transpose = method == Method::Transpose;
    let on_lines = |axis: &Axis| axis.src % LINE as isize == 0;
    let mut tiled = TiledCopy {
        dst: dst.wrapping_offset(plan.dst_start),
        src: src.wrapping_offset(plan.src_start),
        first: dst,
        kernels,
        cast,
        tiling: &tiling,
        loops: &plan.axes,
        column_loop: column_loop + usize::from(row_loop <= column_loop),
        row_loop,
        src_columns: match method {
            Method::Transpose => Offsets::Table(columns.table(|axis| axis.src, &mut src_columns)),
            Method::Gather => columns.offsets(|axis| axis.src, &mut src_columns),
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
            (Traffic::Direct, None)
                if cast.is_some() && method == Method::Shuffle && !tiling.narrows_first =>
            {
                Ahead::of(&tiling, &mut runs)
            }
            _ => Ahead::default(),
        },
        staging: Staging::Buffer,
        in_phase: is_transpose
            && tiling.src_cell.is_power_of_two()
            && rows.len(0) >= 8 * tiling.batch
            && columns.axes.iter().all(on_lines),
    };
    tiled.staging = tiled.shortest_staging();
    let threads = pool::threads_for(bytes, settings);
    pool::share(volume(tiled.loops), threads, &|tasks| {
        // SAFETY: these are the tiles of the caller's plan, and each goes to one thread.
        unsafe { pipeline::run(&tiled, tasks) }
    });
}
