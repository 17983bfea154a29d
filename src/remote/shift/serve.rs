//! A worker's threads. One runs the calls; a second shows that the worker is alive however long a
//! call takes; a third keeps the time limit, however long the network takes.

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

use super::{event::Event, options::WorkerOptions};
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
pub(in crate::remote) struct Shift {
    engine: Arc<dyn Engine>,
    worker: WorkerSpec,
    options: WorkerOptions,
    stopping: AtomicBool,
    calls: AtomicU64,
    status: Mutex<Status>,
    /// Signalled when `serving` or `stopped` changes.
    changed: Condvar,
}

struct Status {
    /// The thread that runs the calls, until it has been joined.
    thread: Option<JoinHandle<()>>,
    running: Option<Running>,
    serving: bool,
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

impl Shift {
    /// Announces the worker, so that a server that refuses it does so now, and starts its threads.
    pub fn begin(
        engine: &Arc<dyn Engine>,
        lease: Duration,
        options: WorkerOptions,
        stand_in: bool,
        deadline: &Deadline<'_>,
    ) -> Result<Arc<Self>> {
        let worker = WorkerSpec {
            name: format!("worker-{}-{}", process::id(), &unique()[14..]),
            lease: lease.min(LONGEST_LEASE),
            stand_in,
        };
        engine.heartbeat(&worker, None, deadline)?;
        let shift = Arc::new(Self {
            engine: engine.clone(),
            worker,
            options,
            stopping: AtomicBool::new(false),
            calls: AtomicU64::new(0),
            status: Mutex::new(Status {
                thread: None,
                running: None,
                serving: true,
                stopped: false,
            }),
            changed: Condvar::new(),
        });
        let thread = shift.launch().inspect_err(|_| shift.end(Vec::new()))?;
        lock(&shift.status).thread = Some(thread);
        Ok(shift)
    }

    fn launch(self: &Arc<Self>) -> Result<JoinHandle<()>> {
        let shift = self.clone();
        let mut helpers = vec![spawn("dlferry-beat", move || shift.beat())?];
        if let Some(limit) = self.options.time_limit {
            let shift = self.clone();
            helpers.push(spawn("dlferry-limit", move || shift.keep_time(limit))?);
        }
        let shift = self.clone();
        spawn("dlferry-worker", move || {
            let _ = catch_unwind(AssertUnwindSafe(|| shift.serve()));
            shift.end(helpers);
        })
    }

    fn end(&self, helpers: Vec<JoinHandle<()>>) {
        lock(&self.status).serving = false;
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
    pub fn stop(&self, deadline: &Deadline<'_>) -> Result<bool> {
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
        wait_while(&self.changed, &self.status, limit, |status| status.serving).serving
    }

    fn beat(&self) {
        let period = self.worker.lease / 4;
        while self.pause(period) {
            let delivery = lock(&self.status)
                .running
                .as_ref()
                .map(|running| running.delivery.clone());
            let deadline = Deadline::for_retries(SLICE);
            if let Ok(false) = self
                .engine
                .heartbeat(&self.worker, delivery.as_ref(), &deadline)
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
            let Some(running) = status
                .running
                .as_mut()
                .filter(|running| running.cut.is_none())
            else {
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
        let stopping = || self.stopping.load(Ordering::Acquire) || self.is_leaving();
        let mut cache = Cache::new();
        let (mut troubled, mut recovered) = (false, Instant::now());
        while !stopping() {
            let recover = troubled || recovered.elapsed() > RECOVER_EVERY;
            if recover {
                recovered = Instant::now();
            }
            let outcome = self
                .engine
                .next(&self.worker, recover, &stopping)
                .and_then(|job| {
                    if std::mem::take(&mut troubled) {
                        self.log(Event::Recovered);
                    }
                    job.map_or(Ok(()), |job| self.handle(job, &mut cache))
                });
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
        let Job {
            delivery,
            plan,
            inputs,
        } = job;
        let start = Instant::now();
        lock(&self.status).running = Some(Running {
            delivery: delivery.clone(),
            start,
            halt: None,
            cut: None,
        });
        self.log(Event::Started {
            call: &delivery.call,
            plan: plan.as_str(),
        });
        let outcome = catch_unwind(AssertUnwindSafe(|| self.run(&plan, inputs, cache)))
            .unwrap_or_else(|_| Err(Setback::Call(error!(Internal, "a bug in dlferry ended it"))));
        let cut = lock(&self.status)
            .running
            .take()
            .and_then(|running| running.cut);
        if outcome.is_err() && self.is_leaving() {
            return Ok(());
        }
        self.calls.fetch_add(1, Ordering::Release);
        let failure = match (cut, outcome) {
            (Some(error), _) | (None, Err(Setback::Call(error))) => Some(error),
            (None, Err(Setback::Server(error))) => return Err(error),
            (None, Ok(outputs)) => match self
                .engine
                .finish(&delivery, Ok(&outputs))
                .map_err(Setback::from_engine)
            {
                Ok(()) => None,
                Err(Setback::Call(error)) => Some(error.context("its results cannot be stored")),
                Err(Setback::Server(error)) => return Err(error),
            },
        };
        if let Some(error) = &failure {
            self.fail(&delivery, error)?;
        }
        self.log(Event::Finished {
            call: &delivery.call,
            plan: plan.as_str(),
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
