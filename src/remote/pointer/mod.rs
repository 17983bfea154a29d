//! Pointers to the objects at a location.

mod call;
mod wait;

use std::{
    fmt, slice,
    sync::{
        Arc, Mutex, OnceLock,
        atomic::{AtomicBool, Ordering},
    },
    time::{Duration, Instant},
};

use wait::Waiting;

use super::{
    Kind, Location, Plan, Signature,
    engine::{Descriptor, Progress, Record},
    id::Id,
    interrupt::shielded,
    location::Client,
    lock,
};
use crate::{
    DType, Tensor,
    copy::Compact,
    error::{Error, Result, bail},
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
/// A `timeout` limits the wait for a result's call, and `None` has no limit. After
/// [`Timeout`](crate::ErrorKind::Timeout) nothing has changed, so a long wait can be made of short
/// ones. Once the location has had no worker, or its server has been out of reach, for the whole
/// network timeout, the error is [`Unavailable`](crate::ErrorKind::Unavailable) instead.
pub struct Pointer {
    client: Arc<Client>,
    id: Id,
    tags: Vec<String>,
    collects: AtomicBool,
    /// Held while `collects` and the object's terms change together.
    changing: Mutex<()>,
    /// Known once the object has been seen ready.
    descriptor: OnceLock<Arc<Descriptor>>,
    waiting: Mutex<Waiting>,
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
            client.keeper.own(&id);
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

    pub(super) fn found(client: &Arc<Client>, record: Record) -> Self {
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

    fn tensor(&self) -> Option<&Arc<Descriptor>> {
        self.descriptor.get().filter(|_| self.kind() != Kind::Plan)
    }

    /// Whether dropping this pointer deletes the object.
    pub fn garbage_collect(&self) -> bool {
        self.collects.load(Ordering::Acquire)
    }

    /// Turning this on makes this client the object's owner: the object goes when the pointer is
    /// dropped or the client dies. Turning it off publishes the object.
    pub fn set_garbage_collect(&self, collect: bool) -> Result<()> {
        let client = &self.client;
        client.check_open()?;
        let _alone = lock(&self.changing);
        if collect == self.garbage_collect() {
            return Ok(());
        }
        client.check_present(&self.id)?;
        if !shielded(|| client.engine.set_terms(&self.id, &client.terms(!collect)))? {
            return Err(client.missing(&self.id));
        }
        match collect {
            true => client.keeper.own(&self.id),
            false => client.keeper.disown(&self.id),
        }
        self.collects.store(collect, Ordering::Release);
        Ok(())
    }

    /// Asks the location about the object now, without waiting for its call.
    pub fn info(&self) -> Result<Info> {
        self.client.check_present(&self.id)?;
        let record = self.client.engine.look_up(&self.id, false, None)?;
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

    /// Waits until the object is ready, and gives its call's failure, without getting it.
    pub fn wait(&self, timeout: Option<Duration>) -> Result<()> {
        self.content(timeout, false).map(drop)
    }

    /// A copy of the tensor, which stays at its location.
    pub fn get(&self, timeout: Option<Duration>) -> Result<Tensor> {
        if self.kind() == Kind::Plan {
            bail!(
                Invalid,
                "{} is a plan, not a tensor; fetch it instead",
                self.id
            );
        }
        let data = self.read(timeout)?;
        Ok(match self.client.engine.url() {
            Some(_) => data.into_tensor(),
            None => Compact::copy(data.tensor())?.into_tensor(),
        })
    }

    /// Gets the tensor and deletes it at its location. Of several takers one succeeds, and after a
    /// failure the tensor is still there.
    pub fn take(&self, timeout: Option<Duration>) -> Result<Tensor> {
        let tensor = self.get(timeout)?;
        self.remove_exclusively()?;
        Ok(tensor)
    }

    /// A copy of the plan, with this pointer's tags. The plan stays at its location.
    pub fn fetch(&self) -> Result<Plan> {
        self.check_plan()?;
        let plan = Plan::from_model(self.read(None)?).map_err(|error| error.context(&self.id))?;
        plan.with_tags(&self.tags)
    }

    /// Moves the object, through this process, and gives its pointer at the other location, with a
    /// new id and the same tags and garbage-collect flag. After a failure it is where it was.
    pub fn move_to(&self, to: &Location, timeout: Option<Duration>) -> Result<Self> {
        to.0.check_open()?;
        let data = self.read(timeout)?;
        let signature = self
            .descriptor
            .get()
            .and_then(|known| known.signature.as_ref());
        let moved =
            to.0.put(&data, signature, self.tags.clone(), !self.garbage_collect())?;
        self.remove_exclusively()
            .inspect_err(|_| to.0.keeper.discard(&moved.id))?;
        Ok(moved)
    }

    /// Deletes the object, whoever owns it. Calls that are already queued on it still run.
    pub fn delete(&self) -> Result<()> {
        self.client.check_present(&self.id)?;
        let deleted = self.client.engine.delete(slice::from_ref(&self.id), None)?;
        self.client.keeper.disown(&self.id);
        match deleted {
            0 => Err(self.client.missing(&self.id)),
            _ => Ok(()),
        }
    }

    fn check_plan(&self) -> Result<()> {
        if self.kind() != Kind::Plan {
            bail!(Invalid, "{} is a tensor, not a plan", self.id);
        }
        Ok(())
    }

    /// The whole object. Inside this process it is the engine's own memory.
    fn read(&self, timeout: Option<Duration>) -> Result<Compact> {
        let content = self.content(timeout, true)?;
        let data = self.client.engine.read(&self.id, content)?;
        data.ok_or_else(|| self.client.missing(&self.id))
    }

    /// Once the claim is won the caller has the only copy, so nothing after it may fail.
    fn remove_exclusively(&self) -> Result<()> {
        let Client { engine, keeper, .. } = &*self.client;
        if !shielded(|| engine.claim(&self.id))? {
            return Err(self.client.missing(&self.id));
        }
        match shielded(|| engine.delete(slice::from_ref(&self.id), Some(Instant::now()))) {
            Ok(_) => keeper.disown(&self.id),
            Err(_) => keeper.discard(&self.id),
        }
        Ok(())
    }
}

impl Drop for Pointer {
    fn drop(&mut self) {
        if self.garbage_collect() && !self.client.is_inherited() {
            self.client.keeper.release(&self.id);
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
