//! How many threads a large copy may use.

use std::sync::atomic::{AtomicU32, Ordering};

static LIMIT: AtomicU32 = AtomicU32::new(0);

/// Sets the most threads that a large copy uses. Zero means one for each core.
pub fn set_threads(count: u32) {
    LIMIT.store(count, Ordering::Relaxed);
}
