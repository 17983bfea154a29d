//! Reserving room for a new object, which may mean growing the file or waiting.

use std::io::ErrorKind::{OutOfMemory, QuotaExceeded, StorageFull};

use super::handle::Store;
use crate::{
    error::{Error, Result, bail, error},
    store::{
        client::Locked,
        layout::ObjectSpec,
        table::room::{self, Growth, Refused, Room},
    },
    wait::Deadline,
};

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
        let (region, size) = (&self.client.region, spec.size());
        if size > region.preamble.capacity {
            bail!(
                Full,
                "store {:?} can never hold the {size} bytes of {:?}: its capacity is {} bytes",
                region.name,
                spec.key,
                region.preamble.capacity
            );
        }
        let mut last = !deadline.waits();
        let (pinned, offset) = loop {
            let attempt = || {
                let mut refused = Refused::default();
                let mut table = self.client.lock(deadline)?;
                loop {
                    if !replace && table.find(spec.key)?.is_some() {
                        return Err(table.exists(spec.key));
                    }
                    let room = match room::at_hand(table.records, size, false)? {
                        Some(prev) => Room::After(prev),
                        None => table
                            .reap_if_due()
                            .and_then(|_| room::make(&table, size, &refused))?,
                    };
                    match room {
                        Room::After(prev) => {
                            let (slot, offset) = table.allocate(prev, spec)?;
                            let pinned = pin(&table, slot);
                            if pinned.is_err() {
                                table.collect(slot)?;
                            }
                            return Ok(Some((pinned?, offset)));
                        }
                        Room::Grow(growth) => {
                            drop(table);
                            table = self.grow(growth, &mut refused, deadline)?;
                        }
                        Room::Full if !last => return Ok(None),
                        Room::Full if table.reap()? => {}
                        Room::Full => return Err(self.full(&table, spec, &refused)),
                    }
                }
            };
            match self.header().room.until(deadline, attempt)? {
                Some(reserved) => break reserved,
                None => last = true,
            }
        };
        self.client.populate(offset, size);
        let start = region.for_writing(offset);
        // SAFETY: the extent is backed, has the size of the spec, and is pinned and unsealed.
        unsafe { spec.write_trailer(start) };
        Ok((pinned, start))
    }

    /// Backs more of the file, then locks the store and records that.
    #[cold]
    fn grow(
        &self,
        mut growth: Growth,
        refused: &mut Refused,
        deadline: &Deadline<'_>,
    ) -> Result<Locked<'_>> {
        let answer = growth.back(&self.client.region);
        if let Err(cause) = &answer
            && !matches!(cause.kind(), StorageFull | QuotaExceeded | OutOfMemory)
        {
            let name = self.name();
            return Err(Error::io(format_args!("cannot grow store {name:?}"), cause));
        }
        let table = self.client.lock(deadline)?;
        growth.settle(table.records, answer, refused)?;
        Ok(table)
    }

    #[cold]
    fn full(&self, table: &Locked<'_>, spec: &ObjectSpec<'_>, refused: &Refused) -> Error {
        let preamble = &self.client.region.preamble;
        let cause = match (&refused.records, &refused.data) {
            (None, _) if !table.records.has_free() => {
                format!("too many objects: max_objects is {}", preamble.max_objects)
            }
            (Some(cause), _) | (_, Some(cause)) => {
                format!("{:?} is full: {cause}", self.client.path.folder())
            }
            (None, None) => format!(
                "objects that are pinned or not evictable leave no such gap in its capacity of {} \
                 bytes",
                preamble.capacity
            ),
        };
        let (name, size, key) = (self.name(), spec.size(), spec.key);
        error!(
            Full,
            "store {name:?} has no room for the {size} bytes of {key:?}: {cause}"
        )
    }
}
