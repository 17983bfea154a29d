//! A pointer: what it knows of its object, and whether it owns it.

use std::{
    fmt, slice,
    sync::{
        Arc, Mutex, OnceLock,
        atomic::{AtomicBool, Ordering},
    },
    time::{Duration, Instant},
};

use crate::{
    DType,
    copy::Compact,
    error::{Error, Result, bail},
    plan::Signature,
    remote::{
        engine::contract::{Descriptor, Progress, Record},
        id::{Id, Kind},
        location::{client::Client, handle::Location},
    },
    sync::lock,
    wait::Deadline,
};

/// How far an object has come.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub enum State {
    /// A result whose call has not finished.
    Pending,
    /// It can be got.
    Ready,
    /// A result whose call failed, or an object that is damaged, with the error that a get gives.
    Failed(Error),
}

/// What a location says about an object, without its data.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Info {
    /// How far it has come.
    pub state: State,
    /// The client that sent it, called for it, or last changed whether it is collected.
    pub owner: String,
    /// Whether it stays until it is deleted, rather than for as long as its owner does.
    pub published: bool,
    /// The size of its elements or of its model; 0 unless it is ready.
    pub nbytes: u64,
}

/// Refers to one tensor or plan at a location.
///
/// A `timeout` ends the wait for a result's call, or a transfer that has stopped moving, and `None`
/// has no limit. It never ends a transfer that is moving, so zero gets a ready object of any size.
/// After [`Timeout`](crate::ErrorKind::Timeout) the object is where it was. Once the location has
/// had no worker, or its server has been out of reach, for the whole network timeout, the error is
/// [`Unavailable`](crate::ErrorKind::Unavailable) instead.
pub struct Pointer {
    pub(super) client: Arc<Client>,
    pub(super) id: Id,
    tags: Vec<String>,
    collects: AtomicBool,
    /// Held while `collects` and the object's terms change together.
    changing: Mutex<()>,
    /// Known once the object has been seen ready.
    pub(super) descriptor: OnceLock<Arc<Descriptor>>,
    pub(super) waiting: Mutex<Waiting>,
}

/// What one wait leaves for the next.
#[derive(Default)]
pub(super) struct Waiting {
    pub called: Option<Instant>,
    pub unserved_since: Option<Instant>,
    /// The token of a claim that got no answer, and that may stand.
    pub claim: Option<String>,
}

impl Pointer {
    pub(super) fn made(
        client: &Arc<Client>,
        id: Id,
        tags: Vec<String>,
        descriptor: Option<Arc<Descriptor>>,
        collects: bool,
    ) -> Self {
        if collects {
            client.renewer.own(&id);
        }
        Self {
            client: client.clone(),
            id,
            tags,
            collects: AtomicBool::new(collects),
            changing: Mutex::default(),
            descriptor: descriptor.map(OnceLock::from).unwrap_or_default(),
            waiting: Mutex::default(),
        }
    }

    /// Stores memory that the engine may keep.
    pub(in crate::remote) fn sent(
        client: &Arc<Client>,
        data: &Compact,
        signature: Option<&Arc<Signature>>,
        tags: Vec<String>,
        keep: bool,
        timeout: Option<Duration>,
    ) -> Result<Self> {
        let descriptor = Arc::new(Descriptor::of(data, signature));
        let id = client.put(data, &descriptor, &tags, keep, timeout)?;
        Ok(Self::made(client, id, tags, Some(descriptor), !keep))
    }

    pub(in crate::remote) fn found(client: &Arc<Client>, record: Record) -> Self {
        let descriptor = match record.progress {
            Progress::Ready(content) => Some(content.descriptor),
            _ => None,
        };
        Self::made(client, record.id, record.tags, descriptor, false)
    }

    /// The object's id at its location, such as `tensor:0661d2c3f1a2b49f0c1e7a55d3b8e4`.
    pub fn id(&self) -> &str {
        self.id.as_str()
    }

    /// Whether it refers to a tensor, a plan or a result.
    pub fn kind(&self) -> Kind {
        self.id.kind
    }

    /// The name of the client that holds this pointer.
    pub fn owner(&self) -> &str {
        &self.client.owner
    }

    /// Where the object is.
    pub fn location(&self) -> Location {
        Location(self.client.clone())
    }

    /// The object's tags, sorted.
    pub fn tags(&self) -> &[String] {
        &self.tags
    }

    /// A tensor's element type. A result's is known after [`Pointer::wait`] or a get.
    pub fn dtype(&self) -> Option<DType> {
        self.tensor().map(|descriptor| descriptor.dtype)
    }

    /// A tensor's shape. A result's is known after [`Pointer::wait`] or a get.
    pub fn shape(&self) -> Option<&[i64]> {
        self.tensor().map(|descriptor| descriptor.shape.as_slice())
    }

    /// A plan's signature.
    pub fn signature(&self) -> Option<&Signature> {
        self.descriptor.get()?.signature.as_deref()
    }

    pub(super) fn tensor(&self) -> Option<&Arc<Descriptor>> {
        self.descriptor.get().filter(|_| self.kind() != Kind::Plan)
    }

    /// Whether dropping this pointer deletes the object.
    pub fn garbage_collect(&self) -> bool {
        self.collects.load(Ordering::Acquire)
    }

    /// Turning this on makes this client the object's owner: the object goes when the pointer is
    /// dropped or the client dies. Turning it off publishes the object.
    pub fn set_garbage_collect(&self, collect: bool) -> Result<()> {
        if collect != self.garbage_collect() {
            // A silent server shows here, where the wait can still be given up.
            self.info()?;
        }
        self.change_terms(collect)
    }

    /// It is never given up, since an object on a lease that nobody renews would be lost.
    pub(in crate::remote) fn change_terms(&self, collect: bool) -> Result<()> {
        let client = &self.client;
        client.check_open()?;
        let _alone = lock(&self.changing);
        if collect == self.garbage_collect() {
            return Ok(());
        }
        client.check_present(&self.id)?;
        let (terms, deadline) = (client.terms(!collect), Deadline::new(None, None));
        if !client.engine.set_terms(&self.id, &terms, &deadline)? {
            return Err(client.missing(&self.id));
        }
        match collect {
            true => client.renewer.own(&self.id),
            false => client.renewer.disown(&self.id),
        }
        self.collects.store(collect, Ordering::Release);
        Ok(())
    }

    /// Asks the location about the object now, without waiting for its call.
    pub fn info(&self) -> Result<Info> {
        self.client.check_present(&self.id)?;
        let deadline = self.client.deadline(None);
        let record = self.client.engine.look_up(&self.id, false, &deadline)?;
        let Record {
            owner,
            published,
            progress,
            ..
        } = record.ok_or_else(|| self.client.missing(&self.id))?;
        let (state, nbytes) = match progress {
            Progress::Pending { .. } => (State::Pending, 0),
            Progress::Failed(error) => (State::Failed(error), 0),
            Progress::Ready(content) => (
                State::Ready,
                self.descriptor.get_or_init(|| content.descriptor).nbytes,
            ),
        };
        Ok(Info {
            state,
            owner,
            published,
            nbytes,
        })
    }

    /// Deletes the object, whoever owns it. Calls that are already queued on it still run.
    pub fn delete(&self) -> Result<()> {
        self.client.check_present(&self.id)?;
        let (ids, deadline) = (slice::from_ref(&self.id), self.client.deadline(None));
        let deleted = self.client.engine.delete(ids, &deadline)?;
        self.client.renewer.disown(&self.id);
        match deleted {
            0 => Err(self.client.missing(&self.id)),
            _ => Ok(()),
        }
    }

    pub(super) fn check_plan(&self) -> Result<()> {
        if self.kind() != Kind::Plan {
            bail!(Invalid, "{} is a tensor, not a plan", self.id);
        }
        Ok(())
    }
}

impl Drop for Pointer {
    fn drop(&mut self) {
        if self.garbage_collect() && !self.client.is_inherited() {
            self.client.renewer.release(&self.id);
        }
    }
}

impl fmt::Debug for Pointer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Pointer")
            .field("id", &self.id())
            .field("location", &self.client.name)
            .field("owner", &self.owner())
            .field("tags", &self.tags)
            .field("garbage_collect", &self.garbage_collect())
            .finish()
    }
}
