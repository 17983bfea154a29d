//! What the interpreter does on its way out: it stops the workers, and closes the locations so that
//! their objects need not wait for a lease to end.

use std::{
    mem, process,
    sync::{
        Arc, Mutex, MutexGuard, PoisonError, Weak,
        atomic::{AtomicBool, Ordering::SeqCst},
        mpsc::{self, Receiver, Sender},
    },
    thread,
    time::{Duration, Instant},
};

use dlferry::remote::{Location, Worker};
use pyo3::prelude::*;

/// How long an exit waits for servers and for running calls.
const EXIT_LIMIT: Duration = Duration::from_secs(2);

static EXITING: AtomicBool = AtomicBool::new(false);
static LIVE: Mutex<Live> = Mutex::new(Live {
    process: 0,
    locations: Vec::new(),
    workers: Vec::new(),
    closing: None,
});

#[derive(Default)]
struct Live {
    process: u32,
    locations: Vec<Weak<Held>>,
    workers: Vec<Arc<Worker>>,
    /// Nothing is sent: the receiver learns when the last close has dropped its sender.
    closing: Option<(Sender<()>, Receiver<()>)>,
}

/// It is locked only under the GIL and around no Python code. A fork waits for each attached thread, even
/// in a free-threaded Python, and so never finds it held.
fn live(_py: Python<'_>) -> MutexGuard<'static, Live> {
    let mut live = LIVE.lock().unwrap_or_else(PoisonError::into_inner);
    if live.process != process::id() {
        // What a forked child finds here is its parent's.
        mem::forget(mem::take(&mut *live));
        live.process = process::id();
    }
    live
}

pub fn is_exiting() -> bool {
    EXITING.load(SeqCst)
}

/// A location for as long as Python refers to it. Only Python objects hold one.
pub struct Held(Option<Location>);

impl Held {
    pub fn new(py: Python<'_>, location: Location) -> Arc<Self> {
        let held = Arc::new(Self(Some(location)));
        let locations = &mut live(py).locations;
        locations.retain(|location| location.strong_count() > 0);
        locations.push(Arc::downgrade(&held));
        held
    }

    pub fn get(&self) -> &Location {
        self.0.as_ref().expect("it is taken only by the drop")
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        if let Some(location) = self.0.take() {
            if location.abilities().outlives_clients && !is_exiting() {
                Python::try_attach(|py| close_soon(py, &location));
            }
            location.release();
        }
    }
}

fn close_soon(py: Python<'_>, location: &Location) {
    let location = location.clone();
    let closing = live(py).closing.get_or_insert_with(mpsc::channel).0.clone();
    // Without a thread, the lease deletes the objects.
    let _ = thread::Builder::new().spawn(move || {
        location.close();
        drop(closing);
    });
}

/// Keeps a worker running whether or not Python refers to it, as a thread would be.
pub fn employ(py: Python<'_>, worker: &Arc<Worker>) {
    live(py).workers.push(worker.clone());
}

/// Forgets a worker that has stopped.
pub fn dismiss(py: Python<'_>, worker: &Arc<Worker>) {
    live(py).workers.retain(|other| !Arc::ptr_eq(other, worker));
}

#[pyfunction]
pub fn wind_down(py: Python<'_>) {
    EXITING.store(true, SeqCst);
    let locations = mem::take(&mut live(py).locations);
    for held in locations.iter().filter_map(Weak::upgrade) {
        close_soon(py, held.get());
    }
    // The list keeps its workers for good, since dropping one would wait for its call.
    let workers = live(py).workers.clone();
    let closing = live(py).closing.take().map(|(_, ended)| ended);
    py.detach(move || {
        let start = Instant::now();
        let left = || EXIT_LIMIT.saturating_sub(start.elapsed());
        for worker in &workers {
            worker.stop(Some(Duration::ZERO));
        }
        for worker in &workers {
            worker.stop(Some(left()));
        }
        if let Some(ended) = closing {
            let _ = ended.recv_timeout(left());
        }
    });
}
