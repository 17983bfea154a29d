//! Keeps threads out of ONNX Runtime while the process exits. Its statics are destroyed then, and a
//! worker that was still running a plan would crash the host on its way out.

use std::{
    process,
    sync::atomic::{AtomicBool, AtomicU32, AtomicUsize, Ordering::SeqCst},
    thread,
    time::{Duration, Instant},
};

use crate::{
    error::{Result, bail},
    sys::{library, threads},
};

/// How long an exit waits for the operators that are running.
const PATIENCE: Duration = Duration::from_secs(10);

static EXITING: AtomicBool = AtomicBool::new(false);
static INSIDE: AtomicUsize = AtomicUsize::new(0);
/// The process whose threads are counted. A fork that was under way may skip our handler.
static WATCHER: AtomicU32 = AtomicU32::new(0);

/// Whether the process has begun to exit, after which every run fails.
pub(crate) fn is_exiting() -> bool {
    EXITING.load(SeqCst)
}

/// A thread's permission to call ONNX Runtime.
pub(super) struct Pass(());

impl Pass {
    pub fn get() -> Result<Self> {
        INSIDE.fetch_add(1, SeqCst);
        let pass = Self(());
        if is_exiting() {
            bail!(
                Unavailable,
                "ONNX Runtime is gone, because its process is exiting"
            );
        }
        Ok(pass)
    }
}

impl Drop for Pass {
    fn drop(&mut self) {
        INSIDE.fetch_sub(1, SeqCst);
    }
}

/// Puts our handler ahead of the destructors of the statics that exist by now.
pub(super) fn watch() {
    if WATCHER.swap(process::id(), SeqCst) == 0 {
        threads::after_fork_in_child(start_afresh);
    }
    library::at_exit(drain);
}

/// A forked child inherits the count, but not the threads that it counts.
extern "C" fn start_afresh() {
    INSIDE.store(0, SeqCst);
    WATCHER.store(process::id(), SeqCst);
}

extern "C" fn drain() {
    if EXITING.swap(true, SeqCst) || WATCHER.load(SeqCst) != process::id() {
        return;
    }
    let start = Instant::now();
    while INSIDE.load(SeqCst) != 0 && start.elapsed() < PATIENCE {
        super::halt::all();
        thread::sleep(Duration::from_millis(1));
    }
}
