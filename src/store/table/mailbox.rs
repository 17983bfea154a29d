//! Objects whose last pin went while the lock was busy, left for its next holder to free. The
//! mailbox is shared, so the space comes back even if that process never calls again.

use std::sync::atomic::Ordering::SeqCst;

use super::objects::Table;
use crate::{
    error::Result,
    store::{fault, layout::Header},
};

const POSTED: u32 = 1;
const OVERFLOWED: u32 = 2;

/// This needs no lock.
#[cold]
pub(crate) fn post(header: &Header, slot: u32) {
    fault::point();
    let mut entries = header.mailbox.iter();
    let fitted = entries.any(|entry| entry.compare_exchange(0, slot, SeqCst, SeqCst).is_ok());
    fault::point();
    (header.posted).fetch_or(if fitted { POSTED } else { OVERFLOWED }, SeqCst);
    header.room.raise();
}

#[cold]
pub(crate) fn collect(table: &Table<'_>) -> Result<()> {
    fault::point();
    let posted = table.records.header.posted.swap(0, SeqCst);
    for entry in &table.records.header.mailbox {
        if entry.load(SeqCst) != 0 {
            fault::point();
            table.collect(entry.swap(0, SeqCst))?;
        }
    }
    match posted & OVERFLOWED {
        0 => Ok(()),
        _ => table.collect_all(),
    }
}
