//! What storage keeps for each thread. It is one variable, because in a shared library finding
//! each costs a call.

use std::{
    alloc::{self, Layout},
    cell::Cell,
    ptr::{self, NonNull},
};

/// The alignment of every block: what `malloc` gives at no cost. A stricter owner must be boxed.
pub(super) const BLOCK_ALIGN: usize = 16;

/// The block that a thread may keep: room for an import of up to rank 4.
pub(super) const SPARE: Layout = match Layout::from_size_align(240, BLOCK_ALIGN) {
    Ok(layout) => layout,
    Err(_) => unreachable!(),
};

/// In place of a spare block: there is none, and one may be kept.
const VACANT: *mut u8 = ptr::dangling_mut();

pub(super) struct ThreadState {
    /// Whether an owner is being dropped further up this stack.
    pub releasing: Cell<bool>,
    /// The storages that wait for that drop to finish.
    pub pending: Cell<*mut u8>,
    /// A block kept from the last release, since the allocator is a third of the cost of a tensor
    /// that is taken for one call. It is null while [`Cleanup`] is not there to free it.
    spare: Cell<*mut u8>,
}

struct Cleanup;

thread_local! {
    // It has no destructor, so it works while the thread is exiting.
    static STATE: ThreadState = const {
        ThreadState {
            releasing: Cell::new(false),
            pending: Cell::new(ptr::null_mut()),
            spare: Cell::new(ptr::null_mut()),
        }
    };
    static CLEANUP: Cleanup = const { Cleanup };
}

impl ThreadState {
    /// This thread's.
    #[inline(always)]
    pub fn current() -> &'static Self {
        // SAFETY: with no destructor it is valid for all of the thread's life, and the reference
        // cannot leave the thread, since the type is not `Sync`.
        unsafe { &*STATE.with(ptr::from_ref) }
    }

    /// The spare block, if there is one.
    #[inline(always)]
    pub fn take_spare(&self) -> Option<NonNull<u8>> {
        let Some(spare) = NonNull::new(self.spare.get()) else {
            self.start_keeping();
            return None;
        };
        self.spare.set(VACANT);
        (spare.as_ptr() != VACANT).then_some(spare)
    }

    #[cold]
    fn start_keeping(&self) {
        if CLEANUP.try_with(|_| ()).is_ok() {
            self.spare.set(VACANT);
        }
    }

    /// Takes over a block if there is room for it, and says whether there was.
    ///
    /// # Safety
    /// The block was allocated as [`SPARE`], and nothing else refers to it.
    #[inline(always)]
    pub unsafe fn keep_spare(&self, block: NonNull<u8>) -> bool {
        let vacant = self.spare.get() == VACANT;
        if vacant {
            self.spare.set(block.as_ptr());
        }
        vacant
    }
}

impl Drop for Cleanup {
    fn drop(&mut self) {
        let spare = ThreadState::current().spare.replace(ptr::null_mut());
        if !spare.is_null() && spare != VACANT {
            // SAFETY: `keep_spare` was given it with this layout.
            unsafe { alloc::dealloc(spare, SPARE) };
        }
    }
}
