//! The first half of a put: finding a place in its queue and room in the data, or waiting for them.

use std::{fmt::Write, io, sync::Arc};

use super::{inspect::describe_pins, open::Store};
use crate::{
    error::{Error, Result, bail, error},
    store::{
        client::{Attachment, Attempt, Locked},
        layout::{Annex, Interest, ObjectSpec, Queue},
        table::{
            Bounds, Growth, Need, Place, Room, index,
            line::{self, InLine},
            queues, readers, room, space,
            trim::Trim,
        },
    },
    wait::Deadline,
    watch::Try,
};

/// What the system has refused during one attempt.
#[derive(Default)]
struct Refused {
    data: Option<io::Error>,
    records: Option<io::Error>,
    /// Whether the store has given back what it could, after which nothing more is to be had.
    trimmed: bool,
}

/// A put that is waiting. However it ends, it gives up its turn, for which it needs no lock.
struct Waiter {
    client: Arc<Attachment>,
    in_line: InLine,
    /// The position of the queue in which it may have a turn.
    queue: Option<usize>,
}

impl Waiter {
    fn give_up_place(&mut self) {
        let region = &self.client.region;
        if let Some(queue) = self.queue.take().and_then(|at| region.queues().get(at))
            && queue.turn.arrival.set_if(self.in_line.arrival, 0)
        {
            region.raise(Interest::prefix(region, queue.prefix.get()));
        }
    }

    fn give_up_room(&self) {
        let region = &self.client.region;
        if region
            .annex()
            .is_some_and(|annex| annex.turn.arrival.set_if(self.in_line.arrival, 0))
        {
            region.raise(Interest::Room);
        }
    }
}

impl Drop for Waiter {
    fn drop(&mut self) {
        self.give_up_place();
        self.give_up_room();
    }
}

/// One put's search.
struct Search<'a> {
    store: &'a Store,
    spec: &'a ObjectSpec<'a>,
    replace: bool,
    deadline: &'a Deadline<'a>,
    /// Whether it will wait no more.
    last: bool,
    /// There is none in version 1, where puts race.
    waiter: Option<Waiter>,
}

impl Store {
    /// Allocates an unsealed object, has `pin` pin it before the lock is released, and writes all of
    /// it but the data. Returns the pin and the data's address.
    #[inline]
    pub(super) fn reserve<T>(
        &self,
        spec: &ObjectSpec<'_>,
        replace: bool,
        deadline: &Deadline<'_>,
        pin: impl Fn(&Locked<'_>, u32) -> Result<T>,
    ) -> Result<(T, *mut u8)> {
        let (size, key) = (spec.size(), spec.key);
        let capacity = self.client.region.preamble.capacity;
        if size > capacity {
            bail!(
                Full,
                "store {:?} can never hold the {size} bytes of {key:?}: its capacity is {capacity} bytes",
                self.name()
            );
        }
        let this = deadline.waits().then(|| Try::of(deadline)).flatten();
        let mut search = Search {
            store: self,
            spec,
            replace,
            deadline,
            last: !deadline.waits(),
            waiter: this.as_ref().and_then(Try::kept),
        };
        let (pinned, offset) = loop {
            match self.client.until(deadline, || search.attempt(&pin)) {
                Ok(Some(reserved)) => break reserved,
                Ok(None) => search.last = true,
                Err(error) => {
                    this.zip(search.waiter)
                        .into_iter()
                        .for_each(|(this, waiter)| this.keep(waiter));
                    return Err(error);
                }
            }
        };
        drop(search);
        self.client.populate(offset, size);
        let start = self.client.region.for_writing(offset);
        // SAFETY: the extent is backed, has the size of the spec, and is pinned and unsealed.
        unsafe { spec.write_trailer(start) };
        Ok((pinned, start))
    }
}

impl<'a> Search<'a> {
    #[inline]
    fn attempt<T>(
        &mut self,
        pin: impl Fn(&Locked<'_>, u32) -> Result<T>,
    ) -> Result<Attempt<(T, u64)>> {
        let (client, key, size) = (&self.store.client, self.spec.key, self.spec.size());
        let arrival = self.waiter.as_ref().map(|waiter| waiter.in_line.arrival);
        let (mut table, mut refused) = (client.lock(self.deadline)?, Refused::default());
        loop {
            if !self.replace && table.find(key)?.is_some() {
                return Err(table.exists(key));
            }
            if let Some(queue) = queues::of(&client.region, key.bytes) {
                queues::refuse_ended(table.region, queue)?;
                if (1..=queue.count.get()).contains(&queue.depth.get()) {
                    client.check_heard()?;
                }
                let replaces = self.replace && table.find(key)?.is_some();
                if !replaces && !readers::make_place(&table, &client.bookmarks, queue, arrival)? {
                    match self.reap(&table)? {
                        true => continue,
                        false => return self.await_place(&table, queue),
                    }
                }
            }
            let reserved = line::reserved(table.region, arrival);
            let room = match room::at_hand(&table, size)?.filter(|_| reserved.is_empty()) {
                Some(place) => Room::At(place),
                None if table.reap_if_due()? => continue,
                None => {
                    let backed_only = refused.data.is_some();
                    let need = Need {
                        size,
                        bounds: Bounds {
                            reserved,
                            backed_only,
                        },
                        more_records: refused.records.is_none(),
                    };
                    room::make(&table, &client.hand, &need)?
                }
            };
            match room {
                Room::At(place) => return self.allocate(&table, place, pin).map(Attempt::Done),
                Room::Grow(growth) => table = self.grow(table, growth, &mut refused)?,
                Room::Full if self.last && table.reap()? => {}
                Room::Full if self.last => {
                    // As a put that waits does, it tells those who pin objects that room is wanted.
                    table.region.arm(Interest::Room, None);
                    return Err(self.full(&table, &refused, arrival));
                }
                Room::Full => return self.await_room(&table),
            }
        }
    }

    #[inline]
    fn allocate<T>(
        &self,
        table: &Locked<'_>,
        place: Place,
        pin: impl Fn(&Locked<'_>, u32) -> Result<T>,
    ) -> Result<(T, u64)> {
        let slot = table.allocate(place, self.spec)?;
        let pinned = pin(table, slot);
        if pinned.is_err() {
            table.collect(slot)?;
        }
        Ok((pinned?, place.offset))
    }

    /// Looks for dead clients now and then, and always before it gives up.
    fn reap(&self, table: &Locked<'_>) -> Result<bool> {
        if self.last {
            table.reap()
        } else {
            table.reap_if_due()
        }
    }

    fn waiter(&mut self, annex: &Annex) -> &mut Waiter {
        let client = &self.store.client;
        self.waiter.get_or_insert_with(|| Waiter {
            client: client.clone(),
            in_line: InLine::new(annex, client.proof.ticket()),
            queue: None,
        })
    }

    #[cold]
    fn await_place<T>(&mut self, table: &Locked<'_>, queue: &Queue) -> Result<Attempt<T>> {
        let (region, key, prefix) = (table.region, self.spec.key, &queue.prefix);
        if self.last {
            let (count, depth) = (queue.count.get(), queue.depth.get());
            let cause =
                match readers::slowest(queue).map(|cursor| (&cursor.name, cursor.ticket.get())) {
                    _ if count < depth => {
                        ", and the last place is for a put that has waited longer".into()
                    }
                    Some((name, 0)) => {
                        format!(", and waits for the reader {name:?}, which is not open")
                    }
                    Some((name, _)) if !name.get().is_empty() => {
                        format!(", and waits for the reader {name:?}")
                    }
                    Some(_) => ", and waits for a reader".into(),
                    None => String::new(),
                };
            bail!(
                Full,
                "store {:?} has no place for {key:?}: the queue {prefix:?} has {count} of its {depth} \
                 items{cause}",
                region.name
            );
        }
        let waiter = self.waiter(queues::annex(region, "a queue")?);
        waiter.give_up_room();
        waiter.queue = Some(region.position_of(queue));
        let interest = Interest::prefix(region, prefix.get());
        Ok(match waiter.in_line.await_place(queue) {
            true => Attempt::First(interest),
            // Those that take from the queue have another number.
            false => Attempt::Rival(interest, 1),
        })
    }

    #[cold]
    fn await_room<T>(&mut self, table: &Locked<'_>) -> Result<Attempt<T>> {
        let Some(annex) = table.region.annex() else {
            return Ok(Attempt::Rival(Interest::Room, self.spec.size()));
        };
        let (size, waited) = (self.spec.size(), self.deadline.waited());
        let waiter = self.waiter(annex);
        waiter.give_up_place();
        Ok(
            match waiter.in_line.await_room(table, annex, size, waited)? {
                true => Attempt::First(Interest::Room),
                false => Attempt::Rival(Interest::Room, size),
            },
        )
    }

    /// Backs more of the file with the lock released, and then records that.
    #[cold]
    fn grow(&self, table: Locked<'a>, growth: Growth, refused: &mut Refused) -> Result<Locked<'a>> {
        use io::ErrorKind::{OutOfMemory, QuotaExceeded, StorageFull};
        let (client, region) = (&self.store.client, table.region);
        let state = || {
            (
                region.annex().map(|annex| annex.trims.get()),
                region.header().backed.get(),
            )
        };
        let before = state();
        drop(table);
        let answer = match growth {
            Growth::Data(ref hole) => region.back_data(hole),
            Growth::Records { from, to } => region.back_records(from, to).map(|()| 0..0),
        };
        if let Err(cause) = &answer
            && !matches!(cause.kind(), StorageFull | QuotaExceeded | OutOfMemory)
        {
            return Err(Error::io(
                format_args!("cannot grow store {:?}", region.name),
                cause,
            ));
        }
        let mut table = client.lock(self.deadline)?;
        let cause = match (&growth, answer) {
            // What was got may have been given back meanwhile.
            _ if state().0 != before.0 => None,
            (Growth::Data(_), Ok(range)) => match region.set_backed(range.clone(), true) {
                true if !range.is_empty() && region.is_backed(range) => None,
                true => return Err(region.damaged("the list of its memory is out of order")),
                false => Some(StorageFull.into()),
            },
            (&Growth::Records { to, .. }, Ok(_)) => {
                index::resize(region, to.max(region.slots_backed())).map(|()| None)?
            }
            // Another client may have taken that space for this same store, which serves as well.
            (Growth::Data(_), Err(_)) if state() != before => None,
            (_, Err(cause)) => Some(cause),
        };
        let Some(cause) = cause else { return Ok(table) };
        if !std::mem::replace(&mut refused.trimmed, true) && self.may_trim(&growth) {
            let (mut trim, trims) = (Trim::all(), state().0);
            while trim.step(&table)? {
                table.make_way();
                table = client.lock(self.deadline)?;
            }
            if state().0 != trims {
                return Ok(table);
            }
        }
        match growth {
            Growth::Data(_) => refused.data = Some(cause),
            Growth::Records { .. } => refused.records = Some(cause),
        }
        Ok(table)
    }

    /// Whether what is free had better be given back, to be taken again where it is needed. It is not if
    /// the object fits in memory that the store has.
    fn may_trim(&self, growth: &Growth) -> bool {
        let (region, size) = (&self.store.client.region, self.spec.size());
        let bounds = Bounds {
            backed_only: true,
            ..Bounds::default()
        };
        matches!(growth, Growth::Records { .. })
            || matches!(space::find_within(region, size, &bounds), Ok(None))
    }

    #[cold]
    fn full(&self, table: &Locked<'_>, refused: &Refused, arrival: Option<u64>) -> Error {
        let (region, folder) = (table.region, self.store.client.path.folder());
        let mut cause = match (&refused.records, &refused.data) {
            (None, _) if table.free_slots() == 0 => {
                format!(
                    "too many objects: max_objects is {}",
                    region.preamble.max_objects
                )
            }
            (Some(cause), _) | (_, Some(cause)) => format!("{folder:?} is full: {cause}"),
            (None, None) => format!(
                "objects that are pinned or not evictable leave no such gap in its capacity of {} \
                 bytes",
                region.preamble.capacity
            ),
        };
        if let reserved @ 1.. = line::reserved(region, arrival).count() {
            _ = write!(
                cause,
                "; {reserved} bytes are kept for a put that has waited longer"
            );
        }
        let kept = queues::all(region).filter(|queue| queue.count.get() != 0);
        let absent = kept.filter_map(|queue| {
            let slowest = queue.readers().min_by_key(|cursor| cursor.done.get())?;
            (slowest.ticket.get() == 0).then_some((&queue.prefix, &slowest.name))
        });
        for (prefix, name) in absent.take(3) {
            _ = write!(
                cause,
                "; the queue {prefix:?} keeps its items for the reader {name:?}, which is not open"
            );
        }
        let (name, size, key) = (&region.name, self.spec.size(), self.spec.key);
        let pins = describe_pins(region);
        error!(
            Full,
            "store {name:?} has no room for the {size} bytes of {key:?}: {cause}{pins}"
        )
    }
}
