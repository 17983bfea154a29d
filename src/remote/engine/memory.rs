//! The engine inside this process. Its locations last as long as the process, and need no leases:
//! an owner cannot die alone.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BinaryHeap, HashMap, HashSet},
    mem,
    sync::{
        Arc, Condvar, Mutex,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use super::contract::{
    Abilities, Call, Called, Chunking, Content, Delivery, Descriptor, Engine, Job, Notice, Parcel,
    Progress, Queue, Record, SLICE, Service, Terms, WorkerSpec,
};
use crate::{
    copy::Compact,
    error::{Error, Result, error},
    heap::{self, Grow},
    remote::id::Id,
    sync::{lock, wait_while},
    sys::fork::PerProcess,
    tensor::Blank,
    wait::{Deadline, TICK},
};

/// By name. A forked child starts afresh, as it lacks its parent's workers.
static LOCATIONS: PerProcess<Mutex<BTreeMap<String, Arc<Memory>>>> = PerProcess::new();

#[derive(Default)]
pub(super) struct Memory {
    table: Mutex<Holdings>,
    /// For those that wait for a result.
    settled: Condvar,
    /// For workers.
    queued: Condvar,
}

/// Deleting an object and ending a call cannot fail, so `queues` and `ended` have room for every call.
#[derive(Default)]
struct Holdings {
    objects: HashMap<Id, Object>,
    tagged: HashMap<String, HashSet<Id>>,
    /// Each with the number of its distinct operands that are still pending.
    calls: HashMap<u64, (Call, usize)>,
    /// The calls that are ready and that no worker has, oldest first, by the worker that holds their inputs. One
    /// that has ended is skipped.
    queues: HashMap<Option<Arc<str>>, BinaryHeap<Reverse<u64>>>,
    /// The calls whose operands are yet to be swept.
    ended: Vec<Call>,
    calls_made: u64,
    /// The names of the workers that are not stand-ins, and hold no tensor.
    workers: HashSet<String>,
}

struct Object {
    record: Record,
    /// The call that makes it, if it is a result.
    source: Option<u64>,
    needed_by: HashSet<u64>,
    claimed: bool,
    hidden: bool,
}

impl Memory {
    pub fn open(name: &str) -> Result<Arc<Self>> {
        let mut locations = lock(LOCATIONS.get());
        // Forgetting the unused ones only as the count doubles keeps an open cheap.
        if locations.len().is_power_of_two() {
            locations.retain(|_, location| {
                Arc::strong_count(location) > 1 || !lock(&location.table).objects.is_empty()
            });
        }
        heap::need(heap::ITEM)?;
        Ok(locations.entry(name.into()).or_default().clone())
    }
}

impl Object {
    fn new(id: &Id, progress: Progress, tags: Vec<String>, terms: &Terms) -> Self {
        Self {
            record: Record {
                id: id.clone(),
                owner: terms.owner.into(),
                tags,
                published: terms.published,
                progress,
            },
            source: None,
            needed_by: HashSet::new(),
            claimed: false,
            hidden: false,
        }
    }

    fn record(&self) -> Result<Record> {
        let record = &self.record;
        Ok(Record {
            id: record.id.clone(),
            owner: record.owner.clone(),
            tags: heap::strings(&record.tags)?,
            published: record.published,
            progress: record.progress.clone(),
        })
    }

    fn is_pending(&self) -> bool {
        matches!(self.record.progress, Progress::Pending(_))
    }
}

fn ready(descriptor: Arc<Descriptor>, data: &Compact) -> Progress {
    Progress::Ready(Content {
        descriptor,
        data: Some(data.clone()),
        chunking: Chunking::default(),
    })
}

impl Holdings {
    fn visible(&mut self, id: &Id) -> Option<&mut Object> {
        self.objects.get_mut(id).filter(|object| !object.hidden)
    }

    fn content(&self, id: &Id) -> Option<Content> {
        match &self.objects.get(id)?.record.progress {
            Progress::Ready(content) => Some(content.clone()),
            _ => None,
        }
    }

    fn insert(&mut self, id: &Id, object: Object, tags: &[String]) -> Result<()> {
        self.objects.grow(1)?.insert(id.clone(), object);
        let outcome = tags.iter().try_for_each(|tag| {
            let ids = self.tagged.grow(1)?.entry(tag.clone()).or_default();
            ids.grow(1).map(|ids| _ = ids.insert(id.clone()))
        });
        outcome.inspect_err(|_| _ = self.delete(id))
    }

    fn delete(&mut self, id: &Id) -> bool {
        let Some(object) = self.visible(id) else {
            return false;
        };
        object.hidden = true;
        for tag in mem::take(&mut object.record.tags) {
            if let Some(ids) = self.tagged.get_mut(&tag) {
                ids.remove(id);
                if ids.is_empty() {
                    self.tagged.remove(&tag);
                }
            }
        }
        self.remove_if_unused(id);
        self.sweep();
        true
    }

    /// Removes an object that is hidden and not needed, and ends a call that has no result left.
    fn remove_if_unused(&mut self, id: &Id) {
        let unused = |object: &Object| object.hidden && object.needed_by.is_empty();
        if self.objects.get(id).is_some_and(unused)
            && let Some(source) = self.objects.remove(id).and_then(|object| object.source)
            && let Some((call, _)) = self.calls.get(&source)
            && !call.results.iter().any(|id| self.objects.contains_key(id))
        {
            self.end(source);
        }
    }

    /// Removes what only the ended calls needed.
    fn sweep(&mut self) {
        while let Some(call) = self.ended.pop() {
            call.operands
                .iter()
                .for_each(|id| self.remove_if_unused(id));
        }
    }

    /// Takes the memory for a new call, and for ending it.
    fn make_room(&mut self, call: &Call) -> Result<()> {
        let count = self.calls.grow(1)?.len() + 1;
        self.queues
            .grow(1)?
            .entry(call.holder.clone())
            .or_default()
            .grow(count)?;
        self.ended.grow(count)?;
        self.objects.grow(call.results.len())?;
        for id in &call.operands {
            if let Some(object) = self.objects.get_mut(id) {
                heap::need(heap::ITEM)?;
                object.needed_by.grow(1)?;
            }
        }
        heap::need(call.results.len() * heap::ITEM)
    }

    fn end(&mut self, number: u64) {
        let Some((call, _)) = self.calls.remove(&number) else {
            return;
        };
        for operand in &call.operands {
            if let Some(object) = self.objects.get_mut(operand) {
                object.needed_by.remove(&number);
            }
        }
        self.ended.push(call);
    }

    fn succeed(&mut self, number: u64, outputs: Vec<Progress>) {
        self.end(number);
        let results = self.ended.iter().flat_map(|call| &call.results);
        for (id, output) in results.zip(outputs) {
            let Some(result) = self.objects.get_mut(id) else {
                continue;
            };
            result.record.progress = output;
            for &next in &result.needed_by {
                if let Some((call, waiting)) = self.calls.get_mut(&next) {
                    *waiting -= 1;
                    if let (0, Some(queue)) = (*waiting, self.queues.get_mut(&call.holder)) {
                        queue.push(Reverse(next));
                    }
                }
            }
        }
        self.sweep();
    }

    fn fail(&mut self, number: u64, error: &Arc<Error>) {
        self.end(number);
        let mut failed = 0;
        while let Some(call) = self.ended.get_mut(failed) {
            for id in mem::take(&mut call.results) {
                if let Some(result) = self.objects.get_mut(&id) {
                    result.record.progress = Progress::Failed(error.clone());
                    for next in mem::take(&mut result.needed_by) {
                        self.end(next);
                    }
                }
            }
            failed += 1;
        }
        self.sweep();
    }
}

impl Engine for Memory {
    fn abilities(&self) -> Abilities {
        Abilities {
            shares_memory: true,
            outlives_clients: false,
            has_outside_workers: false,
        }
    }

    fn url(&self) -> Option<&str> {
        None
    }

    fn put(&self, id: &Id, parcel: &Parcel, terms: &Terms, _: &Deadline) -> Result<()> {
        let progress = ready(parcel.descriptor.clone(), parcel.data);
        let object = Object::new(id, progress, heap::strings(&parcel.tags)?, terms);
        lock(&self.table).insert(id, object, &parcel.tags)
    }

    fn look_up(&self, id: &Id, _: bool, _: &Deadline) -> Result<Option<Record>> {
        let mut table = lock(&self.table);
        table.visible(id).map(|object| object.record()).transpose()
    }

    fn wait(&self, id: &Id, deadline: &Deadline) -> Result<Option<Progress>> {
        let limit = deadline.remaining().min(TICK);
        let mut table = wait_while(&self.settled, &self.table, limit, |table| {
            table.visible(id).is_some_and(|object| object.is_pending())
        });
        let settled = table.visible(id).filter(|object| !object.is_pending());
        Ok(settled.map(|object| object.record.progress.clone()))
    }

    fn wait_any(&self, ids: &[Id], limit: Duration) -> Result<HashSet<Id>> {
        let is_pending =
            |table: &mut Holdings, id| table.visible(id).is_some_and(|it| it.is_pending());
        let all_pending = |table: &mut Holdings| ids.iter().all(|id| is_pending(table, id));
        let mut table = wait_while(&self.settled, &self.table, limit, all_pending);
        Ok((ids.iter().filter(|id| !is_pending(&mut table, id)).cloned()).collect())
    }

    fn read(
        &self,
        _: &Id,
        content: Content,
        _: Option<Blank>,
        _: &Deadline,
    ) -> Result<Option<Compact>> {
        Ok(content.data)
    }

    fn search(&self, tags: &[String], _: &Deadline) -> Result<Vec<Record>> {
        let table = lock(&self.table);
        let indexes = tags.iter().map(|tag| table.tagged.get(tag));
        let matches = |id| {
            let object = table.objects.get(id)?;
            (!object.hidden && tags.iter().all(|tag| object.record.tags.contains(tag)))
                .then(|| object.record())
        };
        match indexes.min_by_key(|ids| ids.map_or(0, HashSet::len)) {
            Some(rarest) => heap::try_collect(rarest.into_iter().flatten().filter_map(matches)),
            None => heap::try_collect(table.objects.keys().filter_map(matches)),
        }
    }

    fn claim(&self, id: &Id, _: &Deadline) -> Result<bool> {
        let claim = |object: &mut Object| !mem::replace(&mut object.claimed, true);
        Ok(lock(&self.table).visible(id).is_some_and(claim))
    }

    fn delete(&self, ids: &[Id], _: &Deadline) -> Result<usize> {
        let mut table = lock(&self.table);
        let count = ids.iter().filter(|id| table.delete(id)).count();
        self.settled.notify_all();
        Ok(count)
    }

    fn renew(&self, _: &[Id], _: Duration, _: &Deadline) -> Result<()> {
        Ok(())
    }

    fn set_terms(&self, id: &Id, terms: &Terms, _: &Deadline) -> Result<bool> {
        let mut table = lock(&self.table);
        let Some(object) = table.visible(id) else {
            return Ok(false);
        };
        object.record.owner = terms.owner.into();
        object.record.published = terms.published;
        Ok(true)
    }

    fn call(
        &self,
        call: &Call,
        given: &[(Id, Compact)],
        terms: &Terms,
        _: bool,
        _: &Deadline,
    ) -> Result<Called> {
        let (operands, results) = (&call.operands, &call.results);
        let mut table = lock(&self.table);
        let is_given = |id: &Id| given.iter().any(|(own, _)| own == id);
        if let Some(missing) = operands
            .iter()
            .position(|id| table.visible(id).is_none() && !is_given(id))
        {
            return Ok(Called::Missing(missing));
        }
        let added = given.iter().try_for_each(|(id, data)| {
            let progress = ready(Descriptor::of(data.tensor(), None).into(), data);
            table.insert(
                id,
                Object {
                    hidden: true,
                    ..Object::new(id, progress, Vec::new(), terms)
                },
                &[],
            )
        });
        added
            .and_then(|()| table.make_room(call))
            .inspect_err(|_| given.iter().for_each(|(id, _)| table.remove_if_unused(id)))?;
        table.calls_made += 1;
        let number = table.calls_made;
        let (mut waiting, mut failure) = (0, None);
        for id in operands {
            if let Some(object) = table.objects.get_mut(id)
                && object.needed_by.insert(number)
            {
                match &object.record.progress {
                    Progress::Pending(_) => waiting += 1,
                    Progress::Failed(error) => failure = Some(error.clone()),
                    Progress::Ready(_) => {}
                }
            }
        }
        for id in results {
            let mut result = Object::new(id, Progress::Pending(Service::Served), Vec::new(), terms);
            result.source = Some(number);
            table.objects.insert(id.clone(), result);
        }
        table.calls.insert(number, (call.clone(), waiting));
        if let Some(error) = failure {
            table.fail(number, &error);
        } else if let (0, Some(queue)) = (waiting, table.queues.get_mut(&call.holder)) {
            queue.push(Reverse(number));
            drop(table);
            self.queued.notify_all();
        }
        Ok(Called::Recorded(None))
    }
}

impl Queue for Memory {
    fn plan(&self, id: &Id) -> Result<Option<Content>> {
        Ok(lock(&self.table).content(id))
    }

    fn heartbeat(&self, worker: &WorkerSpec, running: &str, _: &Deadline) -> Result<bool> {
        let mut table = lock(&self.table);
        if worker.is_holder() {
            table.workers.remove(&worker.name);
            self.queued.notify_all();
        } else if !worker.stand_in {
            table.workers.insert(worker.name.clone());
        }
        let is_running = |(call, _): &(Call, _)| running.ends_with(call.results[0].digits());
        Ok(running.is_empty() || table.calls.values().any(is_running))
    }

    fn next(&self, worker: &WorkerSpec, _: bool, stop: &AtomicBool) -> Result<Option<Job>> {
        let stopping = || stop.load(Ordering::Acquire);
        let own = || worker.is_holder().then(|| worker.name.as_str().into());
        let idle = |table: &Holdings| {
            table.queues.get(&own()).is_none_or(BinaryHeap::is_empty)
                || (worker.stand_in && !table.workers.is_empty())
        };
        let mut table = wait_while(&self.queued, &self.table, SLICE, |table| {
            idle(table) && !stopping()
        });
        if idle(&table) || stopping() {
            return Ok(None);
        }
        let oldest = table.queues.get_mut(&own()).and_then(BinaryHeap::pop);
        Ok(oldest.and_then(|Reverse(number)| {
            let (call, _) = table.calls.get(&number)?;
            let input = |id: &Id| {
                let unready = || error!(Internal, "{id} is not ready");
                (id.clone(), table.content(id).ok_or_else(unready))
            };
            Some(Job {
                delivery: Delivery {
                    call: call.name(),
                    entry: number.to_string(),
                    lease: worker.lease,
                },
                plan: call.operands[0].clone(),
                inputs: call.operands[1..].iter().map(input).collect(),
            })
        }))
    }

    fn wake(&self) {
        // Taking the lock orders this after a waiter's look at its flag.
        drop(lock(&self.table));
        self.queued.notify_all();
    }

    fn finish(&self, delivery: &Delivery, outcome: Result<&[Compact], &Error>) -> Result<()> {
        let number = delivery.entry.parse().unwrap_or_default();
        let content =
            |output: &Compact| ready(Arc::new(Descriptor::of(output.tensor(), None)), output);
        let outcome = match outcome {
            Ok(outputs) => Ok(heap::collect(outputs.iter().map(content))?),
            Err(error) => Err(Arc::new(error.clone())),
        };
        let mut table = lock(&self.table);
        match outcome {
            Ok(outputs) => table.succeed(number, outputs),
            Err(error) => table.fail(number, &error),
        }
        let more = table.queues.values().any(|queue| !queue.is_empty());
        drop(table);
        self.settled.notify_all();
        if more {
            self.queued.notify_all();
        }
        Ok(())
    }

    fn advertise(&self, worker: &WorkerSpec, held: &[Arc<Notice>], _: &Deadline) -> Result<()> {
        let (mut table, terms) = (
            lock(&self.table),
            Terms {
                owner: &worker.name,
                lease: worker.lease,
                published: false,
            },
        );
        for Notice {
            id,
            descriptor,
            tags,
        } in held.iter().map(Arc::as_ref)
        {
            if !table.objects.contains_key(id) {
                let content = Content {
                    descriptor: descriptor.clone(),
                    data: None,
                    chunking: Chunking::default(),
                };
                table.insert(
                    id,
                    Object::new(id, Progress::Ready(content), heap::strings(tags)?, &terms),
                    tags,
                )?;
            }
        }
        Ok(())
    }

    fn retract(&self, held: &[Arc<Notice>], _: &Deadline) -> Result<()> {
        let mut table = lock(&self.table);
        for Notice { id, .. } in held.iter().map(Arc::as_ref) {
            let error = Arc::new(error!(Remote, "its input {id} is no longer held"));
            for number in table
                .objects
                .get_mut(id)
                .map(|object| mem::take(&mut object.needed_by))
                .unwrap_or_default()
            {
                table.fail(number, &error);
            }
            table.delete(id);
        }
        self.settled.notify_all();
        Ok(())
    }

    fn leave(&self, worker: &WorkerSpec) -> Result<()> {
        let mut table = lock(&self.table);
        table.workers.remove(&worker.name);
        table.queues.remove(&Some(worker.name.as_str().into()));
        self.queued.notify_all();
        Ok(())
    }
}
