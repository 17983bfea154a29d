//! Crash points, for this project's own tests. There is one before every write to a store's
//! bookkeeping. Without the `fault-injection` feature they compile to nothing.

#[cfg(feature = "fault-injection")]
thread_local! {
    /// The points that this thread has yet to reach, and what happens at the last of them.
    static ARMED: std::cell::Cell<(u64, fn())> = const { std::cell::Cell::new((0, || {})) };
}

/// Makes this thread call `crash` at the `count`th point from now. A count of 0 disarms it.
#[cfg(feature = "fault-injection")]
pub fn arm(count: u64, crash: fn()) {
    ARMED.set((count, crash));
}

#[inline(always)]
pub(super) fn point() {
    #[cfg(feature = "fault-injection")]
    if let (count @ 1.., crash) = ARMED.get() {
        ARMED.set((count - 1, crash));
        if count == 1 {
            crash();
        }
    }
}
