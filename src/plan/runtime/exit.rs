//! Keeps threads out of ONNX Runtime while the process exits. Its statics are destroyed then, and a
//! worker that was still running a plan would crash the host on its way out.

use std::{
    sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst},
    thread,
    time::{Duration, Instant},
};

use crate::{
    error::{Result, bail},
    sys::{fork::PerProcess, process},
};

/// How long an exit waits for the operators that are running.
const PATIENCE: Duration = Duration::from_secs(10);

static EXITING: AtomicBool = AtomicBool::new(false);
/// A forked child does not inherit the threads that this counts.
static INSIDE: PerProcess<AtomicUsize> = PerProcess::new();

/// Whether the process has begun to exit, after which every run fails.
pub(crate) fn is_exiting() -> bool {
    EXITING.load(SeqCst)
}

/// A thread's permission to call ONNX Runtime.
pub(super) struct Pass(&'static AtomicUsize);

impl Pass {
    pub fn get() -> Result<Self> {
        let pass = Self(INSIDE.get());
        pass.0.fetch_add(1, SeqCst);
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
        self.0.fetch_sub(1, SeqCst);
    }
}

/// Puts our handler ahead of the destructors of the statics that exist by now.
pub(super) fn watch() {
    process::at_exit(drain);
}

extern "C" fn drain() {
    if EXITING.swap(true, SeqCst) {
        return;
    }
    let start = Instant::now();
    while INSIDE.get().load(SeqCst) != 0 && start.elapsed() < PATIENCE {
        super::halt::all();
        thread::sleep(Duration::from_millis(1));
    }
}
