//! The queues that have a depth, an end or readers, by prefix. No such prefix starts with another, so a
//! key is in one queue at most. A queue's state commits its entry.

use crate::{
    error::{Error, Result, bail, error},
    store::layout::*,
};

fn buckets<'a>(annex: &'a Annex, region: &Region, prefix: &[u8]) -> impl Iterator<Item = &'a U32> {
    let first = HashedKey::of(prefix, region.preamble.seed).hash as usize;
    let index = &annex.queue_index;
    (first..first + index.len()).map(|at| &index[at % index.len()])
}

pub(crate) fn all(region: &Region) -> impl Iterator<Item = &Queue> {
    (region.queues().iter()).filter(|queue| queue.state.get() != 0)
}

/// The queue that a key, or a prefix, is in.
#[inline]
pub(crate) fn of<'a>(region: &'a Region, key: &[u8]) -> Option<&'a Queue> {
    let annex = region.annex()?;
    annex.queue_lengths.prefixes(key).find_map(|prefix| {
        let listed = |bucket: &U32| region.queues().get(bucket.get().checked_sub(1)? as usize);
        let mut probed = buckets(annex, region, prefix).map_while(listed);
        probed.find(|queue| queue.prefix.get() == prefix)
    })
}

#[cold]
fn ended(region: &Region, prefix: &Text) -> Error {
    error!(
        Ended,
        "the queue {prefix:?} of store {:?} has ended", region.name
    )
}

/// Refuses a key, or a prefix, that is in a queue which has ended.
#[inline]
pub(crate) fn check_open(region: &Region, key: &[u8]) -> Result<()> {
    of(region, key).map_or(Ok(()), |queue| refuse_ended(region, queue))
}

#[inline]
pub(crate) fn refuse_ended(region: &Region, queue: &Queue) -> Result<()> {
    match queue.state.get() {
        ENDED => Err(ended(region, &queue.prefix)),
        _ => Ok(()),
    }
}

/// Derives the index from the entries.
pub(super) fn reindex(region: &Region) {
    let Some(annex) = region.annex() else { return };
    let index = annex.queue_index.iter();
    (index.filter(|bucket| bucket.get() != 0)).for_each(|bucket| bucket.set(0));
    annex.queue_lengths.clear();
    let numbered = region.queues().iter().zip(1..);
    for (queue, number) in numbered.filter(|(queue, _)| queue.state.get() != 0) {
        let prefix = queue.prefix.get();
        annex.queue_lengths.insert(prefix.len() as u8);
        let empty = buckets(annex, region, prefix).find(|bucket| bucket.get() == 0);
        empty.into_iter().for_each(|bucket| bucket.set(number));
    }
}

/// The keys of the objects that take a place in their queue.
fn placed(region: &Region) -> impl Iterator<Item = &[u8]> {
    let records = (1..region.slots_used()).map(|slot| region.record(slot));
    let placed = records.filter(|record| matches!(record.state(), UNSEALED | SEALED));
    placed.map(|record| record.key().bytes)
}

/// Derives every queue's count from the records.
pub(super) fn recount(region: &Region) {
    if all(region).map(|queue| queue.count.set(0)).count() != 0 {
        (placed(region).filter_map(|key| of(region, key))).for_each(|queue| _ = queue.count.add(1));
    }
}

/// The annex, or the refusal of a store that has none.
pub(crate) fn annex<'a>(region: &'a Region, feature: &str) -> Result<&'a Annex> {
    region.annex().ok_or_else(|| {
        error!(
            Unsupported,
            "store {:?} has format version 1, which cannot have {feature}; create a new store",
            region.name
        )
    })
}

/// The queue with this prefix, which is made if there is none. That looks at every object.
pub(crate) fn enter<'a>(region: &'a Region, annex: &Annex, prefix: &str) -> Result<&'a Queue> {
    let bytes = prefix.as_bytes();
    let overlaps = |queue: &&Queue| {
        queue.prefix.get().starts_with(bytes) || bytes.starts_with(queue.prefix.get())
    };
    match all(region).find(overlaps) {
        Some(queue) if queue.prefix.get() == bytes => return Ok(queue),
        Some(Queue { prefix: other, .. }) => bail!(
            Invalid,
            "the queue {prefix:?} would share keys with the queue {other:?}; a key can be in only one"
        ),
        None => {}
    }
    let mut entries = region.queues().iter();
    let backed = entries.len();
    let position = (entries.position(|queue| queue.state.get() == 0)).unwrap_or(backed);
    if position == MAX_QUEUES {
        bail!(
            Limit,
            "store {:?} has {MAX_QUEUES} queues with a depth, an end or readers, the limit; remove the \
             prefixes of those that have ended",
            region.name
        );
    } else if position == backed {
        (region.back_queue(position))
            .map_err(|cause| Error::io(format_args!("cannot make the queue {prefix:?}"), &cause))?;
        annex.queues_backed.set(backed as u32 + 1);
    }
    let queue = &region.queues()[position];
    queue.prefix.set(bytes);
    queue.depth.set(0);
    queue.cursors_used.set(0);
    queue.turn.arrival.set(0);
    (queue.count).set(placed(region).filter(|key| key.starts_with(bytes)).count() as u32);
    queue.state.commit(OPEN);
    reindex(region);
    Ok(queue)
}

/// Frees a queue's entry, with those of its readers.
pub(crate) fn forget(region: &Region, queue: &Queue) {
    queue.state.commit(0);
    reindex(region);
}

/// Forgets a queue that is no more than a prefix.
pub(crate) fn forget_if_plain(region: &Region, queue: &Queue) {
    if queue.state.get() == OPEN && queue.depth.get() == 0 && queue.readers().next().is_none() {
        forget(region, queue);
    }
}
