//! The engine on Valkey or Redis, single or cluster. docs/remote-format.md describes its keys.

mod channel;
mod chunks;
mod descriptor;
mod escape;
#[cfg(fuzzing)]
pub mod fuzzing;
mod jobs;
mod link;
mod resp;
mod script;
mod tls;
mod url;

use std::{
    collections::HashSet,
    slice,
    sync::Arc,
    thread,
    time::{Duration, Instant},
};

use chunks::Split;
use escape::{escape, unescape};
use link::Link;
use resp::{Fault, Reply};
use script::Script;

use super::contract::{Abilities, Call, Content, Engine, Parcel, Progress, Record, SLICE, Terms};
use crate::{
    copy::Compact,
    error::{Error, ErrorKind, Result, bail},
    plan::name,
    remote::{
        background::spawn,
        id::{Id, unique},
    },
    tensor::Blank,
    wait::{Deadline, TICK},
};

/// The most ids in one script, during which the server does nothing else.
const BATCH: usize = 256;

/// One location's keys, and the link to the server that has them.
#[derive(Clone)]
pub(super) struct Valkey {
    link: Arc<Link>,
    /// What each of the location's keys starts with.
    prefix: String,
    gate: String,
    queue: String,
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

fn lease_of(terms: &Terms) -> String {
    match terms.published {
        true => "0".into(),
        false => milliseconds(terms.lease),
    }
}

/// `first`, and then the ids.
fn with_ids<'a>(first: &[&'a str], ids: &'a [Id]) -> Vec<&'a str> {
    (first.iter().copied().chain(ids.iter().map(Id::as_str))).collect()
}

fn settled(id: &Id, descriptor: &[u8], data: Option<&[u8]>) -> Progress {
    descriptor::decode(id, descriptor, data).map_or_else(Progress::Failed, Progress::Ready)
}

fn record(id: &Id, reply: &Reply) -> Result<Option<Record>, Fault> {
    if reply.is_nil() {
        return Ok(None);
    }
    let [owner, tags, published, descriptor, data, error, served] = reply.items()?;
    let plain = |text: &str| {
        let text = String::from_utf8(unescape(text)?).ok()?;
        name::check(&text, "").is_ok().then_some(text)
    };
    let tags = tags.text().split(' ').filter(|tag| !tag.is_empty());
    Ok(Some(Record {
        id: id.clone(),
        owner: plain(owner.text()).unwrap_or_default(),
        tags: tags.filter_map(plain).collect(),
        published: !published.is_nil(),
        progress: match descriptor.bytes() {
            Some(descriptor) => settled(id, descriptor, data.bytes()),
            None if error.is_nil() => Progress::Pending {
                served: !served.is_nil(),
            },
            None => Progress::Failed(descriptor::decode_error(error.text())),
        },
    }))
}

impl Valkey {
    pub fn open(url: &str, name: &str, network: Duration, deadline: &Deadline) -> Result<Self> {
        let prefix = format!("dlferry:{{{}}}:", escape(name));
        let engine = Self {
            link: Link::new(url, network)?.into(),
            gate: format!("{prefix}gate"),
            queue: format!("{prefix}call:queue"),
            prefix,
        };
        engine.count(&script::PROBE, &[], deadline)?;
        Ok(engine)
    }

    fn key(&self, id: &Id) -> String {
        format!("{}{id}", self.prefix)
    }

    /// Runs a script that gives a number.
    fn count(&self, script: &Script, words: &[&str], deadline: &Deadline) -> Result<i64> {
        self.link.run(deadline, |connection| {
            script.run(connection, &self.gate, words)?.integer()
        })
    }

    /// How long a command may block, well inside the limit on an exchange.
    fn block(&self, limit: Duration) -> String {
        milliseconds(limit.min(self.link.network / 4))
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
            let reply = script::LOOK_UP.run(connection, &self.gate, &with_ids(&[mode], ids))?;
            (ids.iter().zip(reply.list()?))
                .filter_map(|(id, reply)| record(id, reply).transpose())
                .collect()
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

    fn put(&self, id: &Id, parcel: &Parcel, terms: &Terms, deadline: &Deadline) -> Result<()> {
        let split = Split::of(parcel.data.bytes());
        let descriptor = descriptor::encode(&parcel.descriptor, split.chunk_bytes);
        let tags = escape_each(&parcel.tags).join(" ");
        let (owner, lease) = (escape(terms.owner), lease_of(terms));
        let header = [id.as_str(), &owner, &tags, &lease, &split.count].map(str::as_bytes);
        let arguments = [&header[..], &[&descriptor, split.inline]].concat();
        // A chunk from a broken connection may arrive late, and must not put a lease on the object.
        let staging = [format!("{}{id}:part", self.prefix)];
        let staging_lease = milliseconds(terms.lease);
        let whole = self.link.run(deadline, |connection| {
            chunks::upload(connection, &staging, split.chunked, &staging_lease)?;
            (script::PUT.run(connection, &self.gate, &arguments)?).integer()
        })?;
        if whole == 0 {
            bail!(
                Full,
                "{} dropped part of {id} while it was being sent: it evicted it, or the sender paused for longer than its lease",
                self.link.shown
            );
        }
        Ok(())
    }

    fn look_up(&self, id: &Id, with_data: bool, deadline: &Deadline) -> Result<Option<Record>> {
        let mode = if with_data { "data" } else { "describe" };
        Ok(self.records(slice::from_ref(id), mode, deadline)?.pop())
    }

    fn wait(&self, id: &Id, deadline: &Deadline) -> Result<Option<Progress>> {
        let limit = deadline.remaining().min(SLICE);
        let (key, block) = (format!("{}{id}:done", self.prefix), self.block(limit));
        let command =
            ["XREAD", "COUNT", "1", "BLOCK", &block, "STREAMS", &key, "0"].map(str::as_bytes);
        self.link.run(deadline, |connection| {
            let reply = connection.ask(&command)?;
            if reply.is_nil() {
                return Ok(None);
            }
            Ok(match reply.stream_entry()?.1 {
                [_, error] => Some(Progress::Failed(descriptor::decode_error(error.text()))),
                [_, Reply::Bytes(descriptor), _, data] => {
                    Some(settled(id, descriptor, data.bytes()))
                }
                _ => None,
            })
        })
    }

    fn read(&self, id: &Id, content: Content, deadline: &Deadline) -> Result<Option<Compact>> {
        if content.data.is_some() {
            return Ok(content.data);
        }
        let (descriptor, chunk_bytes) = (content.descriptor, content.chunk_bytes);
        if chunk_bytes == 0 {
            return Err(descriptor::damaged(id, "it has no data"));
        }
        let key = self.key(id);
        let mut target = Blank::new(descriptor.dtype, &descriptor.shape, descriptor.flags)?;
        let whole = self.link.run(deadline, |connection| {
            let whole = chunks::download(connection, &key, chunk_bytes as usize, &mut target)?;
            if !whole && connection.ask(&[b"EXISTS", key.as_bytes()])?.integer()? != 0 {
                let why = "a chunk is missing or has the wrong size";
                return Err(descriptor::damaged(id, why).into());
            }
            Ok(whole)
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
                let reply = script::SEARCH.run(connection, &self.gate, &arguments)?;
                let [next, page] = reply.items()?;
                ids.extend(page.list()?.iter().filter_map(|id| Id::parse(id.text())));
                cursor = next.text().into();
                if cursor == "0" {
                    return Ok(Vec::from_iter(ids));
                }
            }
        })?;
        let mut records = Vec::new();
        for batch in ids.chunks(BATCH) {
            records.extend(self.records(batch, "list", deadline)?);
        }
        Ok(records)
    }

    fn claim(&self, id: &Id, deadline: &Deadline) -> Result<bool> {
        let (token, hold, start) = (unique(), milliseconds(self.link.network), Instant::now());
        // This is the last step of a take or a move, which a cancel lets finish.
        let asking = deadline.without_cancel();
        // The other claimant is about to delete the object, or has failed and its claim will lapse.
        loop {
            let answer = self.count(&script::CLAIM, &[id.as_str(), &token, &hold], &asking);
            if answer.as_ref().is_err_and(is_timeout) {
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
        let delete = |batch: &[Id]| {
            // An attempt whose answer was lost may have left nothing for the next one to count.
            let mut unanswered = false;
            self.link.run(deadline, |connection| {
                let reply = script::DELETE.run(connection, &self.gate, &with_ids(&[], batch));
                unanswered |= matches!(reply, Err(Fault::Broken(_)));
                let count = reply?.integer()? as usize;
                Ok(if unanswered { batch.len() } else { count })
            })
        };
        ids.chunks(BATCH).map(delete).sum()
    }

    fn renew(&self, ids: &[Id], lease: Duration, deadline: &Deadline) -> Result<()> {
        let lease = milliseconds(lease);
        for batch in ids.chunks(BATCH) {
            self.count(&script::RENEW, &with_ids(&[&lease], batch), deadline)?;
        }
        Ok(())
    }

    fn set_terms(&self, id: &Id, terms: &Terms, deadline: &Deadline) -> Result<bool> {
        let (owner, lease) = (escape(terms.owner), lease_of(terms));
        Ok(self.count(&script::SET_TERMS, &[id.as_str(), &owner, &lease], deadline)? == 1)
    }

    fn call(&self, call: &Call, terms: &Terms, deadline: &Deadline) -> Result<Option<usize>> {
        let Call { operands, results } = call;
        let [inputs, outputs] = [operands, results].map(|ids| with_ids(&[], ids).join(" "));
        let (name, owner, lease) = (call.name(), escape(terms.owner), lease_of(terms));
        let arguments = [name.as_str(), &owner, &lease, &inputs, &outputs];
        let missing = usize::try_from(self.count(&script::CALL, &arguments, deadline)?).ok();
        Ok(missing.map(|position| position.min(operands.len() - 1)))
    }
}
