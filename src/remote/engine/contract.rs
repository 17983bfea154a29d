//! What an engine does for a location. Every engine keeps these rules:
//!
//! - An object never changes once it is ready, and an id is never used twice.
//! - A call is queued when its last input is ready, so a worker never waits for one. A call whose
//!   input fails or is lost fails too, and one whose results are all deleted is dropped.
//! - Deleting an object that calls still need only hides it, until the last of them is done.
//! - A call's results are committed together, by the first worker to finish it.

use std::{
    collections::HashSet,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use crate::{
    DType, Flags, Tensor,
    copy::Compact,
    error::{Error, Result},
    plan::Signature,
    remote::id::Id,
    tensor::Blank,
    wait::Deadline,
};

/// The longest that one wait at an engine lasts. Between two, a waiter looks for other news.
pub(in crate::remote) const SLICE: Duration = Duration::from_millis(250);

/// How many times in a lease its holder renews it.
pub(in crate::remote) const RENEWALS: u32 = 4;

/// How long a renewal lasts: until the next is due, through a pause of a whole lease, and a little more.
pub(in crate::remote) fn lifetime(lease: Duration) -> Duration {
    lease + lease / (RENEWALS - 1)
}

/// What an engine can do, where engines differ.
#[derive(Clone, Copy)]
pub struct Abilities {
    /// It keeps the very memory that it is given, and gives that back, so its callers copy.
    pub shares_memory: bool,
    /// It outlives its clients. Their objects need leases, and it may be slow or out of reach.
    pub outlives_clients: bool,
    /// Other processes can run its calls. Otherwise nothing does unless this one sees to it.
    pub has_outside_workers: bool,
}

/// What an object holds. A plan is the bytes of its model, with a signature, and a bundle is bytes too.
#[derive(Debug, Clone)]
pub(in crate::remote) struct Descriptor {
    pub dtype: DType,
    pub flags: Flags,
    pub shape: Vec<i64>,
    pub nbytes: u64,
    pub signature: Option<Arc<Signature>>,
    pub is_bundle: bool,
    /// The worker that has the elements, if the location has only this description.
    pub holder: Option<Arc<str>>,
}

impl Descriptor {
    pub fn of(tensor: &Tensor, signature: Option<&Arc<Signature>>) -> Self {
        Self {
            dtype: tensor.dtype(),
            flags: tensor.flags().without(Flags::READ_ONLY),
            shape: tensor.shape().to_vec(),
            nbytes: tensor.nbytes(),
            signature: signature.cloned(),
            is_bundle: false,
            holder: None,
        }
    }
}

/// An object on its way to an engine, which may keep its memory.
pub(in crate::remote) struct Parcel<'a> {
    pub descriptor: Arc<Descriptor>,
    pub data: &'a Compact,
    pub tags: Vec<String>,
}

/// A call of the plan `operands[0]` on the rest. The plan is there again for each optional input that
/// is left out before one that is given.
#[derive(Clone)]
pub(in crate::remote) struct Call {
    pub operands: Vec<Id>,
    pub results: Vec<Id>,
    /// A worker of 0.1.0 would fail it, whatever the format of its operands.
    pub is_new_kind: bool,
    /// The worker that holds some of its inputs, and alone can run it.
    pub holder: Option<Arc<str>>,
}

/// The most bytes of inputs that come with a call.
pub(in crate::remote) const MOST_GIVEN: u64 = 64 << 10;

/// What became of a call.
pub(in crate::remote) enum Called {
    /// The operand at this position is not there.
    Missing(usize),
    /// With how its first result ended, if that was waited for and came.
    Recorded(Option<Progress>),
}

/// What a location knows of a tensor that a worker holds.
pub(in crate::remote) struct Notice {
    pub id: Id,
    pub descriptor: Arc<Descriptor>,
    pub tags: Vec<String>,
}

impl Call {
    pub fn name(&self) -> String {
        format!("call:{}", self.results[0].digits())
    }
}

/// An object that is ready.
#[derive(Clone)]
pub(in crate::remote) struct Content {
    pub descriptor: Arc<Descriptor>,
    /// The elements, if they came along; otherwise [`Engine::read`] gets them.
    pub data: Option<Compact>,
    pub chunking: Chunking,
}

/// The pieces that [`Engine::read`] will find.
#[derive(Clone, Copy, Default)]
pub(in crate::remote) struct Chunking {
    /// The size of each, or 0 if there are none.
    pub bytes: u32,
    /// Whether they are spread over several keys.
    pub in_parts: bool,
}

/// Whether a location has a worker for a call.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::remote) enum Service {
    None,
    Served,
    /// Its workers are all too old to read the call's operands.
    Outdated,
}

#[derive(Clone)]
pub(in crate::remote) enum Progress {
    /// A result whose call has not finished.
    Pending(Service),
    Ready(Content),
    /// A result whose call failed, or an object that is damaged.
    Failed(Arc<Error>),
}

pub(in crate::remote) struct Record {
    pub id: Id,
    pub owner: String,
    pub tags: Vec<String>,
    pub published: bool,
    pub progress: Progress,
}

/// On what terms an object is kept.
pub(in crate::remote) struct Terms<'a> {
    pub owner: &'a str,
    pub lease: Duration,
    /// Whether it stays without being renewed.
    pub published: bool,
}

/// A worker, as its engine knows it.
pub(in crate::remote) struct WorkerSpec {
    pub name: String,
    pub lease: Duration,
    /// It takes calls only while the location has no other kind of worker.
    pub stand_in: bool,
    /// Whether it has ever held a tensor. It then leaves the calls on no such tensor to any other kind of worker.
    pub has_held: AtomicBool,
}

impl WorkerSpec {
    pub fn is_holder(&self) -> bool {
        self.has_held.load(Ordering::Acquire)
    }
}

/// One delivery of a call to a worker.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(in crate::remote) struct Delivery {
    pub call: String,
    /// Its place in the engine's queue.
    pub entry: String,
    /// That of the worker that has it.
    pub lease: Duration,
}

pub(in crate::remote) struct Job {
    pub delivery: Delivery,
    pub plan: Id,
    pub inputs: Vec<(Id, Result<Content>)>,
}

/// One location at an engine, as its clients use it.
pub(in crate::remote) trait Engine: Queue {
    fn abilities(&self) -> Abilities;

    /// The server's address without credentials, to show to users.
    fn url(&self) -> Option<&str>;

    /// What was found on opening that endangers the location's objects.
    fn warning(&self) -> Option<&str> {
        None
    }

    /// The URL that opened it, less its password.
    fn public_url(&self) -> Option<&str> {
        None
    }

    /// The digits that end the ids of what this client sends, by which an access list can tell them from others'.
    fn mark(&self) -> &str {
        ""
    }

    fn put(&self, id: &Id, parcel: &Parcel, terms: &Terms, deadline: &Deadline) -> Result<()>;

    /// An object's record, if it is there. A call that can no longer finish is failed on the way.
    fn look_up(&self, id: &Id, with_data: bool, deadline: &Deadline) -> Result<Option<Record>>;

    /// Waits for a result's call to end, for up to a [`SLICE`]. `None` says nothing: the caller
    /// should look it up.
    fn wait(&self, id: &Id, deadline: &Deadline) -> Result<Option<Progress>>;

    /// Waits for any of these results' calls to end, for up to `limit`, and gives those that may have.
    fn wait_any(&self, ids: &[Id], limit: Duration) -> Result<HashSet<Id>>;

    /// The whole of an object, hidden or not, or `None` if it went away meanwhile. It may be put in `room`, which is
    /// then of its size.
    fn read(
        &self,
        id: &Id,
        content: Content,
        room: Option<Blank>,
        deadline: &Deadline,
    ) -> Result<Option<Compact>>;

    /// The objects that have all the tags, in any order.
    fn search(&self, tags: &[String], deadline: &Deadline) -> Result<Vec<Record>>;

    /// Wins the right to delete an object, which only one of several claimants does.
    fn claim(&self, id: &Id, deadline: &Deadline) -> Result<bool>;

    /// Deletes objects, and counts those that were there, or that may have been.
    fn delete(&self, ids: &[Id], deadline: &Deadline) -> Result<usize>;

    /// Extends the leases of objects, and of the calls that will make them.
    fn renew(&self, ids: &[Id], lease: Duration, deadline: &Deadline) -> Result<()>;

    /// Goes on with the work that a change left unfinished when its time was up, and says whether
    /// some is still left. A change at one end of a chain of calls reaches all of them.
    fn catch_up(&self, _: &Deadline) -> Result<bool> {
        Ok(false)
    }

    /// Changes an object's terms, if it is there.
    fn set_terms(&self, id: &Id, terms: &Terms, deadline: &Deadline) -> Result<bool>;

    /// Records a call, with those of its operands that are `given` as hidden objects. If it `waits`, it may go on
    /// as [`Engine::wait`] does for the first result.
    fn call(
        &self,
        call: &Call,
        given: &[(Id, Compact)],
        terms: &Terms,
        waits: bool,
        deadline: &Deadline,
    ) -> Result<Called>;
}

/// What only workers ask of a location.
pub(in crate::remote) trait Queue: Send + Sync {
    /// The content of a plan that a job names, hidden or not.
    fn plan(&self, id: &Id) -> Result<Option<Content>>;

    /// Announces a live worker, hands on the calls of dead ones, and says whether the call that
    /// this one is `running`, if it names one, is still wanted.
    fn heartbeat(&self, worker: &WorkerSpec, running: &str, deadline: &Deadline) -> Result<bool>;

    /// Waits for a call, for up to a [`SLICE`] or until `stop` holds. With `recover`, calls that
    /// the worker was given and did not finish are first queued again.
    fn next(&self, worker: &WorkerSpec, recover: bool, stop: &AtomicBool) -> Result<Option<Job>>;

    /// Makes every waiting [`Queue::next`] look at `stop`, where that can be done.
    fn wake(&self) {}

    /// Commits a call's outputs, or its failure, unless another worker did or nobody wants them.
    fn finish(&self, delivery: &Delivery, outcome: Result<&[Compact], &Error>) -> Result<()>;

    /// Describes tensors that a worker holds, for its lease, in place of whatever has their ids.
    fn advertise(
        &self,
        worker: &WorkerSpec,
        held: &[Arc<Notice>],
        deadline: &Deadline,
    ) -> Result<()>;

    /// Removes such descriptions, and fails the calls that need them.
    fn retract(&self, held: &[Arc<Notice>], deadline: &Deadline) -> Result<()>;

    fn leave(&self, worker: &WorkerSpec) -> Result<()>;
}
