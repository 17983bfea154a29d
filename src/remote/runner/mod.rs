//! The threads that run a location's calls, for a worker or for the location itself. One runs the
//! calls; a second shows that the worker is alive however long a call takes; a third keeps the time
//! limit, however long the network takes.

mod event;
mod options;

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    process,
    sync::{
        Arc, Condvar, Mutex,
        atomic::{AtomicBool, AtomicU64, Ordering},
    },
    thread::JoinHandle,
    time::{Duration, Instant},
};

pub use self::{event::Event, options::WorkerOptions};
use crate::{
    copy::Compact,
    error::{Error, ErrorKind, Result, bail, error},
    plan::{
        onnx::Model,
        runtime::{Halt, Session, is_exiting},
    },
    remote::{
        background::spawn,
        engine::contract::{Content, Delivery, Engine, Job, SLICE, WorkerSpec},
        id::{Id, unique},
    },
    sync::{lock, wait_while},
    wait::Deadline,
};

/// The longest that a dead worker keeps its call.
const LONGEST_LEASE: Duration = Duration::from_secs(10);
/// How often a worker asks for calls that were sent to it on a connection that then broke.
const RECOVER_EVERY: Duration = Duration::from_secs(5);

/// What a worker's threads and its handle share.
pub(super) struct Runner {
    engine: Arc<dyn Engine>,
    worker: WorkerSpec,
    options: WorkerOptions,
    stopping: AtomicBool,
    calls: AtomicU64,
    status: Mutex<Status>,
    /// Signalled when `ended` or `stopped` changes.
    changed: Condvar,
}

#[derive(Default)]
struct Status {
    /// The thread that runs the calls, until it has been joined.
    thread: Option<JoinHandle<()>>,
    running: Option<Running>,
    /// It takes no more calls.
    ended: bool,
    /// Its engine has been told, too.
    stopped: bool,
}

struct Running {
    delivery: Delivery,
    start: Instant,
    halt: Option<Halt>,
    /// Why the call was cut short.
    cut: Option<Error>,
}

impl Running {
    fn cut(&mut self, why: Error) {
        self.cut.get_or_insert(why);
        self.halt.iter().for_each(Halt::send);
    }
}

/// Loaded plans, the most recently used last. An id never comes to mean another plan.
type Cache = Vec<(Id, Arc<Session>)>;

impl Runner {
    /// Announces the worker, so that a server that refuses it does so now, and starts its threads.
    pub fn start(
        engine: &Arc<dyn Engine>,
        lease: Duration,
        options: WorkerOptions,
        stand_in: bool,
        deadline: &Deadline,
    ) -> Result<Arc<Self>> {
        let worker = WorkerSpec {
            name: format!("worker-{}-{}", process::id(), &unique()[14..]),
            lease: lease.min(LONGEST_LEASE),
            stand_in,
        };
        engine.heartbeat(&worker, "", deadline)?;
        let runner = Arc::new(Self {
            engine: engine.clone(),
            worker,
            options,
            stopping: AtomicBool::new(false),
            calls: AtomicU64::new(0),
            status: Mutex::default(),
            changed: Condvar::new(),
        });
        let thread = runner.launch().inspect_err(|_| runner.end(Vec::new()))?;
        lock(&runner.status).thread = Some(thread);
        Ok(runner)
    }

    fn launch(self: &Arc<Self>) -> Result<JoinHandle<()>> {
        let runner = self.clone();
        let mut helpers = vec![spawn("dlferry-beat", move || runner.beat())?];
        if let Some(limit) = self.options.time_limit {
            let runner = self.clone();
            helpers.push(spawn("dlferry-limit", move || runner.keep_time(limit))?);
        }
        let runner = self.clone();
        spawn("dlferry-worker", move || {
            let _ = catch_unwind(AssertUnwindSafe(|| runner.serve()));
            runner.end(helpers);
        })
    }

    fn end(&self, helpers: Vec<JoinHandle<()>>) {
        lock(&self.status).ended = true;
        self.changed.notify_all();
        // A last heartbeat must not bring the worker back.
        for helper in helpers {
            let _ = helper.join();
        }
        let _ = self.engine.leave(&self.worker);
        lock(&self.status).stopped = true;
        self.changed.notify_all();
    }

    pub fn name(&self) -> &str {
        &self.worker.name
    }

    pub fn calls(&self) -> u64 {
        self.calls.load(Ordering::Acquire)
    }

    /// Has it stop after its current call, and says whether it did so in time.
    pub fn stop(&self, deadline: &Deadline) -> Result<bool> {
        self.stopping.store(true, Ordering::Release);
        self.engine.wake();
        let mut status =
            deadline.wait_while(&self.changed, &self.status, |status| !status.stopped)?;
        let stopped = status.stopped;
        let thread = status.thread.take_if(|_| stopped);
        drop(status);
        drop(thread.map(JoinHandle::join));
        Ok(stopped)
    }

    fn log(&self, event: Event<'_>) {
        if let Some(log) = &self.options.log {
            let _ = catch_unwind(AssertUnwindSafe(|| log(&event)));
        }
    }

    /// Sleeps, and says whether the worker is still serving.
    fn pause(&self, limit: Duration) -> bool {
        !wait_while(&self.changed, &self.status, limit, |status| !status.ended).ended
    }

    fn beat(&self) {
        let period = self.worker.lease / 4;
        while self.pause(period) {
            let delivery = (lock(&self.status).running.as_ref()).map(|call| call.delivery.clone());
            let call = delivery.as_ref().map_or("", |delivery| &delivery.call);
            let deadline = Deadline::for_retries(SLICE);
            if let Ok(false) = self.engine.heartbeat(&self.worker, call, &deadline)
                && let Some(running) = &mut lock(&self.status).running
                && Some(&running.delivery) == delivery.as_ref()
            {
                running.cut(error!(Cancelled, "its results are no longer wanted"));
            }
        }
    }

    /// No call that starts later can be due sooner than `limit` from now, so none has to wake this.
    fn keep_time(&self, limit: Duration) {
        let mut left = limit;
        while self.pause(left) {
            left = limit;
            let mut status = lock(&self.status);
            let Some(running @ Running { cut: None, .. }) = &mut status.running else {
                continue;
            };
            if let Some(rest) = limit.checked_sub(running.start.elapsed()) {
                left = rest;
                continue;
            }
            let error = error!(Remote, "it passed the time limit of {limit:?}");
            running.cut(error.clone());
            let delivery = running.delivery.clone();
            drop(status);
            // One operator can run on for long, and the caller should not wait for it.
            let _ = self.fail(&delivery, &error);
        }
    }

    /// Every run fails once the process is exiting, through no fault of its call's, which must go
    /// to another worker. A location in this process has no other, and so is told of the failure.
    fn is_leaving(&self) -> bool {
        is_exiting() && self.engine.abilities().has_outside_workers
    }

    fn serve(&self) {
        let mut cache = Cache::new();
        let (mut troubled, mut recovered) = (false, Instant::now());
        while !self.stopping.load(Ordering::Acquire) && !self.is_leaving() {
            let recover = troubled || recovered.elapsed() > RECOVER_EVERY;
            if recover {
                recovered = Instant::now();
            }
            let next = self.engine.next(&self.worker, recover, &self.stopping);
            if next.is_ok() && std::mem::take(&mut troubled) {
                self.log(Event::Recovered);
            }
            let outcome =
                next.and_then(|job| job.map_or(Ok(()), |job| self.handle(job, &mut cache)));
            if let Err(error) = outcome {
                if !std::mem::replace(&mut troubled, true) {
                    self.log(Event::Trouble { error: &error });
                }
                self.pause(SLICE);
            }
        }
    }

    /// Runs a call. An error is the server's: the call stays with it, to be given out again.
    fn handle(&self, job: Job, cache: &mut Cache) -> Result<()> {
        let (delivery, start) = (&job.delivery, Instant::now());
        let (call, plan) = (&*delivery.call, job.plan.as_str());
        lock(&self.status).running = Some(Running {
            delivery: delivery.clone(),
            start,
            halt: None,
            cut: None,
        });
        self.log(Event::Started { call, plan });
        let outcome = catch_unwind(AssertUnwindSafe(|| self.run(&job.plan, job.inputs, cache)))
            .unwrap_or_else(|_| Err(Setback::Call(error!(Internal, "a bug in dlferry ended it"))));
        let running = lock(&self.status).running.take();
        if outcome.is_err() && self.is_leaving() {
            return Ok(());
        }
        self.calls.fetch_add(1, Ordering::Release);
        let commit = |outputs: &[Compact]| self.engine.finish(delivery, Ok(outputs));
        let failure = match (running.and_then(|running| running.cut), outcome) {
            (Some(error), _) | (None, Err(Setback::Call(error))) => Some(error),
            (None, Err(Setback::Server(error))) => return Err(error),
            (None, Ok(outputs)) => match commit(&outputs).map_err(Setback::from_engine) {
                Ok(()) => None,
                Err(Setback::Call(error)) => Some(error.context("its results cannot be stored")),
                Err(Setback::Server(error)) => return Err(error),
            },
        };
        if let Some(error) = &failure {
            self.fail(delivery, error)?;
        }
        self.log(Event::Finished {
            call,
            plan,
            elapsed: start.elapsed(),
            error: failure.as_ref(),
        });
        Ok(())
    }

    fn fail(&self, delivery: &Delivery, cause: &Error) -> Result<()> {
        // Other kinds would read as faults of the get that they reach.
        let kind = match cause.kind() {
            kind @ (ErrorKind::Unavailable | ErrorKind::Full) => kind,
            _ => ErrorKind::Remote,
        };
        let message = format!("{} failed on {}: {cause}", delivery.call, self.worker.name);
        self.engine
            .finish(delivery, Err(&Error::new(kind, message)))
    }

    fn run(
        &self,
        plan: &Id,
        inputs: Vec<(Id, Result<Content>)>,
        cache: &mut Cache,
    ) -> Result<Vec<Compact>, Setback> {
        let session = self.session(plan, cache)?;
        let halt = session.halt()?;
        let mut tensors = Vec::new();
        for (id, content) in inputs {
            tensors.push(self.read(&id, Some(content?))?);
        }
        self.arm(&halt)?;
        let tensors: Vec<_> = tensors.iter().map(Compact::tensor).collect();
        let outputs = session.run(&tensors, &halt)?;
        // SAFETY: the outputs are new, and go nowhere else.
        let view = |output| unsafe { Compact::view(output) };
        Ok(outputs.iter().map(view).collect::<Result<_>>()?)
    }

    /// Lets the other threads end the run that is about to start.
    fn arm(&self, halt: &Halt) -> Result<()> {
        match &mut lock(&self.status).running {
            Some(running) if running.cut.is_none() => running.halt = Some(halt.clone()),
            _ => bail!(Cancelled, "it was cut short"),
        }
        Ok(())
    }

    fn read(&self, id: &Id, content: Option<Content>) -> Result<Compact, Setback> {
        let deadline = Deadline::new(None, None);
        let data = content.map_or(Ok(None), |content| self.engine.read(id, content, &deadline));
        let data = data.map_err(Setback::from_engine)?;
        Ok(data.ok_or_else(|| error!(NotFound, "its input {id} was lost"))?)
    }

    fn session(&self, id: &Id, cache: &mut Cache) -> Result<Arc<Session>, Setback> {
        let session = match cache.iter().rposition(|entry| entry.0 == *id) {
            Some(position) => cache.remove(position).1,
            None => {
                let start = Instant::now();
                let content = self.engine.plan(id).map_err(Setback::from_engine)?;
                let model = Model::new(self.read(id, content)?)?;
                let session = Session::new(&model, self.options.threads)?;
                self.log(Event::Loaded {
                    plan: id.as_str(),
                    signature: session.signature(),
                    elapsed: start.elapsed(),
                });
                Arc::new(session)
            }
        };
        cache.push((id.clone(), session.clone()));
        if cache.len() > self.options.cached_plans {
            cache.remove(0);
        }
        Ok(session)
    }
}

/// Why a call has no outputs.
enum Setback {
    /// It fails.
    Call(Error),
    /// The server is out of reach, which is no fault of the call's.
    Server(Error),
}

impl Setback {
    fn from_engine(error: Error) -> Self {
        match error.kind() {
            ErrorKind::Unavailable => Self::Server(error),
            _ => Self::Call(error),
        }
    }
}

impl From<Error> for Setback {
    fn from(error: Error) -> Self {
        Self::Call(error)
    }
}
