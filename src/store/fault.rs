//! Crash points, for this project's own tests. There is one before every write to a store's
//! bookkeeping. Without the `fault-injection` feature they compile to nothing.

#[cfg(feature = "fault-injection")]
thread_local! {
    /// The points that this thread has yet to reach, and the signal for the last of them.
    static ARMED: std::cell::Cell<(u64, i32)> = const { std::cell::Cell::new((0, 0)) };
}

/// Makes this thread raise `signal` at the `count`th point from now. A count of 0 disarms it.
#[cfg(feature = "fault-injection")]
pub fn arm(count: u64, signal: i32) {
    ARMED.set((count, signal));
}

#[inline(always)]
pub(super) fn point() {
    #[cfg(feature = "fault-injection")]
    if let (count @ 1.., signal) = ARMED.get() {
        ARMED.set((count - 1, signal));
        if count == 1 {
            crate::sys::process::raise(signal);
        }
    }
}
