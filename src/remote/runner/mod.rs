//! The threads that run a location's calls, for a worker or for the location itself. One runs the
//! calls; a second shows that the worker is alive however long a call takes; a third keeps the time
//! limit, however long the network takes.
//!
//! ONNX Runtime looks for a halt only between operators, and never while it loads a model. If it
//! keeps the first thread after a call was cut short, the worker is stuck. The second thread then
//! ends the call and leaves the location, until the first comes back or the worker is stopped.

mod call;
mod event;
mod held;
mod options;
mod status;

use std::{
    mem,
    panic::{AssertUnwindSafe, catch_unwind, resume_unwind},
    process, slice,
    sync::{
        Arc, Condvar, Mutex, MutexGuard,
        atomic::{AtomicBool, AtomicU64, Ordering},
    },
    thread::JoinHandle,
    time::{Duration, Instant},
};

pub(super) use self::held::Held;
use self::{
    call::{Cache, Host, Setback},
    held::HeldTensors,
    options::Log,
    status::{Running, Status},
};
pub use self::{event::Event, held::Allowance, options::WorkerOptions};
use crate::{
    copy::Compact,
    error::{Error, ErrorKind, Result, bail, error, formatted},
    heap::Grow,
    plan::runtime::{Halt, is_exiting},
    remote::{
        background::spawn,
        engine::contract::{Delivery, Engine, Job, Notice, SLICE, WorkerSpec},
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
    /// Apart from the options, so that a worker that stops while it is stuck can let go of it.
    log: Mutex<Option<Log>>,
    stopping: AtomicBool,
    calls: AtomicU64,
    status: Mutex<Status>,
    /// Signalled as the worker stops, and as it gets over being stuck.
    changed: Condvar,
    held: Mutex<HeldTensors>,
    /// Held while the engine is told of those, so that a heartbeat never brings back one that was withdrawn.
    advertising: Mutex<()>,
}

impl Runner {
    /// Announces the worker, so that a server that refuses it does so now, and starts its threads.
    pub fn start(
        engine: &Arc<dyn Engine>,
        lease: Duration,
        mut options: WorkerOptions,
        stand_in: bool,
        deadline: &Deadline,
    ) -> Result<Arc<Self>> {
        let worker = WorkerSpec {
            name: format!("worker-{}-{}", process::id(), &unique()[14..]),
            lease: lease.min(LONGEST_LEASE),
            stand_in,
            has_held: false.into(),
        };
        engine.heartbeat(&worker, "", deadline)?;
        let runner = Arc::new(Self {
            engine: engine.clone(),
            worker,
            log: Mutex::new(options.log.take()),
            options,
            stopping: AtomicBool::new(false),
            calls: AtomicU64::new(0),
            status: Mutex::default(),
            changed: Condvar::new(),
            held: Mutex::default(),
            advertising: Mutex::default(),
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
        let held = mem::take(&mut *lock(&self.held)).notices();
        let _ = held.and_then(|held| self.retract(&held, &Deadline::for_retries(SLICE)));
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

    pub fn is_stuck(&self) -> bool {
        lock(&self.status).stuck
    }

    /// Has it stop after its current call, and says whether it did so in time.
    pub fn stop(&self, deadline: &Deadline) -> Result<bool> {
        self.stopping.store(true, Ordering::Release);
        self.engine.wake();
        if self.is_stuck() {
            self.changed.notify_all();
        }
        let mut status =
            deadline.wait_while(&self.changed, &self.status, |status| !status.stopped)?;
        let stopped = status.stopped;
        let is_joinable = stopped && !status.stuck;
        let thread = status.thread.take_if(|_| is_joinable);
        drop(status);
        drop(thread.map(JoinHandle::join));
        Ok(stopped)
    }

    /// Starts to hold a tensor, and tells the location.
    pub fn hold(&self, held: Held, deadline: &Deadline) -> Result<()> {
        let (notice, status) = (held.notice.clone(), lock(&self.status));
        if status.ended || self.is_stopping() {
            bail!(Unavailable, "{} has been stopped", self.worker.name);
        }
        let is_first = !self.worker.has_held.swap(true, Ordering::AcqRel);
        lock(&self.held).0.grow(1)?.insert(notice.id.clone(), held);
        drop(status);
        let announced = if is_first {
            self.engine.heartbeat(&self.worker, "", deadline).map(drop)
        } else {
            Ok(())
        };
        let outcome = announced.and_then(|()| {
            self.engine
                .advertise(&self.worker, slice::from_ref(&notice), deadline)
        });
        outcome.inspect_err(|_| drop(self.take_held(&notice.id)))
    }

    /// Changes what may run on a held tensor.
    pub fn change(&self, id: &Id, change: impl FnOnce(&mut Held) -> Result<()>) -> Result<()> {
        lock(&self.held)
            .0
            .get_mut(id)
            .map_or_else(|| Err(self.not_held(id)), change)
    }

    /// Lets go of a held tensor. If the location cannot be told, it forgets within the worker's lease.
    pub fn withdraw(&self, id: &Id) -> Result<()> {
        let notice = self.take_held(id)?.notice;
        let _ = self.retract(&[notice], &Deadline::for_retries(SLICE));
        Ok(())
    }

    /// Freeing a tensor runs its owner's code, so no lock is held by then.
    fn take_held(&self, id: &Id) -> Result<Held> {
        lock(&self.held)
            .0
            .remove(id)
            .ok_or_else(|| self.not_held(id))
    }

    fn not_held(&self, id: &Id) -> Error {
        error!(NotFound, "{} does not hold {id}", self.worker.name)
    }

    fn retract(&self, held: &[Arc<Notice>], deadline: &Deadline) -> Result<()> {
        let _alone = lock(&self.advertising);
        self.engine.retract(held, deadline)
    }

    fn log(&self, event: Event<'_>) {
        let log = lock(&self.log).clone();
        if let Some(log) = log {
            let _ = catch_unwind(AssertUnwindSafe(|| log(&event)));
        }
    }

    /// Sleeps, and says whether the worker is still serving.
    fn pause(&self, limit: Duration) -> bool {
        !wait_while(&self.changed, &self.status, limit, |status| !status.ended).ended
    }

    /// Sleeps for as long as `condition` holds.
    fn pause_while(&self, condition: impl Fn(&Status) -> bool) -> MutexGuard<'_, Status> {
        wait_while(&self.changed, &self.status, Duration::MAX, |status| {
            condition(status)
        })
    }

    fn is_stopping(&self) -> bool {
        self.stopping.load(Ordering::Acquire)
    }

    fn beat(&self) {
        let period = self.worker.lease / 4;
        while self.pause(period) {
            let stuck = lock(&self.status).take_stuck_call();
            if let Some((running, why)) = stuck {
                self.stand_down(&running, &why);
                continue;
            }
            let delivery = (lock(&self.status).running.as_ref()).map(|call| call.delivery.clone());
            let call = delivery.as_ref().map_or("", |delivery| &delivery.call);
            let deadline = Deadline::for_retries(SLICE);
            if let Ok(false) = self.engine.heartbeat(&self.worker, call, &deadline)
                && let Some(running) = &mut lock(&self.status).running
                && Some(&running.delivery) == delivery.as_ref()
            {
                running.cut(error!(Cancelled, "its results are no longer wanted"));
            }
            if self.worker.is_holder() {
                let _alone = lock(&self.advertising);
                let held = lock(&self.held).notices();
                let _ = held.and_then(|held| self.engine.advertise(&self.worker, &held, &deadline));
            }
        }
    }

    /// Ends the call that the worker is stuck in, and keeps the worker out of its location until it
    /// serves again or has stopped.
    fn stand_down(&self, running: &Running, why: &Error) {
        let (call, plan) = (&*running.delivery.call, running.plan.as_str());
        // Leaving hands on a call that has not ended, and the next worker would be stuck in it too.
        while (self.fail(&running.delivery, why))
            .is_err_and(|error| error.kind() == ErrorKind::Unavailable && !self.is_stopping())
        {
            self.pause(SLICE);
        }
        let _ = self.engine.leave(&self.worker);
        self.calls.fetch_add(1, Ordering::Release);
        let (elapsed, error) = (running.start.elapsed(), Some(why));
        self.log(Event::Finished {
            call,
            plan,
            elapsed,
            error,
        });
        self.log(Event::Stuck { call, plan });

        if self
            .pause_while(|status| status.in_runtime && !self.is_stopping())
            .in_runtime
        {
            let log = lock(&self.log).take();
            drop(log);
            let mut status = lock(&self.status);
            (status.ended, status.stopped) = (true, true);
        } else {
            let _ = (self.engine).heartbeat(&self.worker, "", &Deadline::for_retries(SLICE));
            self.log(Event::Resumed);
            lock(&self.status).stuck = false;
        }
        self.changed.notify_all();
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
        while !self.is_stopping() && !self.is_leaving() {
            let recover = troubled || recovered.elapsed() > RECOVER_EVERY;
            if recover {
                recovered = Instant::now();
            }
            let next = self.engine.next(&self.worker, recover, &self.stopping);
            if next.is_ok() && mem::take(&mut troubled) {
                self.log(Event::Recovered);
            }
            let outcome =
                next.and_then(|job| job.map_or(Ok(()), |job| self.handle(job, &mut cache)));
            if let Err(error) = outcome {
                if !mem::replace(&mut troubled, true) {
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
            plan: job.plan.clone(),
            start,
            halt: None,
            cut: None,
        });
        self.log(Event::Started { call, plan });
        let held = self.worker.is_holder().then_some(&self.held);
        let run = call::Run {
            host: self,
            engine: &*self.engine,
            options: &self.options,
            held,
            call,
            plan: &job.plan,
        };
        let outcome = catch_unwind(AssertUnwindSafe(|| run.outputs(job.inputs, cache)))
            .unwrap_or_else(|_| Err(Setback::Call(error!(Internal, "a bug in dlferry ended it"))));
        let Some(running) = lock(&self.status).running.take() else {
            // The worker was stuck, and the call has been dealt with.
            return Ok(());
        };
        if outcome.is_err() && self.is_leaving() {
            return Ok(());
        }
        self.calls.fetch_add(1, Ordering::Release);
        let commit = |outputs: &[Compact]| self.engine.finish(delivery, Ok(outputs));
        let is_secret = matches!((&running.cut, &outcome), (None, Err(Setback::OnHeld(_))));
        let failure = match (running.cut.map(|cut| cut.why), outcome) {
            (Some(error), _) | (None, Err(Setback::Call(error) | Setback::OnHeld(error))) => {
                Some(error)
            }
            (None, Err(Setback::Server(error))) => return Err(error),
            (None, Ok(outputs)) => match commit(&outputs).map_err(Setback::from_engine) {
                Ok(()) => None,
                Err(Setback::Server(error)) => return Err(error),
                Err(Setback::Call(error) | Setback::OnHeld(error)) => {
                    Some(error.context("its results cannot be stored"))
                }
            },
        };
        if let Some(error) = &failure {
            let vague = || {
                error!(
                    Remote,
                    "the plan failed on held data; only the log of its worker says why"
                )
            };
            self.fail(delivery, is_secret.then(vague).as_ref().unwrap_or(error))?;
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
            kind @ (ErrorKind::Unavailable | ErrorKind::Full | ErrorKind::Denied) => kind,
            _ => ErrorKind::Remote,
        };
        let (call, worker) = (&delivery.call, &self.worker.name);
        let error = formatted(kind, format_args!("{call} failed on {worker}: {cause}"));
        self.engine.finish(delivery, Err(&error))
    }
}

impl Host for Runner {
    fn tell(&self, event: Event<'_>) {
        self.log(event);
    }

    fn in_runtime<T>(&self, halt: Option<&Halt>, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let mut status = lock(&self.status);
        match &mut status.running {
            Some(running) if running.cut.is_none() => running.halt = halt.cloned(),
            _ => bail!(Cancelled, "it was cut short"),
        }
        status.in_runtime = true;
        drop(status);
        let outcome = catch_unwind(AssertUnwindSafe(work));
        let mut status = lock(&self.status);
        status.leave_runtime();
        if status.stuck {
            drop(status);
            self.changed.notify_all();
            drop(self.pause_while(|status| status.stuck && !status.stopped));
        }
        outcome.unwrap_or_else(|panic| resume_unwind(panic))
    }
}
