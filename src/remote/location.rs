//! Locations: a client's connection to a name at an engine.

use std::{
    fmt, mem, process,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use super::{
    Kind, Plan, Pointer, Signature, Worker,
    engine::{self, Descriptor, Engine, Terms},
    id::Id,
    interrupt::Interrupt,
    keeper::Keeper,
    lock, name,
};
use crate::{
    Tensor,
    copy::Compact,
    error::{Error, ErrorKind, Result, bail, error},
};

const SHORTEST_LIMIT: Duration = Duration::from_millis(100);
const LONGEST_LIMIT: Duration = Duration::from_secs(365 * 24 * 3600);

/// How long dropping a location waits for its objects to be deleted.
const DROP_LIMIT: Duration = Duration::from_secs(1);

/// How to open a [`Location`].
#[derive(Debug, Clone)]
#[must_use]
pub struct LocationOptions {
    owner: Option<String>,
    network: Duration,
    lease: Duration,
    interrupt: Interrupt,
}

impl Default for LocationOptions {
    fn default() -> Self {
        Self {
            owner: None,
            network: Duration::from_secs(30),
            lease: Duration::from_secs(60),
            interrupt: Interrupt::default(),
        }
    }
}

impl LocationOptions {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// This client's name, shown on its pointers and objects. The default is a generated one.
    pub fn owner(mut self, owner: impl Into<String>) -> Self {
        self.owner = Some(owner.into());
        self
    }

    /// The limit on each network exchange, on reconnecting, and on waiting for a location to have a
    /// worker at all. The default is 30 s, and the least is 100 ms.
    pub fn network_timeout(mut self, limit: Duration) -> Self {
        self.network = limit;
        self
    }

    /// How long owned objects outlive an owner that dies. The default is 60 s, and the least is
    /// 100 ms.
    pub fn lease(mut self, lease: Duration) -> Self {
        self.lease = lease;
        self
    }

    /// Is asked about every 50 ms, on the calling thread, while an operation waits for a result or
    /// a server. If it gives true, the operation ends with [`ErrorKind::Cancelled`]. A send, a call
    /// or a delete may then have reached the server all the same. The last step of a take or a move
    /// and a change of the garbage-collect flag are never given up, since an object could be lost.
    pub fn interrupt(mut self, interrupt: impl Fn() -> bool + Send + Sync + 'static) -> Self {
        self.interrupt = Interrupt::new(interrupt);
        self
    }
}

/// How to send a tensor or a plan.
#[derive(Debug, Clone, Default)]
#[must_use]
pub struct SendOptions {
    pub(super) tags: Vec<String>,
    pub(super) keep: bool,
}

impl SendOptions {
    /// No tags, and the object goes with its pointer.
    pub fn new() -> Self {
        Self::default()
    }

    /// The tags that [`Location::search`] finds the object by.
    pub fn tags(mut self, tags: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.tags = tags.into_iter().map(Into::into).collect();
        self
    }

    /// Publishes the object: it outlives its pointer and its sender, until it is deleted.
    pub fn keep(mut self, keep: bool) -> Self {
        self.keep = keep;
        self
    }
}

/// A named place that holds objects and runs plans. Clones share one client.
///
/// It stays open while a clone or one of its pointers is alive, or until [`Location::close`]. A
/// forked child must open its own: there, inherited ones give errors, and delete nothing.
#[derive(Clone)]
pub struct Location(pub(super) Arc<Client>);

pub(super) struct Client {
    pub name: String,
    pub owner: String,
    pub network: Duration,
    pub lease: Duration,
    pub interrupt: Interrupt,
    pub engine: Arc<dyn Engine>,
    pub keeper: Arc<Keeper>,
    /// Runs the calls of a location in this process, which has nothing to start.
    stand_in: Mutex<Option<Worker>>,
    closed: AtomicBool,
    process: u32,
}

impl Location {
    /// A location inside this process. All that are opened under one name hold the same objects,
    /// and its calls run without a [`Worker`] being started.
    pub fn local(name: &str) -> Result<Self> {
        Self::open(None, name, &LocationOptions::new())
    }

    /// A location in this process, or at a `redis://`, `rediss://`, `valkey://`, `valkeys://` or
    /// `unix://` URL. Any node of a cluster will do.
    pub fn open(url: Option<&str>, name: &str, options: &LocationOptions) -> Result<Self> {
        name::check(name, "the location's name")?;
        let process = process::id();
        let owner = (options.owner.clone())
            .unwrap_or_else(|| format!("client-{process}-{}", &crate::remote::id::unique()[22..]));
        name::check(&owner, "owner")?;
        let network = checked_limit(options.network, "the network timeout")?;
        let lease = checked_limit(options.lease, "the lease")?;
        let engine = engine::open(url, name, network, &options.interrupt)?;
        Ok(Self(Arc::new(Client {
            name: name.into(),
            owner,
            network,
            lease,
            interrupt: options.interrupt.clone(),
            keeper: Keeper::start(engine.clone(), lease)?,
            engine,
            stand_in: Mutex::default(),
            closed: AtomicBool::new(false),
            process,
        })))
    }

    /// The location's name.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// This client's name.
    pub fn owner(&self) -> &str {
        &self.0.owner
    }

    /// The server's URL without credentials or options; `None` inside this process.
    pub fn url(&self) -> Option<&str> {
        self.0.engine.url()
    }

    /// Copies a tensor to the location, under a new id.
    pub fn send(&self, tensor: &Tensor, options: &SendOptions) -> Result<Pointer> {
        let tags = name::tags(&options.tags)?;
        let data = match self.url() {
            Some(_) => Compact::view(tensor)?,
            None => Compact::copy(tensor)?,
        };
        self.0.put(&data, None, tags, options.keep)
    }

    /// Sends a plan with its state. The pointer has the plan's tags as well as those given.
    pub fn send_plan(&self, plan: &Plan, options: &SendOptions) -> Result<Pointer> {
        let tags = name::tags(plan.tags().iter().chain(&options.tags))?;
        let (model, signature) = plan.parts();
        self.0.put(model, Some(signature), tags, options.keep)
    }

    /// A pointer to the object with this id. It owns nothing, unless `garbage_collect` asks it to:
    /// see [`Pointer::set_garbage_collect`].
    pub fn pointer(&self, id: &str, garbage_collect: bool) -> Result<Pointer> {
        let client = &self.0;
        client.check_open()?;
        let id = Id::parse(id).ok_or_else(|| {
            error!(
                NotFound,
                "{client} has no object {id:?}; an id starts with tensor:, plan: or result:"
            )
        })?;
        client.check_present(&id)?;
        let record = client.engine.look_up(&id, false, None)?;
        let pointer = Pointer::found(client, record.ok_or_else(|| client.missing(&id))?);
        pointer.set_garbage_collect(garbage_collect)?;
        Ok(pointer)
    }

    /// Pointers to the objects that have all these tags, oldest first; with no tags, to every
    /// object. They own nothing.
    pub fn search(&self, tags: &[&str]) -> Result<Vec<Pointer>> {
        let client = &self.0;
        client.check_open()?;
        let tags = name::tags(tags)?;
        client.keeper.flush(None)?;
        let mut records = client.engine.search(&tags)?;
        records.sort_unstable_by(|a, b| a.id.digits().cmp(b.id.digits()));
        Ok(records
            .into_iter()
            .map(|record| Pointer::found(client, record))
            .collect())
    }

    /// Deletes the objects that this client owns, and waits for that. Afterwards its clones and its
    /// pointers give [`ErrorKind::Unavailable`]. Workers that were started on it go on.
    pub fn close(&self) {
        self.0.close(self.0.network);
    }

    /// Drops this handle without ever waiting, as a finalizer must.
    pub fn release(self) {
        let client = self.0.clone();
        drop(self);
        drop(client);
    }
}

impl Drop for Location {
    fn drop(&mut self) {
        // The process may be about to end, and with it the thread that does the deleting.
        if Arc::strong_count(&self.0) == 1 {
            self.0.close(DROP_LIMIT);
        }
    }
}

impl fmt::Debug for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Location")
            .field("name", &self.name())
            .field("url", &self.url())
            .field("owner", &self.owner())
            .finish()
    }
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
    pub fn is_inherited(&self) -> bool {
        self.process != process::id()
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
        match self.keeper.is_doomed(id) {
            true => Err(self.missing(id)),
            false => Ok(()),
        }
    }

    pub fn missing(&self, id: &Id) -> Error {
        let causes = match self.engine.url() {
            Some(_) => "it was deleted or taken, its owner's lease ended, or the server lost it",
            None => "it was deleted or taken",
        };
        error!(
            NotFound,
            "{self} has no object {id}: if it was ever there, {causes}"
        )
    }

    pub fn terms(&self, published: bool) -> Terms<'_> {
        Terms {
            owner: &self.owner,
            lease: self.lease,
            published,
        }
    }

    /// Stores memory that the engine may keep.
    pub fn put(
        self: &Arc<Self>,
        data: &Compact,
        signature: Option<&Arc<Signature>>,
        tags: Vec<String>,
        keep: bool,
    ) -> Result<Pointer> {
        self.check_open()?;
        let kind = if signature.is_some() {
            Kind::Plan
        } else {
            Kind::Tensor
        };
        let descriptor = Arc::new(Descriptor::of(data, signature));
        let id = self.making_room(|| {
            let id = Id::new(kind);
            match self
                .engine
                .put(&id, &descriptor, data, &tags, &self.terms(keep))
            {
                Ok(()) => Ok(id),
                Err(error) => {
                    // Part of it may have arrived, or all of it with only the answer lost.
                    if matches!(error.kind(), ErrorKind::Unavailable | ErrorKind::Cancelled)
                        || self.engine.delete(std::slice::from_ref(&id), None).is_err()
                    {
                        self.keeper.discard(&id);
                    }
                    Err(error)
                }
            }
        })?;
        Ok(Pointer::made(self, id, tags, Some(descriptor), !keep))
    }

    /// Tries again after a full server, if objects that were freed were still taking room there.
    pub fn making_room<T>(&self, attempt: impl Fn() -> Result<T>) -> Result<T> {
        match attempt() {
            Err(error) if error.kind() == ErrorKind::Full && self.keeper.flush(None)? => attempt(),
            outcome => outcome,
        }
    }

    /// Sees to it that a location inside this process has something to run its calls.
    pub fn ensure_served(&self) -> Result<()> {
        if self.engine.url().is_none() {
            let mut stand_in = lock(&self.stand_in);
            if stand_in.is_none() {
                self.check_open()?;
                *stand_in = Some(Worker::stand_in(self)?);
            }
        }
        Ok(())
    }

    fn close(&self, limit: Duration) {
        if self.is_inherited() || self.closed.swap(true, Ordering::AcqRel) {
            return;
        }
        self.keeper.close(limit, &self.interrupt);
        if let Some(worker) = lock(&self.stand_in).take() {
            worker.abandon(limit.min(DROP_LIMIT));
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
        self.engine
            .url()
            .map_or(Ok(()), |url| write!(f, " at {url}"))
    }
}
