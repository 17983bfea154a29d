//! One thread's part of a [`Job`], tile by tile.
//!
//! Each batch of a tile's rows is arranged in one buffer, cast into another, and written out. A
//! stage that has nothing to do is left out. In a copy that stays in the caches, the last stage that
//! remains writes to the destination itself.

use std::{mem::MaybeUninit, ops::Range};

use super::{
    cast::{Cast, Rounding},
    job::{Ahead, Job, Route, Traffic},
    kernels::{
        LINE, Offsets,
        cells::Cells,
        transpose::Block,
        write::{self, Prefetch, Rows, STRETCH, Tail},
    },
    plan::Odometer,
    pool::Tasks,
    tiling::{BUFFER, Method, TURN, Tiling},
};

#[repr(C, align(64))]
struct Buffer {
    margin: [u8; LINE],
    bytes: MaybeUninit<[u8; BUFFER]>,
}

/// What one thread works with.
struct Worker<'a> {
    arranged: *mut u8,
    converted: *mut u8,
    /// The source, columns and rows of what was last arranged, which a broadcast uses again.
    held: (*const u8, usize, Range<usize>),
    /// One for each row of a tile, and a spare. There are none unless rows are streamed.
    tails: Vec<Tail>,
    prefetch: Prefetch<'a>,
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

impl<'a> Job<'a> {
    /// # Safety
    /// The job is of a plan that [`copy`](super::job::copy) accepts, and the tasks are its tiles.
    pub unsafe fn work(&self, tasks: &Tasks) {
        let _rounding = self.cast.map(|_| Rounding::standard());
        let mut buffers = MaybeUninit::<[Buffer; 2]>::uninit();
        let [arranged, converted] = [0, 1].map(|at| {
            // SAFETY: there are two, and each has its bytes right after its margin.
            unsafe {
                let buffer = buffers.as_mut_ptr().cast::<Buffer>().add(at);
                (&raw mut (*buffer).margin).write([0; LINE]);
                buffer.cast::<u8>().add(LINE)
            }
        });
        let Tiling { columns, rows, .. } = self.tiling;
        let prefetch = Prefetch::new(self.src, &[], 0, 0);
        let mut worker = Worker {
            arranged,
            converted,
            held: (self.src, 0, 0..0),
            tails: Vec::new(),
            prefetch,
        };
        // Without memory for tails, rows are written in the ordinary way.
        if self.traffic == Traffic::Streamed
            && worker.tails.try_reserve_exact(rows.longest() + 1).is_ok()
        {
            worker.tails.resize(rows.longest() + 1, Tail::EMPTY);
        }
        while let Some(tiles) = tasks.take() {
            let mut position = Odometer::at(self.loops, tiles.start);
            let Ahead {
                start,
                runs,
                len,
                pace,
                lead,
                ..
            } = self.ahead;
            let mut coming = Odometer::at(self.loops, tiles.start + lead);
            for _ in tiles {
                let piece = position.index[self.column_loop];
                let tile = Tile {
                    dst: self.dst.wrapping_offset(position.dst),
                    src: self.src.wrapping_offset(position.src),
                    columns: columns.len(piece),
                    steps: columns.steps(piece),
                    rows: rows.len(position.index[self.row_loop]),
                };
                position.advance();
                if lead != 0 {
                    worker.prefetch = Prefetch::new(
                        self.src.wrapping_offset(coming.src + start),
                        runs,
                        len,
                        pace,
                    );
                    coming.advance();
                }
                // SAFETY: the tile is part of the caller's plan.
                unsafe { self.tile(&mut worker, tile) };
            }
        }
        if self.traffic == Traffic::Streamed {
            // SAFETY: the destination outlives the job.
            unsafe { write::finish(&mut worker.tails) };
        }
    }

    #[inline(always)]
    unsafe fn tile(&self, worker: &mut Worker<'a>, tile: Tile) {
        let Tiling {
            method,
            src_cell,
            batch,
            ..
        } = *self.tiling;
        // SAFETY: each range is of the tile's rows, and the tiling lets a batch fit the buffer.
        unsafe {
            if self.route == Route::Source {
                return self.convert(worker, tile, tile.src, 0..1);
            }
            if self.route == Route::Destination {
                let step = self.gaps.map_or(src_cell as isize, |(step, _)| step);
                return self.arrange(
                    &mut worker.prefetch,
                    tile,
                    0..tile.rows,
                    tile.dst,
                    step,
                    self.dst_rows,
                );
            }
            let pitch = tile.columns * src_cell;
            let least = if method == Method::Transpose {
                LINE >> src_cell.ilog2()
            } else {
                1
            };
            // Where it can, the first batch ends on a line, so that no later load straddles two.
            let skew = if self.in_phase {
                (tile.src.addr() % LINE) >> src_cell.ilog2()
            } else {
                0
            };
            let (mut first, mut last) = (0, batch - skew);
            while first < tile.rows {
                last = last.min(tile.rows);
                // A short batch takes in its neighbour's rows, to be tall enough for whole vectors.
                let end = last.max(least).min(tile.rows);
                let start = first.min(end.saturating_sub(least));
                let wanted = (tile.src, tile.columns, start..end);
                if worker.held != wanted {
                    self.arrange(
                        &mut worker.prefetch,
                        tile,
                        start..end,
                        worker.arranged,
                        src_cell as isize,
                        Offsets::Step(pitch as isize),
                    );
                    worker.held = wanted;
                }
                self.convert(
                    worker,
                    tile,
                    worker.arranged.add((first - start) * pitch),
                    first..last,
                );
                (first, last) = (last, last + batch);
            }
        }
    }

    /// Puts rows of a tile at `to`, in the source's dtype.
    #[inline(always)]
    unsafe fn arrange(
        &self,
        prefetch: &mut Prefetch<'a>,
        tile: Tile,
        rows: Range<usize>,
        to: *mut u8,
        step: isize,
        to_rows: Offsets<'_>,
    ) {
        let (size, count) = (self.tiling.src_cell, rows.len());
        let (skipped, src_rows) = self.src_rows.skip(rows.start);
        let src = tile.src.wrapping_offset(skipped);
        // SAFETY: the caller vouches for the rows, and each kernel gets as much as it needs.
        unsafe {
            match (
                self.tiling.method,
                &self.tiling.program,
                self.src_columns,
                to_rows,
            ) {
                (Method::Shuffle, Some(program), _, Offsets::Step(pitch)) => {
                    return program.run(to, pitch, src, tile.steps, prefetch, self.ahead.per_pass);
                }
                (Method::Transpose, _, Offsets::Table(table), Offsets::Step(dst_pitch)) => {
                    let room = tile.columns.min(count) * size;
                    if let Some((_, kernel)) = self
                        .kernels
                        .transposes
                        .iter()
                        .find(|(bytes, _)| *bytes <= room)
                    {
                        return kernel(&Block {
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
                src_columns: self.src_columns,
                src_rows,
            };
            // The buffer can be filled in any order, so the inner loop follows the source.
            if let (Offsets::Step(pitch), true) =
                (to_rows, self.route == Route::Buffer && count >= 8)
                && (tile.columns < 4
                    || src_rows.at(1).unsigned_abs() < self.src_columns.at(1).unsigned_abs())
            {
                cells = Cells {
                    columns: count,
                    rows: tile.columns,
                    dst_step: pitch,
                    dst_rows: Offsets::Step(step),
                    src_columns: src_rows,
                    src_rows: self.src_columns,
                    ..cells
                };
            }
            cells.copy(self.kernels);
        }
    }

    /// Casts rows that follow one another at `from`, and writes them.
    #[inline(always)]
    unsafe fn convert(
        &self,
        worker: &mut Worker<'a>,
        tile: Tile,
        mut from: *const u8,
        rows: Range<usize>,
    ) {
        let Tiling {
            cell,
            dst_cell,
            src_cell,
            ..
        } = *self.tiling;
        let (elements, len) = (tile.columns * cell, tile.columns * dst_cell);
        // SAFETY: the caller vouches for the rows, and the tiling lets one fit the buffer.
        unsafe {
            let Some(cast) = self.cast else {
                return self.write(worker, tile, from, rows);
            };
            if self.traffic == Traffic::Plain && self.gaps.is_none() {
                let to = |row| tile.dst.offset(self.dst_rows.at(row));
                if rows.len() == 1 || self.is_joined(len) {
                    return cast.run(to(rows.start), from, rows.len() * elements);
                }
                // Shorter rows are cast together, since each call has a cost.
                if elements >= 256 {
                    return rows.enumerate().for_each(|(at, row)| {
                        cast.run(to(row), from.add(at * tile.columns * src_cell), elements)
                    });
                }
            }
            let at_once = if rows.len() * len <= TURN {
                rows.len()
            } else {
                (TURN / len).max(1)
            };
            let mut first = rows.start;
            while first < rows.end {
                let count = at_once.min(rows.end - first);
                debug_assert!(count * len <= BUFFER);
                self.cast_to_buffer(cast, worker, from, count * elements);
                self.write(worker, tile, worker.converted, first..first + count);
                from = from.wrapping_add(count * tile.columns * src_cell);
                first += count;
            }
        }
    }

    #[inline(always)]
    unsafe fn cast_to_buffer(
        &self,
        cast: &Cast,
        worker: &mut Worker<'a>,
        from: *const u8,
        count: usize,
    ) {
        let (dst_size, src_size) = cast.sizes();
        // A narrowing cast of the source itself writes too little to fetch ahead evenly as it does
        // so. Half of the requests are made here instead.
        let asks = self.route == Route::Source && self.ahead.lead != 0 && src_size > dst_size;
        let piece = if asks {
            (4 * STRETCH) >> src_size.ilog2()
        } else {
            count
        };
        let mut done = 0;
        while done < count {
            worker.prefetch.ask(2 * usize::from(asks));
            // SAFETY: the caller vouches for the elements, and that they fit the buffer.
            unsafe {
                cast.run(
                    worker.converted.add(done * dst_size),
                    from.add(done * src_size),
                    piece.min(count - done),
                )
            };
            done += piece;
        }
    }

    /// Whether rows of `len` bytes follow one another in the destination.
    #[inline]
    fn is_joined(&self, len: usize) -> bool {
        matches!(self.dst_rows, Offsets::Step(pitch) if pitch == len as isize)
    }

    /// Writes finished rows that follow one another at `from`.
    #[inline(always)]
    unsafe fn write(
        &self,
        worker: &mut Worker<'a>,
        tile: Tile,
        from: *const u8,
        rows: Range<usize>,
    ) {
        let (skipped, dst_rows) = self.dst_rows.skip(rows.start);
        let (dst, len) = (
            tile.dst.wrapping_offset(skipped),
            tile.columns * self.tiling.dst_cell,
        );
        let (mut count, mut tail) = (rows.len(), rows.start);
        // SAFETY: the caller vouches for the rows, and `work` finishes the tails.
        unsafe {
            if let Some(spread) = &self.spread {
                return (0..count).for_each(|row| {
                    spread.run(
                        dst.offset(dst_rows.at(row)),
                        from.add(row * len),
                        tile.steps,
                    )
                });
            }
            if let Some((dst_step, size)) = self.gaps {
                let (src_columns, src_rows) =
                    (Offsets::Step(size as isize), Offsets::Step(len as isize));
                let cells = Cells {
                    size,
                    columns: tile.steps,
                    rows: count,
                    dst,
                    dst_step,
                    dst_rows,
                    src: from,
                    src_columns,
                    src_rows,
                };
                return cells.copy(self.kernels);
            }
            let mut len = len;
            if self.is_joined(len) {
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
            match self.kernels.stream {
                Some(stream) if !worker.tails.is_empty() => {
                    stream(&rows, &mut worker.prefetch, &mut worker.tails[tail..])
                }
                _ if count == 1 && len > BUFFER && self.traffic == Traffic::Plain => dst
                    .offset(dst_rows.at(0))
                    .copy_from_nonoverlapping(from, len),
                _ => (self.kernels.write)(&rows, &mut worker.prefetch),
            }
        }
    }
}
