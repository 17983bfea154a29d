//! The copies that stand in for views in [`Mode::Private`].
//!
//! A write to a member is seen by every later request for it, so its copy is kept. But a loop that
//! only reads must not gather the whole file in memory. So once there are many, a copy that no
//! handle refers to is dropped if it still has the checksum that it was made with.

use std::{
    mem,
    sync::{Arc, Mutex, Weak},
};

use super::{
    block::Block,
    mode::{Mode, OpenOptions},
};
use crate::{Tensor, error::Result, heap::Grow, sync::lock};

/// The bytes that are copied before any checksum is taken, and then between looks for what to drop.
const ALLOWANCE: usize = 32 << 20;

/// Decides which of one bundle's copies are kept.
#[derive(Default)]
pub(crate) struct PrivateCopies(Mutex<Ledger>);

#[derive(Default)]
struct Ledger {
    /// The bytes of all the copies so far, and what that was at the last look.
    copied: usize,
    looked_at: usize,
    /// The blocks whose copies may be dropped, with the checksums that those were made with.
    watched: Vec<(Weak<Block>, u32)>,
}

/// A copy's CRC-32, unless another handle could be writing to it.
#[cfg(feature = "files")]
fn checksum(copy: &Tensor) -> Option<u32> {
    // SAFETY: a block's copy is contiguous and is not empty, and this is the only handle to it.
    let bytes = || unsafe { std::slice::from_raw_parts(copy.data(), copy.nbytes() as usize) };
    copy.is_only_handle().then(|| crc32fast::hash(bytes()))
}

/// This build reads only files of one member, whose copy is never dropped.
#[cfg(not(feature = "files"))]
fn checksum(_: &Tensor) -> Option<u32> {
    None
}

impl PrivateCopies {
    /// Whether these options make a block's tensors views of a copy that is kept.
    pub fn serve(block: &Block, options: OpenOptions) -> bool {
        let free = options.mode == Mode::Private && !options.copy && !options.no_copy;
        // Quantised values are no part of the file, and are several times its size.
        let is_stored = block.len != 0 && block.quantised.is_none();
        free && is_stored && block.viewable(options.unaligned).is_err()
    }

    /// A block's elements, with whatever was written to them.
    pub fn get(&self, block: &Arc<Block>) -> Result<Tensor> {
        if let Some(copy) = &*lock(&block.private.0) {
            return copy.share();
        }
        self.drop_unchanged();
        block.private.get_or(|| {
            let copy = block.copied()?;
            // A storage that several members divide would be copied again for each of them.
            let watch = lock(&self.0).copied >= ALLOWANCE && Arc::strong_count(block) == 1;
            let made = watch.then(|| checksum(&copy)).flatten();
            let mut ledger = lock(&self.0);
            ledger.copied = ledger.copied.saturating_add(block.len);
            ledger
                .watched
                .grow(1)?
                .extend(made.map(|made| (Arc::downgrade(block), made)));
            Ok(copy)
        })
    }

    fn drop_unchanged(&self) {
        let mut watched = {
            let mut ledger = lock(&self.0);
            if ledger.copied - ledger.looked_at < ALLOWANCE {
                return;
            }
            ledger.looked_at = ledger.copied;
            mem::take(&mut ledger.watched)
        };
        // One that is in use is looked at again, and one that has changed is kept for good.
        watched.retain(|(block, made)| {
            block.upgrade().is_some_and(|block| {
                let mut copy = lock(&block.private.0);
                let now = copy.as_ref().and_then(checksum);
                copy.take_if(|_| now == Some(*made));
                now.is_none()
            })
        });
        lock(&self.0).watched.append(&mut watched);
    }
}
