//! Finding room for a new object: warm memory first, then new memory, then eviction, then waiting.

use std::io;

use super::{
    EventKind,
    client::Client,
    extent::Blueprint,
    format::{GRANULE, SECTION},
    lock::Table,
    region::Region,
};
use crate::{
    error::{Error, Result, bail, error},
    sys::space,
    wait::Deadline,
};

/// The most records that are backed in one step.
const SLOT_STEP: u32 = 16384;

/// Memory to ask the system for, which is done with the lock released.
#[derive(Clone, Copy)]
enum Growth {
    Data { from: u64, to: u64 },
    Table { from: u32, to: u32 },
}

enum Search {
    /// There is a free record, and room after this one.
    Found(u32),
    Grow(Growth),
    Full,
}

/// What the system has refused during one attempt.
#[derive(Default)]
struct Refused {
    data: Option<io::Error>,
    table: Option<io::Error>,
}

impl Table<'_> {
    #[inline]
    fn search(&self, size: u64, refused: &Refused) -> Result<Search> {
        match self.find_room(size, false)? {
            Some(prev) if self.has_free_slot() => Ok(Search::Found(prev)),
            _ => self.make_room(size, refused),
        }
    }

    #[cold]
    fn make_room(&self, size: u64, refused: &Refused) -> Result<Search> {
        self.reap_if_due()?;
        let (backed, slots) = (self.region.backed(), self.region.slots_backed());
        let capacity = self.region.preamble.capacity;
        let limit = if refused.data.is_some() {
            backed.min(capacity)
        } else {
            capacity
        };
        let grow_data = |end: u64| {
            let to = end.next_multiple_of(GRANULE);
            Ok(Search::Grow(Growth::Data { from: backed, to }))
        };
        let end = self.frontier()?.saturating_add(size);
        let room = self.find_room(size, end > limit)?;
        if !self.has_free_slot() {
            let to = (slots + slots.min(SLOT_STEP)).min(self.region.geometry.max_slots);
            if to > slots && refused.table.is_none() {
                return Ok(Search::Grow(Growth::Table { from: slots, to }));
            }
        } else if let Some(prev) = room {
            return Ok(Search::Found(prev));
        }
        if room.is_none() && end <= limit {
            return grow_data(end);
        }
        // If only a record is lacking, any one victim will do.
        let lacking = if room.is_some() { 0 } else { size };
        let Some(eviction) = self.plan_eviction(lacking, limit)? else {
            return Ok(Search::Full);
        };
        if eviction.end > backed {
            return grow_data(eviction.end);
        }
        for slot in eviction.victims {
            self.remove(slot, EventKind::Evicted)?;
            self.header.evictions.add(1);
        }
        match self.find_room(size, true)? {
            Some(prev) if self.has_free_slot() => Ok(Search::Found(prev)),
            _ => Err(self.damaged("an eviction did not free what it should have")),
        }
    }

    #[cold]
    fn full(&self, blueprint: &Blueprint<'_>, refused: &Refused) -> Error {
        let preamble = &self.region.preamble;
        let cause = match (&refused.table, &refused.data) {
            (None, _) if !self.has_free_slot() => {
                format!("too many objects: max_objects is {}", preamble.max_objects)
            }
            (Some(cause), _) | (_, Some(cause)) => {
                format!("{:?} is full: {cause}", self.client.place.folder())
            }
            (None, None) => format!(
                "objects that are pinned or not evictable leave no such gap in its capacity of {} \
                 bytes",
                preamble.capacity
            ),
        };
        error!(
            Full,
            "store {:?} has no room for the {} bytes of {:?}: {cause}",
            self.client.place.name,
            blueprint.size,
            blueprint.key.text
        )
    }
}

impl Client {
    /// Allocates an unsealed object, and has `pin` pin it before the lock is released.
    #[inline]
    pub fn reserve<T>(
        &self,
        blueprint: &Blueprint<'_>,
        replace: bool,
        deadline: &Deadline<'_>,
        pin: impl Fn(&Table<'_>, u32) -> Result<T>,
    ) -> Result<T> {
        if blueprint.size > self.region.preamble.capacity {
            bail!(
                Full,
                "store {:?} can never hold the {} bytes of {:?}: its capacity is {} bytes",
                self.place.name,
                blueprint.size,
                blueprint.key.text,
                self.region.preamble.capacity
            );
        }
        let key = blueprint.key;
        let mut last = !deadline.waits();
        loop {
            let attempt = || {
                let mut refused = Refused::default();
                let mut table = self.lock(deadline)?;
                loop {
                    if !replace && table.find(key.text.as_bytes(), key.hash)?.is_some() {
                        return Err(table.exists(key.text.as_bytes()));
                    }
                    match table.search(blueprint.size, &refused)? {
                        Search::Found(prev) => {
                            let slot = table.allocate(prev, blueprint)?;
                            let pinned = pin(&table, slot);
                            if pinned.is_err() {
                                table.collect(slot)?;
                            }
                            return pinned.map(Some);
                        }
                        Search::Grow(growth) => {
                            drop(table);
                            table = self.grow(growth, &mut refused, deadline)?;
                        }
                        Search::Full if !last => return Ok(None),
                        Search::Full if table.reap()? => {}
                        Search::Full => return Err(table.full(blueprint, &refused)),
                    }
                }
            };
            if let Some(pinned) = self.region.header().room.until(deadline, attempt)? {
                return Ok(pinned);
            }
            last = true;
        }
    }

    /// Backs more of the file, then locks the store and records that.
    #[cold]
    fn grow(
        &self,
        mut growth: Growth,
        refused: &mut Refused,
        deadline: &Deadline<'_>,
    ) -> Result<Table<'_>> {
        let Region {
            file,
            geometry,
            writable,
            ..
        } = &self.region;
        let back = |range| space::reserve_huge(file, writable, range);
        let backed = match &mut growth {
            Growth::Data { from, to } => {
                let (at, from) = (geometry.data_at, *from);
                let tables = u64::from(self.region.slots_backed()) * geometry.record_size;
                let back_to = |to| {
                    space::check_room(file, tables + to).and_then(|()| back(at + from..at + to))
                };
                // Past the first MiB, the rest of a huge page is worth taking if it can be had.
                let ample = to.next_multiple_of(SECTION).min(geometry.len - at);
                if *to >= SECTION / 2 && ample > *to && back_to(ample).is_ok() {
                    *to = ample;
                    Ok(())
                } else {
                    back_to(*to)
                }
            }
            Growth::Table { from, to } => geometry
                .table_ranges(*from, *to)
                .into_iter()
                .try_for_each(back),
        };
        use io::ErrorKind::{OutOfMemory, QuotaExceeded, StorageFull};
        if let Err(cause) = &backed
            && !matches!(cause.kind(), StorageFull | QuotaExceeded | OutOfMemory)
        {
            let name = &self.place.name;
            return Err(Error::io(format_args!("cannot grow store {name:?}"), cause));
        }
        let table = self.lock(deadline)?;
        match (growth, backed) {
            (Growth::Data { to, .. }, Ok(())) => {
                table.header.backed.set(to.max(self.region.backed()))
            }
            (Growth::Table { to, .. }, Ok(())) => table.grow_table(to)?,
            // Another client may have taken that space for this same store, which serves as well.
            (Growth::Data { from, .. }, Err(_)) if self.region.backed() > from => {}
            (Growth::Data { .. }, Err(cause)) => refused.data = Some(cause),
            (Growth::Table { .. }, Err(cause)) => refused.table = Some(cause),
        }
        Ok(table)
    }
}
