//! The engine on Valkey or Redis, single or cluster. docs/remote-format.md describes its keys.

mod channel;
mod chunks;
mod descriptor;
mod escape;
mod eviction;
#[cfg(fuzzing)]
pub mod fuzzing;
mod jobs;
mod link;
mod resp;
mod script;
mod tls;
mod trust;
mod url;

use std::{
    collections::HashSet,
    slice,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    thread,
    time::{Duration, Instant},
};

use chunks::{Split, Staging};
use escape::{escape, unescape};
use link::Link;
use resp::{Connection, Fault, Reply};
use ring::digest::SHA256;
use script::Script;

use super::contract::{
    Abilities, Call, Called, Chunking, Content, Descriptor, Engine, Parcel, Progress, Record,
    SLICE, Service, Terms, lifetime,
};
use crate::{
    copy::Compact,
    error::{Error, ErrorKind, Result, bail},
    heap::{self, Grow},
    plan::name,
    remote::{
        background::spawn,
        id::{Id, unique},
    },
    sys::fork::Process,
    tensor::Blank,
    wait::{Deadline, TICK},
};

/// The most ids that a script is given.
const BATCH: usize = 256;

/// One location's keys, and the link to the server that has them.
#[derive(Clone)]
pub(super) struct Valkey {
    link: Arc<Link>,
    /// What each of the location's keys starts with.
    prefix: String,
    gate: String,
    notes: Arc<Notes>,
    warning: Option<String>,
    mark: String,
}

/// What this client has learnt about the location.
#[derive(Default)]
struct Notes {
    /// One of its changes left chores, and had no time to finish them.
    behind: AtomicBool,
    /// The queue of format 2 exists, so that a worker can wait on it.
    second_queue: AtomicBool,
    /// A worker that holds no tensor was there, when one that does last looked.
    has_ordinary_worker: AtomicBool,
}

fn milliseconds(duration: Duration) -> String {
    duration.as_millis().max(1).to_string()
}

fn is_timeout(error: &Error) -> bool {
    error.kind() == ErrorKind::Timeout
}

fn escape_each(tags: &[String]) -> Vec<String> {
    tags.iter().map(|tag| escape(tag)).collect()
}

fn lifetime_of(terms: &Terms) -> String {
    match terms.published {
        true => "0".into(),
        false => milliseconds(lifetime(terms.lease)),
    }
}

/// `first`, and then the ids.
fn with_ids<'a>(first: &[&'a str], ids: &'a [Id]) -> Vec<&'a str> {
    (first.iter().copied().chain(ids.iter().map(Id::as_str))).collect()
}

/// Offers `step` the ids in batches, until it has done them all. It gives how many it did.
fn in_batches<T>(mut ids: &[T], mut step: impl FnMut(&[T]) -> Result<i64>) -> Result<()> {
    while !ids.is_empty() {
        let batch = &ids[..ids.len().min(BATCH)];
        ids = &ids[step(batch)?.clamp(1, batch.len() as i64) as usize..];
    }
    Ok(())
}

fn settled(id: &Id, descriptor: &[u8], data: Option<&[u8]>) -> Result<Progress> {
    let content = Error::confine(descriptor::decode(id, descriptor, data))?;
    Ok(content.map_or_else(|error| Progress::Failed(error.into()), Progress::Ready))
}

/// What the reply to [`Valkey::waiting_for`] says.
fn announced(id: &Id, reply: &Reply) -> Result<Option<Progress>, Fault> {
    if reply.is_nil() {
        return Ok(None);
    }
    Ok(match reply.items::<1>()?[0].stream_entry()?.1 {
        [_, error] => Some(Progress::Failed(descriptor::decode_error(error.text())?)),
        [_, Reply::Bytes(descriptor), _, data] => Some(settled(id, descriptor, data.bytes())?),
        _ => None,
    })
}

fn record(id: &Id, reply: &Reply) -> Result<Option<Record>, Fault> {
    if reply.is_nil() {
        return Ok(None);
    }
    let [owner, tags, published, descriptor, data, error, service, _] = reply.items()?;
    let plain = |text: &str| {
        // Escaping at most triples a name.
        let text = Some(text).filter(|text| text.len() <= 3 * name::MAX_BYTES)?;
        let text = String::from_utf8(unescape(text)?).ok()?;
        name::check(&text, "").is_ok().then_some(text)
    };
    let tags = tags.text().split(' ').filter(|tag| !tag.is_empty());
    Ok(Some(Record {
        id: id.clone(),
        owner: plain(owner.text()).unwrap_or_default(),
        tags: heap::collect(tags.filter_map(plain))?,
        published: !published.is_nil(),
        progress: match descriptor.bytes() {
            Some(descriptor) => settled(id, descriptor, data.bytes())?,
            None if error.is_nil() => Progress::Pending(match service.integer()? {
                0 => Service::None,
                1 => Service::Served,
                _ => Service::Outdated,
            }),
            None => Progress::Failed(descriptor::decode_error(error.text())?),
        },
    }))
}

impl Valkey {
    pub fn open(url: &str, name: &str, network: Duration, deadline: &Deadline) -> Result<Self> {
        let prefix = format!("dlferry:{{{}}}:", escape(name));
        let link = Link::new(url, network)?;
        let user = link
            .url
            .user
            .as_ref()
            .filter(|_| !link.url.user_may_be_password);
        let mut engine = Self {
            mark: user.map_or(String::new(), |user| {
                name::digest(&SHA256, user)[..8].into()
            }),
            link: link.into(),
            gate: format!("{prefix}gate"),
            notes: Arc::default(),
            prefix,
            warning: None,
        };
        engine.count(&script::PROBE, &[], deadline)?;
        // The probe has led the link to the location's own shard.
        engine.warning = eviction::warning(&engine.link, deadline)?;
        Ok(engine)
    }

    fn key(&self, id: &Id) -> String {
        format!("{}{id}", self.prefix)
    }

    /// Runs a script, and then the chores that it leaves, for as long as the deadline allows.
    fn run(
        &self,
        connection: &mut Connection,
        script: &Script,
        arguments: &[impl AsRef<[u8]>],
        deadline: &Deadline,
    ) -> Result<Reply, Fault> {
        let step = script.run(connection, &self.gate, arguments, None)?;
        self.do_chores(connection, step, deadline)
    }

    fn do_chores(
        &self,
        connection: &mut Connection,
        (answer, mut left): (Reply, bool),
        deadline: &Deadline,
    ) -> Result<Reply, Fault> {
        let mut outcome = Ok(answer);
        while left && !deadline.remaining().is_zero() {
            match script::CHORES.run(connection, &self.gate, &[""; 0], None) {
                Ok(step) => left = step.1,
                // The change itself is made, and must not be reported as failed, or be repeated.
                Err(fault) => {
                    if matches!(fault, Fault::Final(_)) {
                        outcome = Err(fault);
                    }
                    break;
                }
            }
        }
        if left {
            self.notes.behind.store(true, Ordering::Relaxed);
        }
        outcome
    }

    /// Runs a script that gives a number.
    fn count(&self, script: &Script, words: &[&str], deadline: &Deadline) -> Result<i64> {
        self.link.run(deadline, |connection| {
            self.run(connection, script, words, deadline)?.integer()
        })
    }

    /// Has `attempt` stage chunks and commit them. It gives 0 if some had gone by then, as they do
    /// when either side stalls for longer than their lease, and is then made again.
    fn upload(
        &self,
        what: &str,
        deadline: &Deadline,
        mut attempt: impl FnMut(&mut Connection) -> Result<i64, Fault>,
    ) -> Result<()> {
        const ATTEMPTS: usize = 3;
        for _ in 0..ATTEMPTS {
            if self.link.run(deadline, &mut attempt)? != 0 {
                return Ok(());
            }
        }
        bail!(
            Full,
            "{} dropped part of {what} each of the {ATTEMPTS} times that it was sent; it probably evicts keys for want of room",
            self.link.shown
        )
    }

    /// How long a command may block, well inside the limit on an exchange.
    fn block(&self, limit: Duration) -> String {
        milliseconds(limit.min(self.link.network / 4))
    }

    /// The command that waits for a result's call to end.
    fn waiting_for(&self, id: &Id, deadline: &Deadline) -> [String; 8] {
        let (key, block) = (
            format!("{}{id}:done", self.prefix),
            self.block(deadline.remaining().min(SLICE)),
        );
        ["XREAD", "COUNT", "1", "BLOCK", &block, "STREAMS", &key, "0"].map(String::from)
    }

    /// Ends a claim that got no answer, and that would hold up other takers until it lapsed.
    fn withdraw(&self, id: &Id, token: &str) {
        let (engine, id, token) = (self.clone(), id.clone(), token.to_owned());
        // Short attempts notice sooner that the server is back, and add up to the network timeout.
        let attempt = move || {
            let deadline = Deadline::new(Some(SLICE), None);
            engine.count(&script::CLAIM, &[id.as_str(), &token, "0"], &deadline)
        };
        let _ = spawn("dlferry-withdraw", move || {
            while attempt().as_ref().is_err_and(is_timeout) {}
        });
    }

    fn records(&self, ids: &[Id], mode: &str, deadline: &Deadline) -> Result<Vec<Record>> {
        self.link.run(deadline, |connection| {
            let arguments = with_ids(&[mode], ids);
            let reply = self.run(connection, &script::LOOK_UP, &arguments, deadline)?;
            for record in reply.list()? {
                // A call is stuck. A server or a user that may not write leaves it to its owner.
                if let Ok([.., Reply::Bytes(suspect)]) = record.list() {
                    match self.run(connection, &script::CHORES, &[suspect], deadline) {
                        Ok(_) | Err(Fault::Refused(_)) => {}
                        Err(fault) => return Err(fault),
                    }
                }
            }
            let replies = ids.iter().zip(reply.list()?);
            heap::try_collect(replies.filter_map(|(id, reply)| record(id, reply).transpose()))
        })
    }
}

impl Engine for Valkey {
    fn abilities(&self) -> Abilities {
        Abilities {
            shares_memory: false,
            outlives_clients: true,
            has_outside_workers: true,
        }
    }

    fn url(&self) -> Option<&str> {
        Some(&self.link.shown)
    }

    fn warning(&self) -> Option<&str> {
        self.warning.as_deref()
    }

    fn public_url(&self) -> Option<&str> {
        Some(&self.link.url.public)
    }

    fn mark(&self) -> &str {
        &self.mark
    }

    fn put(&self, id: &Id, parcel: &Parcel, terms: &Terms, deadline: &Deadline) -> Result<()> {
        let split = Split::of(parcel.data.bytes());
        let descriptor = descriptor::encode(&parcel.descriptor, split.chunking)?;
        let tags = escape_each(&parcel.tags).join(" ");
        let (owner, lifetime, counts) = (escape(terms.owner), lifetime_of(terms), split.counts());
        let header = [id.as_str(), &owner, &tags, &lifetime, &counts].map(str::as_bytes);
        let arguments = [&header[..], &[&descriptor, split.inline]].concat();
        // A chunk from a broken connection may arrive late, and must not put a lease on the object.
        let key = format!("{}{id}:part", self.prefix);
        self.upload(id.as_str(), deadline, |connection| {
            Staging::new(terms.lease).upload(connection, &key, &split)?;
            (self.run(connection, &script::PUT, &arguments, deadline)?).integer()
        })
    }

    fn look_up(&self, id: &Id, with_data: bool, deadline: &Deadline) -> Result<Option<Record>> {
        let mode = if with_data { "data" } else { "describe" };
        Ok(self.records(slice::from_ref(id), mode, deadline)?.pop())
    }

    fn wait(&self, id: &Id, deadline: &Deadline) -> Result<Option<Progress>> {
        let command = self.waiting_for(id, deadline);
        self.link.run(deadline, |connection| {
            announced(
                id,
                &connection.ask(&command.each_ref().map(String::as_bytes))?,
            )
        })
    }

    fn wait_any(&self, ids: &[Id], limit: Duration) -> Result<HashSet<Id>> {
        let keys = ids.iter().map(|id| format!("{}{id}:done", self.prefix));
        let (keys, block) = (heap::collect(keys)?, self.block(limit));
        let words = ["XREAD", "COUNT", "1", "BLOCK", &block, "STREAMS"].into_iter();
        let words = (words.chain(keys.iter().map(String::as_str))).chain(ids.iter().map(|_| "0"));
        let command = heap::collect(words.map(str::as_bytes))?;
        self.link
            .run(&Deadline::new(Some(SLICE), None), |connection| {
                let reply = connection.ask(&command)?;
                let streams = if reply.is_nil() { &[] } else { reply.list()? };
                let id = |stream: &Reply| {
                    let key = stream.list().ok()?.first()?.text();
                    Id::parse(key.strip_prefix(&self.prefix)?.strip_suffix(":done")?)
                };
                Ok(streams.iter().filter_map(id).collect())
            })
    }

    fn read(
        &self,
        id: &Id,
        content: Content,
        room: Option<Blank>,
        deadline: &Deadline,
    ) -> Result<Option<Compact>> {
        if content.data.is_some() {
            return Ok(content.data);
        }
        let (descriptor, chunking) = (content.descriptor, content.chunking);
        if chunking.bytes == 0 {
            return Err(descriptor::damaged(id, "it has no data"));
        }
        let key = self.key(id);
        let mut target = room.map_or_else(
            || Blank::new(descriptor.dtype, &descriptor.shape, descriptor.flags),
            Ok,
        )?;
        let whole = self.link.run(deadline, |connection| {
            let Some(faulty) = chunks::download(connection, &key, chunking, &mut target)? else {
                return Ok(true);
            };
            if connection.ask(&[b"EXISTS", faulty.as_bytes()])?.integer()? != 0 {
                let why = "a chunk is missing or has the wrong size";
                return Err(descriptor::damaged(id, why).into());
            }
            Ok(false)
        })?;
        Ok(whole.then(|| target.into()))
    }

    fn search(&self, tags: &[String], deadline: &Deadline) -> Result<Vec<Record>> {
        let tags = escape_each(tags);
        // A cursor means nothing to another server, so a retry starts over.
        let ids = self.link.run(deadline, |connection| {
            let (mut ids, mut cursor) = (HashSet::new(), String::from("0"));
            loop {
                let arguments = Vec::from_iter([&cursor].into_iter().chain(&tags));
                let reply = self.run(connection, &script::SEARCH, &arguments, deadline)?;
                let [next, page] = reply.items()?;
                for id in page.list()?.iter().filter_map(|id| Id::parse(id.text())) {
                    ids.grow(1)?.insert(id);
                }
                cursor = next.text().into();
                if cursor == "0" {
                    return Ok(heap::collect(ids)?);
                }
            }
        })?;
        let mut records = Vec::new();
        for batch in ids.chunks(BATCH) {
            let found = self.records(batch, "list", deadline)?;
            records.grow(found.len())?.extend(found);
        }
        Ok(records)
    }

    fn claim(&self, id: &Id, deadline: &Deadline) -> Result<bool> {
        let (token, hold, start) = (unique(), milliseconds(self.link.network), Instant::now());
        let process = Process::current();
        // The other claimant is about to delete the object, or has failed and its claim will lapse.
        loop {
            let answer = self.count(&script::CLAIM, &[id.as_str(), &token, &hold], deadline);
            let failure = answer.as_ref().err().map(Error::kind);
            // A child that the cancel has forked must leave its parent's claim and connections alone.
            if matches!(failure, Some(ErrorKind::Timeout | ErrorKind::Cancelled))
                && process.is_current()
            {
                self.withdraw(id, &token);
            }
            if let won @ 0.. = answer? {
                return Ok(won == 1);
            }
            let (waited, rival) = (start.elapsed(), "another client began to take");
            if waited > self.link.network + SLICE {
                bail!(Unavailable, "{rival} {id}, and has not finished");
            }
            if deadline.remaining().is_zero() && waited > self.link.grace() {
                bail!(Timeout, "{rival} {id}, and has not finished yet");
            }
            deadline.ask(true)?;
            thread::sleep(waited.min(TICK));
        }
    }

    fn delete(&self, ids: &[Id], deadline: &Deadline) -> Result<usize> {
        let mut total = 0;
        in_batches(ids, |batch| {
            // An attempt whose answer was lost may have left nothing for the next one to count.
            let mut unanswered = false;
            self.link.run(deadline, |connection| {
                let reply = self.run(connection, &script::DELETE, &with_ids(&[], batch), deadline);
                unanswered |= matches!(reply, Err(Fault::Broken(_)));
                let reply = reply?;
                let [visited, found] = reply.items()?;
                total += if unanswered { visited } else { found }.integer()? as usize;
                visited.integer()
            })
        })?;
        Ok(total)
    }

    fn renew(&self, ids: &[Id], lease: Duration, deadline: &Deadline) -> Result<()> {
        let lifetime = milliseconds(lifetime(lease));
        in_batches(ids, |batch| {
            self.count(&script::RENEW, &with_ids(&[&lifetime], batch), deadline)
        })
    }

    fn catch_up(&self, deadline: &Deadline) -> Result<bool> {
        let behind = &self.notes.behind;
        if behind.swap(false, Ordering::Relaxed) {
            let outcome = self.count(&script::CHORES, &[], deadline);
            outcome.inspect_err(|_| behind.store(true, Ordering::Relaxed))?;
        }
        Ok(behind.load(Ordering::Relaxed))
    }

    fn set_terms(&self, id: &Id, terms: &Terms, deadline: &Deadline) -> Result<bool> {
        let (owner, lifetime) = (escape(terms.owner), lifetime_of(terms));
        let found = self.count(
            &script::SET_TERMS,
            &[id.as_str(), &owner, &lifetime],
            deadline,
        )?;
        // A caller that has published a result may exit next.
        while self.catch_up(deadline)? {}
        Ok(found == 1)
    }

    fn call(
        &self,
        call: &Call,
        given: &[(Id, Compact)],
        terms: &Terms,
        waits: bool,
        deadline: &Deadline,
    ) -> Result<Called> {
        let (operands, results) = (&call.operands, &call.results);
        let [inputs, outputs] = [operands, results].map(|ids| with_ids(&[], ids).join(" "));
        let (name, owner, lifetime) = (call.name(), escape(terms.owner), lifetime_of(terms));
        let own_queue = call.holder.as_deref().map(script::own_suffix);
        let queue = own_queue
            .as_deref()
            .unwrap_or(script::SUFFIXES[usize::from(call.is_new_kind)]);
        let describe = |(_, data): &(Id, Compact)| {
            descriptor::encode(&Descriptor::of(data.tensor(), None), Chunking::default())
        };
        let descriptors = heap::try_collect(given.iter().map(describe))?;
        let mut arguments = [name.as_str(), &owner, &lifetime, &inputs, &outputs, queue]
            .map(str::as_bytes)
            .to_vec();
        for ((id, data), descriptor) in given.iter().zip(&descriptors) {
            arguments.extend([id.as_str().as_bytes(), descriptor, data.bytes()]);
        }
        let wait = waits.then(|| self.waiting_for(&results[0], deadline));
        let wait = wait
            .as_ref()
            .map(|words| words.each_ref().map(String::as_bytes));
        self.link.run(deadline, |connection| {
            let step = script::CALL.run(
                connection,
                &self.gate,
                &arguments,
                wait.as_ref().map(|words| &words[..]),
            )?;
            let progress = if waits {
                announced(&results[0], &connection.receive()?)?
            } else {
                None
            };
            Ok(
                match usize::try_from(self.do_chores(connection, step, deadline)?.integer()?) {
                    Ok(position) => Called::Missing(position.min(operands.len() - 1)),
                    Err(_) => Called::Recorded(progress),
                },
            )
        })
    }
}
