//! What a location's handles and pointers share: one client's connection to a name at an engine.

use std::{
    fmt, mem, process, slice,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use super::{options::LocationOptions, watcher::Results};
use crate::{
    Tensor,
    copy::Compact,
    error::{Error, ErrorKind, Result, bail, error},
    plan::name,
    remote::{
        engine::{
            self,
            contract::{Descriptor, Engine, Parcel, Record, Terms},
        },
        id::{Id, Kind, unique},
        renewer::LeaseRenewer,
        runner::{Runner, WorkerOptions},
    },
    sync::lock,
    sys::fork::Process,
    wait::{Cancel, Deadline},
};

const SHORTEST_LIMIT: Duration = Duration::from_millis(100);
const LONGEST_LIMIT: Duration = Duration::from_secs(365 * 24 * 3600);

/// How long dropping a location waits for its objects to be deleted.
pub(super) const DROP_LIMIT: Duration = Duration::from_secs(1);

pub(in crate::remote) struct Client {
    pub name: String,
    pub owner: String,
    pub network: Duration,
    pub lease: Duration,
    pub cancel: Option<Cancel>,
    pub engine: Arc<dyn Engine>,
    pub renewer: Arc<LeaseRenewer>,
    pub(super) results: Arc<Results>,
    /// The plans that were sent for being called, each with its hash. The most recently used is last.
    pub(super) plans: Mutex<Vec<(String, Id, Arc<Descriptor>)>>,
    /// Runs the calls of a location in this process, which has nothing to start.
    stand_in: Mutex<Option<Arc<Runner>>>,
    closed: AtomicBool,
    process: Process,
}

fn checked_limit(limit: Duration, what: &str) -> Result<Duration> {
    if limit < SHORTEST_LIMIT {
        bail!(
            Invalid,
            "{what} is {limit:?}; it must be at least {SHORTEST_LIMIT:?}"
        );
    }
    Ok(limit.min(LONGEST_LIMIT))
}

impl Client {
    pub fn open(url: Option<&str>, name: &str, options: &LocationOptions) -> Result<Self> {
        name::check(name, "the location's name")?;
        let owner = (options.owner.clone())
            .unwrap_or_else(|| format!("client-{}-{}", process::id(), &unique()[22..]));
        name::check(&owner, "owner")?;
        let network = checked_limit(options.network, "the network timeout")?;
        let lease = checked_limit(options.lease, "the lease")?;
        let deadline = Deadline::new(None, options.cancel.as_ref());
        let engine = engine::open(url, name, network, &deadline)?;
        Ok(Self {
            name: name.into(),
            owner,
            network,
            lease,
            cancel: options.cancel.clone(),
            renewer: LeaseRenewer::start(engine.clone(), lease)?,
            results: Arc::new(Results(engine.clone())),
            engine,
            plans: Mutex::default(),
            stand_in: Mutex::default(),
            closed: AtomicBool::new(false),
            process: Process::current(),
        })
    }

    pub fn deadline(&self, timeout: Option<Duration>) -> Deadline<'_> {
        Deadline::new(timeout, self.cancel.as_ref())
    }

    pub fn is_inherited(&self) -> bool {
        !self.process.is_current()
    }

    pub fn check_open(&self) -> Result<()> {
        if self.is_inherited() {
            bail!(
                Unavailable,
                "{self} was opened before this process was forked; open it again here"
            );
        }
        if self.closed.load(Ordering::Acquire) {
            bail!(Unavailable, "{self} is closed");
        }
        Ok(())
    }

    /// Refuses a closed location, and an object that this client has freed.
    pub fn check_present(&self, id: &Id) -> Result<()> {
        self.check_open()?;
        match self.renewer.is_doomed(id) {
            true => Err(self.missing(id)),
            false => Ok(()),
        }
    }

    /// What the engine says about an object now.
    pub fn record(&self, id: &Id) -> Result<Record> {
        self.check_present(id)?;
        let record = self.engine.look_up(id, false, &self.deadline(None))?;
        record.ok_or_else(|| self.missing(id))
    }

    pub fn missing(&self, id: &Id) -> Error {
        let causes = match self.engine.abilities().outlives_clients {
            true => "it was deleted or taken, its owner's lease ended, or the server lost it",
            false => "it was deleted or taken",
        };
        let warning = (self.engine.warning()).map_or(String::new(), |text| format!(" ({text})"));
        error!(
            NotFound,
            "{self} has no object {id}: if it was ever there, {causes}{warning}"
        )
    }

    pub fn terms(&self, published: bool) -> Terms<'_> {
        Terms {
            owner: &self.owner,
            lease: self.lease,
            published,
        }
    }

    /// A tensor's elements, as the engine needs them.
    ///
    /// # Safety
    /// Nothing writes them until the engine has been given them.
    pub unsafe fn outgoing(&self, tensor: &Tensor) -> Result<Compact> {
        match self.engine.abilities().shares_memory {
            // SAFETY: such an engine is done with the bytes when its call returns.
            false => unsafe { Compact::view(tensor) },
            true => Compact::copy(tensor),
        }
    }

    /// Stores an object under a new id.
    pub fn put(&self, parcel: &Parcel, keep: bool, timeout: Option<Duration>) -> Result<Id> {
        use ErrorKind::{Cancelled, Timeout, Unavailable};
        self.check_open()?;
        let kind = match parcel.descriptor.signature {
            Some(_) => Kind::Plan,
            None => Kind::Tensor,
        };
        let deadline = &Deadline::for_transfer(timeout, self.cancel.as_ref());
        self.making_room(deadline, || {
            self.renewer.make_room()?;
            let id = Id::marked(kind, self.engine.mark());
            let outcome = self.engine.put(&id, parcel, &self.terms(keep), deadline);
            // Part of it may have arrived, or all of it with only the answer lost.
            if let Err(error) = &outcome
                && (matches!(error.kind(), Unavailable | Timeout | Cancelled)
                    || self.engine.delete(slice::from_ref(&id), deadline).is_err())
            {
                self.renewer.discard(&id);
            }
            outcome.map(|()| id)
        })
    }

    /// Tries again after a full server, if objects that were freed were still taking room there.
    pub fn making_room<T>(&self, deadline: &Deadline, work: impl Fn() -> Result<T>) -> Result<T> {
        match work() {
            Err(error) if error.kind() == ErrorKind::Full && self.renewer.flush(deadline)? => {
                work()
            }
            outcome => outcome,
        }
    }

    pub fn start_runner(&self, options: WorkerOptions, stand_in: bool) -> Result<Arc<Runner>> {
        let deadline = self.deadline(None);
        Runner::start(&self.engine, self.lease, options, stand_in, &deadline)
    }

    /// Sees to it that a location which no other process can serve has something to run its calls.
    pub fn ensure_served(&self) -> Result<()> {
        if !self.engine.abilities().has_outside_workers {
            let mut stand_in = lock(&self.stand_in);
            if let Some(stuck) = stand_in.take_if(|runner| runner.is_stuck()) {
                let _ = stuck.stop(&Deadline::new(Some(Duration::ZERO), None));
            }
            if stand_in.is_none() {
                self.check_open()?;
                *stand_in = Some(self.start_runner(WorkerOptions::new().time_limit(None), true)?);
            }
        }
        Ok(())
    }

    pub fn close(&self, limit: Duration) {
        if self.is_inherited() || self.closed.swap(true, Ordering::AcqRel) {
            return;
        }
        self.renewer.close(&self.deadline(Some(limit)));
        let stand_in = lock(&self.stand_in).take();
        if let Some(runner) = stand_in {
            let _ = runner.stop(&self.deadline(Some(limit.min(DROP_LIMIT))));
        }
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        if self.is_inherited() {
            // The parent's threads are not here to be told, and may have held their locks.
            mem::forget(mem::take(&mut self.stand_in));
        }
        self.close(Duration::ZERO);
    }
}

impl fmt::Display for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "location {:?}", self.name)?;
        (self.engine.url()).map_or(Ok(()), |url| write!(f, " at {url}"))
    }
}
