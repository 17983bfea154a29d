//! One thread's part of a [`TiledCopy`], tile by tile.
//!
//! Each batch of a tile's rows is arranged in one buffer, cast into another, and written out. A
//! stage that has nothing to do is left out. In a copy that stays in the caches, the last stage that
//! remains writes to the destination itself.

use std::{mem::MaybeUninit, ops::Range};

use super::{
    pool::Tasks,
    tiled::{Staging, TiledCopy},
    traffic::Traffic,
};
use crate::copy::{
    arch,
    cast::{Conversion, Place, Rounding, Run},
    kernels::{
        LINE,
        cells::Cells,
        transpose::Matrix,
        write::{Prefetch, Rows, STRETCH, Tail},
    },
    loops::{Axis, Odometer, Offsets},
    plan::tiling::{BUFFER, Method, TURN, Tiling},
};

#[repr(C, align(64))]
struct Buffer {
    margin: [u8; LINE],
    bytes: MaybeUninit<[u8; BUFFER]>,
}

/// What one thread works with.
struct Pipeline<'a, 'b> {
    copy: &'a TiledCopy<'a>,
    arranged: *mut u8,
    converted: *mut u8,
    /// The source, columns and rows of what was last arranged, which a broadcast uses again.
    held: (*const u8, usize, Range<usize>),
    /// One for each row of a tile, and a spare. There are none unless rows are streamed.
    tails: &'b mut [Tail],
    prefetch: &'b mut Prefetch<'a>,
}

#[derive(Clone, Copy)]
struct Tile {
    dst: *mut u8,
    src: *const u8,
    columns: usize,
    /// The steps along the last of the columns' axes.
    steps: usize,
    rows: usize,
}

/// Copies the tiles that this thread gets.
///
/// # Safety
/// The tasks are the copy's tiles. Its two sides are valid and disjoint, and the destination is
/// writable and does not overlap itself.
pub unsafe fn run(copy: &TiledCopy<'_>, tasks: &Tasks) {
    let _rounding = copy.cast.map(|_| Rounding::standard());
    let mut buffers = MaybeUninit::<[Buffer; 2]>::uninit();
    let [arranged, converted] = [0, 1].map(|at| {
        // SAFETY: there are two, and each has its bytes right after its margin.
        unsafe {
            let buffer = buffers.as_mut_ptr().cast::<Buffer>().add(at);
            (&raw mut (*buffer).margin).write([0; LINE]);
            buffer.cast::<u8>().add(LINE)
        }
    });
    let (columns, rows, ahead) = (&copy.tiling.columns, &copy.tiling.rows, &copy.ahead);
    let mut tails = Vec::new();
    // Without memory for tails, rows are written in the ordinary way.
    if copy.traffic == Traffic::Streamed && tails.try_reserve_exact(rows.longest() + 1).is_ok() {
        tails.resize(rows.longest() + 1, Tail::EMPTY);
    }
    let mut pipeline = Pipeline {
        copy,
        arranged,
        converted,
        held: (copy.src, 0, 0..0),
        tails: &mut tails,
        prefetch: &mut Prefetch::new(copy.src, &[], 0, 0),
    };
    while let Some(tiles) = tasks.take() {
        let mut position = Odometer::at(copy.loops, tiles.start);
        let mut coming = Odometer::at(copy.loops, tiles.start + ahead.lead);
        for _ in tiles {
            let piece = position.index[copy.column_loop];
            let tile = Tile {
                dst: copy.dst.wrapping_offset(position.dst),
                src: copy.src.wrapping_offset(position.src),
                columns: columns.len(piece),
                steps: columns.steps(piece),
                rows: rows.len(position.index[copy.row_loop]),
            };
            position.advance();
            if ahead.lead != 0 {
                let origin = copy.src.wrapping_offset(coming.src + ahead.start);
                *pipeline.prefetch = Prefetch::new(origin, ahead.runs, ahead.len, ahead.pace);
                coming.advance();
            }
            // SAFETY: the tile is part of the caller's copy.
            unsafe { pipeline.tile(tile) };
        }
    }
    if matches!(copy.traffic, Traffic::Streamed | Traffic::Direct) {
        // SAFETY: the destination outlives this call.
        tails.iter_mut().for_each(|tail| unsafe { tail.flush() });
        arch::store_fence();
    }
}

impl Pipeline<'_, '_> {
    #[inline(always)]
    unsafe fn tile(&mut self, tile: Tile) {
        let (copy, tiling) = (self.copy, self.copy.tiling);
        let (method, src_cell, batch) = (tiling.method, tiling.src_cell, tiling.batch);
        // SAFETY: each range is of the tile's rows, and the tiling lets a batch fit the buffer.
        unsafe {
            if copy.staging == Staging::Source {
                return self.convert(tile, tile.src, 0..1);
            }
            if let (Staging::Narrowed, Some(cast), Some(program)) =
                (copy.staging, copy.cast, &tiling.program)
            {
                let (planes, first) = (tiling.columns.axes[0], tile.dst.offset_from(copy.first));
                for plane in 0..planes.extent {
                    let place = Place {
                        offset: first + plane as isize * planes.dst,
                        run: Run::Across,
                    };
                    let from = tile.src.offset(plane as isize * planes.src);
                    cast.run(
                        self.converted.add(plane * Tiling::NARROWED),
                        from,
                        tile.steps,
                        place,
                    );
                }
                let streams = copy.traffic == Traffic::Direct;
                return program.run(
                    (tile.dst, 0),
                    self.converted,
                    tile.steps,
                    Axis::ONCE,
                    streams,
                    None::<fn()>,
                );
            }
            if copy.staging == Staging::Destination {
                let step = copy.gaps.map_or(src_cell as isize, |(step, _)| step);
                return self.arrange(tile, 0..tile.rows, tile.dst, step, copy.dst_rows);
            }
            let pitch = tile.columns * src_cell;
            let in_cells = |bytes: usize| bytes >> src_cell.next_power_of_two().ilog2();
            let is_transpose = method == Method::Transpose;
            let least = if is_transpose { in_cells(LINE) } else { 1 };
            // Where it can, the first batch ends on a line, so that no later load straddles two.
            let past = tile.src.addr() % LINE;
            let skew = if copy.in_phase { in_cells(past) } else { 0 };
            let (mut first, mut last) = (0, batch - skew);
            while first < tile.rows {
                last = last.min(tile.rows);
                // A short batch takes in its neighbour's rows, to be tall enough for whole vectors.
                let end = last.max(least).min(tile.rows);
                let start = first.min(end.saturating_sub(least));
                let wanted = (tile.src, tile.columns, start..end);
                if self.held != wanted {
                    let to_rows = Offsets::Step(pitch as isize);
                    self.arrange(tile, start..end, self.arranged, src_cell as isize, to_rows);
                    self.held = wanted;
                }
                let from = self.arranged.add((first - start) * pitch);
                self.convert(tile, from, first..last);
                (first, last) = (last, last + batch);
            }
        }
    }

    /// Puts rows of a tile at `to`, in the source's dtype.
    #[inline(always)]
    unsafe fn arrange(
        &mut self,
        tile: Tile,
        rows: Range<usize>,
        to: *mut u8,
        step: isize,
        to_rows: Offsets<'_>,
    ) {
        let (copy, tiling) = (self.copy, self.copy.tiling);
        let (size, count) = (tiling.src_cell, rows.len());
        let (skipped, src_rows) = copy.src_rows.skip(rows.start);
        let src = tile.src.wrapping_offset(skipped);
        // SAFETY: the caller vouches for the rows, and each kernel gets as much as it needs.
        unsafe {
            match (tiling.method, &tiling.program, copy.src_columns, to_rows) {
                (Method::Shuffle, Some(program), _, Offsets::Step(pitch)) => {
                    let (prefetch, stretches) = (&mut *self.prefetch, copy.ahead.per_stop);
                    let ask = (stretches != 0 && copy.traffic != Traffic::Direct)
                        .then_some(move || prefetch.ask(stretches, arch::prefetch));
                    let (repeats, lines) = match tiling.columns.axes[..] {
                        [.., along, lines] if tiling.stacks_lines => (
                            along.extent,
                            Axis::new(
                                tile.steps,
                                (tiling.columns.inner * size) as isize,
                                lines.src,
                            ),
                        ),
                        _ if program.has_planes() => (tile.steps, Axis::ONCE),
                        _ => (tile.steps, Axis::new(count, pitch, tiling.rows.last().src)),
                    };
                    let streams =
                        copy.traffic == Traffic::Direct && copy.staging == Staging::Destination;
                    return program.run((to, pitch), src, repeats, lines, streams, ask);
                }
                (Method::Transpose, _, Offsets::Table(table), Offsets::Step(dst_pitch)) => {
                    if let Some(kernel) = copy.kernels.transpose(size, tile.columns.min(count)) {
                        return kernel(&Matrix {
                            size,
                            src,
                            src_rows: &table[..tile.columns],
                            dst: to,
                            dst_pitch,
                            dst_rows: count,
                        });
                    }
                }
                _ => {}
            }
            let mut cells = Cells {
                size,
                columns: tile.columns,
                rows: count,
                dst: to,
                dst_step: step,
                dst_rows: to_rows,
                src,
                src_columns: copy.src_columns,
                src_rows,
            };
            // The buffer can be filled in any order, so the inner loop follows the source.
            if let Offsets::Step(pitch) = to_rows
                && copy.staging == Staging::Buffer
                && count >= 8
                && (tile.columns < 4
                    || src_rows.at(1).unsigned_abs() < copy.src_columns.at(1).unsigned_abs())
            {
                (cells.columns, cells.rows) = (count, tile.columns);
                (cells.dst_step, cells.dst_rows) = (pitch, Offsets::Step(step));
                (cells.src_columns, cells.src_rows) = (src_rows, copy.src_columns);
            }
            cells.copy(&copy.kernels.cells);
        }
    }

    /// Casts rows that follow one another at `from`, and writes them.
    #[inline(always)]
    unsafe fn convert(&mut self, tile: Tile, mut from: *const u8, rows: Range<usize>) {
        let (copy, tiling) = (self.copy, self.copy.tiling);
        let (elements, len) = (tile.columns * tiling.cell, tile.columns * tiling.dst_cell);
        let pitch = tile.columns * tiling.src_cell;
        // SAFETY: the caller vouches for the rows, and the tiling lets one fit the buffer.
        unsafe {
            let Some(cast) = copy.cast else {
                return self.write(tile, from, rows);
            };
            let to = |row| tile.dst.offset(copy.dst_rows.at(row));
            let run = match (copy.traffic, copy.staging) {
                (Traffic::Direct, Staging::Buffer) => Run::Streamed(
                    self.prefetch
                        .origin
                        .addr()
                        .wrapping_sub(self.arranged.addr()) as isize,
                ),
                (Traffic::Direct, _) => Run::Streamed(0),
                _ => Run::InOrder,
            };
            let place = |row| Place {
                offset: to(row).offset_from(copy.first),
                run,
            };
            if matches!(copy.traffic, Traffic::Plain | Traffic::Direct) && copy.gaps.is_none() {
                if rows.len() == 1 || copy.is_joined(len) {
                    return cast.run(
                        to(rows.start),
                        from,
                        rows.len() * elements,
                        place(rows.start),
                    );
                }
                // Shorter rows are cast together if they can be, since each call has a cost.
                if elements >= 256 || cast.needs_order() || tiling.is_direct {
                    let each =
                        |(at, row)| cast.run(to(row), from.add(at * pitch), elements, place(row));
                    return rows.enumerate().for_each(each);
                }
            }
            let at_once = if cast.needs_order() && !copy.is_joined(len) {
                1
            } else if rows.len() * len <= TURN {
                rows.len()
            } else {
                (TURN / len).max(1)
            };
            let mut first = rows.start;
            while first < rows.end {
                let count = at_once.min(rows.end - first);
                debug_assert!(count * len <= BUFFER);
                self.cast_to_buffer(cast, from, count * elements, place(first).offset);
                self.write(tile, self.converted, first..first + count);
                from = from.wrapping_add(count * pitch);
                first += count;
            }
        }
    }

    #[inline(always)]
    unsafe fn cast_to_buffer(
        &mut self,
        cast: Conversion<'_>,
        from: *const u8,
        count: usize,
        place: isize,
    ) {
        let (copy, (dst_size, src_size)) = (self.copy, cast.sizes());
        // A narrowing cast of the source itself writes too little to fetch ahead evenly as it does
        // so. Half of the requests are made here instead.
        let asks = copy.staging == Staging::Source && copy.ahead.lead != 0 && src_size > dst_size;
        // Only a copy with no gaps fetches ahead, so the pieces follow one another in the destination.
        let piece = if asks {
            (4 * STRETCH) >> src_size.ilog2()
        } else {
            count
        };
        let mut done = 0;
        while done < count {
            self.prefetch.ask(2 * usize::from(asks), arch::prefetch);
            // SAFETY: the caller vouches for the elements, and that they fit the buffer.
            unsafe {
                let to = self.converted.add(done * dst_size);
                cast.run(
                    to,
                    from.add(done * src_size),
                    piece.min(count - done),
                    Place::in_order(place + (done * dst_size) as isize),
                );
            }
            done += piece;
        }
    }

    /// Writes finished rows that follow one another at `from`.
    #[inline(always)]
    unsafe fn write(&mut self, tile: Tile, from: *const u8, rows: Range<usize>) {
        let copy = self.copy;
        let (skipped, dst_rows) = copy.dst_rows.skip(rows.start);
        let dst = tile.dst.wrapping_offset(skipped);
        let mut len = tile.columns * copy.tiling.dst_cell;
        let (mut count, mut tail) = (rows.len(), rows.start);
        // SAFETY: the caller vouches for the rows, and `run` finishes the tails.
        unsafe {
            if let Some(spread) = &copy.spread {
                for row in 0..count {
                    let to = dst.offset(dst_rows.at(row));
                    spread.run(to, from.add(row * len), tile.steps);
                }
                return;
            }
            if let Some((dst_step, size)) = copy.gaps {
                let columns = Axis::new(tile.steps, dst_step, size as isize);
                let cells = Cells::new(size, dst, from, columns, Axis::new(count, 0, len as isize));
                return Cells { dst_rows, ..cells }.copy(&copy.kernels.cells);
            }
            if copy.is_joined(len) {
                (len, count, tail) = (len * count, 1, 0);
            }
            let rows = Rows {
                len,
                count,
                dst,
                dst_rows,
                src: from,
                has_margin: from != tile.src,
            };
            match copy.kernels.stream {
                Some(stream) if !self.tails.is_empty() => {
                    stream(&rows, self.prefetch, &mut self.tails[tail..])
                }
                _ if count == 1 && len > BUFFER && copy.traffic == Traffic::Plain => dst
                    .offset(dst_rows.at(0))
                    .copy_from_nonoverlapping(from, len),
                _ => (copy.kernels.write)(&rows, self.prefetch),
            }
        }
    }
}
