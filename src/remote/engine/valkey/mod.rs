//! The engine on Valkey or Redis, single or cluster. docs/remote-format.md describes its keys.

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

use super::{
    Content, Descriptor, Engine, Job, Member, Patience, Progress, Record, SLICE, Terms, Ticket,
};
use crate::{
    copy::Compact,
    error::{Error, Result, bail, error},
    remote::{id::Id, interrupt::Interrupt, name},
    tensor::Blank,
};

/// The most ids in one script, during which the server does nothing else.
const BATCH: usize = 256;

pub(super) struct Valkey {
    link: Link,
    /// What each of the location's keys starts with.
    prefix: String,
    gate: String,
    queue: String,
}

fn milliseconds(duration: Duration) -> String {
    duration.as_millis().max(1).to_string()
}

fn lease_of(terms: &Terms<'_>) -> String {
    match terms.published {
        true => "0".into(),
        false => milliseconds(terms.lease),
    }
}

fn joined<'a>(words: impl Iterator<Item = &'a Id>) -> String {
    words.map(Id::as_str).collect::<Vec<_>>().join(" ")
}

/// `first`, and then the ids.
fn with_ids<'a>(first: &[&'a [u8]], ids: &'a [Id]) -> Vec<&'a [u8]> {
    (first.iter().copied())
        .chain(ids.iter().map(|id| id.as_str().as_bytes()))
        .collect()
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
    Ok(Some(Record {
        id: id.clone(),
        owner: plain(owner.text()).unwrap_or_default(),
        tags: tags
            .text()
            .split(' ')
            .filter(|tag| !tag.is_empty())
            .filter_map(plain)
            .collect(),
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
    pub fn open(url: &str, name: &str, network: Duration, interrupt: &Interrupt) -> Result<Self> {
        let prefix = format!("dlferry:{{{}}}:", escape(name));
        let engine = Self {
            link: Link::new(url, network, interrupt)?,
            gate: format!("{prefix}gate"),
            queue: format!("{prefix}call:queue"),
            prefix,
        };
        engine.count(&script::PROBE, &[], None)?;
        Ok(engine)
    }

    fn key(&self, id: &Id) -> String {
        format!("{}{id}", self.prefix)
    }

    /// Runs a script that gives a number.
    fn count(&self, script: &Script, arguments: &[&[u8]], patience: Patience) -> Result<i64> {
        self.link.run(patience, |connection| {
            script.run(connection, &self.gate, arguments)?.integer()
        })
    }

    /// How long a command may block, well inside the limit on an exchange.
    fn block(&self, limit: Duration) -> String {
        milliseconds(limit.min(self.link.network / 4))
    }

    fn records(&self, ids: &[Id], mode: &str, patience: Patience) -> Result<Vec<Record>> {
        self.link.run(patience, |connection| {
            let reply =
                script::LOOK_UP.run(connection, &self.gate, &with_ids(&[mode.as_bytes()], ids))?;
            (ids.iter().zip(reply.list()?))
                .filter_map(|(id, reply)| record(id, reply).transpose())
                .collect()
        })
    }
}

impl Engine for Valkey {
    fn url(&self) -> Option<&str> {
        Some(&self.link.shown)
    }

    fn put(
        &self,
        id: &Id,
        descriptor: &Arc<Descriptor>,
        data: &Compact,
        tags: &[String],
        terms: &Terms<'_>,
    ) -> Result<()> {
        let split = Split::of(data.bytes());
        let descriptor = descriptor::encode(descriptor, split.chunk_bytes);
        let tags = tags
            .iter()
            .map(|tag| escape(tag))
            .collect::<Vec<_>>()
            .join(" ");
        let (owner, lease) = (escape(terms.owner), lease_of(terms));
        let mut arguments = [id.as_str(), &owner, &tags, &lease, &split.count]
            .map(str::as_bytes)
            .to_vec();
        arguments.extend([&descriptor, split.inline]);
        // A chunk from a broken connection may arrive late, and must not put a lease on the object.
        let staging = [format!("{}{id}:part", self.prefix)];
        let whole = self.link.run(None, |connection| {
            chunks::upload(
                connection,
                &staging,
                split.chunked,
                &milliseconds(terms.lease),
            )?;
            script::PUT
                .run(connection, &self.gate, &arguments)?
                .integer()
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

    fn look_up(&self, id: &Id, with_data: bool, patience: Patience) -> Result<Option<Record>> {
        let mode = if with_data { "data" } else { "describe" };
        Ok(self.records(slice::from_ref(id), mode, patience)?.pop())
    }

    fn wait(&self, id: &Id, limit: Duration, patience: Patience) -> Result<Option<Progress>> {
        let (key, block) = (format!("{}{id}:done", self.prefix), self.block(limit));
        let command =
            ["XREAD", "COUNT", "1", "BLOCK", &block, "STREAMS", &key, "0"].map(str::as_bytes);
        self.link.run(patience, |connection| {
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

    fn read(&self, id: &Id, content: Content) -> Result<Option<Compact>> {
        let Content {
            descriptor,
            data: None,
            chunk_bytes,
        } = content
        else {
            return Ok(content.data);
        };
        if chunk_bytes == 0 {
            return Err(descriptor::damaged(id, "it has no data"));
        }
        let key = self.key(id);
        let mut target = Blank::new(descriptor.dtype, &descriptor.shape, descriptor.flags)?;
        let whole = self.link.run(None, |connection| {
            let whole = chunks::download(connection, &key, chunk_bytes as usize, &mut target)?;
            if !whole && connection.ask(&[b"EXISTS", key.as_bytes()])?.integer()? != 0 {
                let why = "a chunk is missing or has the wrong size";
                return Err(descriptor::damaged(id, why).into());
            }
            Ok(whole)
        })?;
        Ok(whole.then(|| target.into()))
    }

    fn plan(&self, id: &Id) -> Result<Option<Content>> {
        self.link.run(None, |connection| {
            let reply =
                connection.ask(&[b"HMGET", self.key(id).as_bytes(), b"descriptor", b"data"])?;
            let [descriptor, data] = reply.items()?;
            Ok((descriptor.bytes())
                .map(|descriptor| descriptor::decode(id, descriptor, data.bytes()))
                .transpose()?)
        })
    }

    fn search(&self, tags: &[String]) -> Result<Vec<Record>> {
        let tags: Vec<_> = tags.iter().map(|tag| escape(tag)).collect();
        // A cursor means nothing to another server, so a retry starts over.
        let ids = self.link.run(None, |connection| {
            let (mut ids, mut cursor) = (HashSet::new(), String::from("0"));
            loop {
                let arguments: Vec<_> = [&cursor]
                    .into_iter()
                    .chain(&tags)
                    .map(String::as_bytes)
                    .collect();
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
            records.extend(self.records(batch, "list", None)?);
        }
        Ok(records)
    }

    fn claim(&self, id: &Id) -> Result<bool> {
        let (token, hold) = (crate::remote::id::unique(), milliseconds(self.link.network));
        let start = Instant::now();
        // The other claimant is about to delete the object, or has failed and its claim will lapse.
        loop {
            match self.count(
                &script::CLAIM,
                &[id.as_str(), &token, &hold].map(str::as_bytes),
                None,
            )? {
                ..0 if start.elapsed() > self.link.network + SLICE => {
                    return Err(error!(
                        Unavailable,
                        "another client began to take {id}, and has not finished"
                    ));
                }
                ..0 => thread::sleep(start.elapsed().min(SLICE)),
                won => return Ok(won == 1),
            }
        }
    }

    fn delete(&self, ids: &[Id], patience: Patience) -> Result<usize> {
        let delete = |batch: &[Id]| {
            // An attempt whose answer was lost may have left nothing for the next one to count.
            let mut unanswered = false;
            self.link.run(patience, |connection| {
                let reply = script::DELETE.run(connection, &self.gate, &with_ids(&[], batch));
                unanswered |= matches!(reply, Err(Fault::Broken(_)));
                let count = reply?.integer()? as usize;
                Ok(if unanswered { batch.len() } else { count })
            })
        };
        ids.chunks(BATCH).map(delete).sum()
    }

    fn renew(&self, ids: &[Id], lease: Duration, patience: Patience) -> Result<()> {
        let lease = milliseconds(lease);
        ids.chunks(BATCH).try_for_each(|batch| {
            self.count(
                &script::RENEW,
                &with_ids(&[lease.as_bytes()], batch),
                patience,
            )
            .map(drop)
        })
    }

    fn set_terms(&self, id: &Id, terms: &Terms<'_>) -> Result<bool> {
        let (owner, lease) = (escape(terms.owner), lease_of(terms));
        Ok(self.count(
            &script::SET_TERMS,
            &[id.as_str(), &owner, &lease].map(str::as_bytes),
            None,
        )? == 1)
    }

    fn call(&self, operands: &[Id], results: &[Id], terms: &Terms<'_>) -> Result<Option<usize>> {
        let arguments = [
            format!("call:{}", results[0].digits()),
            escape(terms.owner),
            lease_of(terms),
            joined(operands.iter()),
            joined(results.iter()),
        ];
        let missing = self.count(
            &script::CALL,
            &arguments.each_ref().map(String::as_bytes),
            None,
        )?;
        Ok(usize::try_from(missing)
            .ok()
            .map(|position| position.min(operands.len() - 1)))
    }

    fn heartbeat(
        &self,
        worker: &Member,
        running: Option<&Ticket>,
        patience: Patience,
    ) -> Result<bool> {
        let running = running.map_or("", |ticket| &ticket.call);
        self.link.run(patience, |connection| {
            self.beat(connection, worker, running, "")
        })
    }

    fn next(&self, worker: &Member, recover: bool, _: &dyn Fn() -> bool) -> Result<Option<Job>> {
        self.next_job(worker, recover)
    }

    fn finish(
        &self,
        worker: &Member,
        ticket: &Ticket,
        outcome: Result<&[Compact], &Error>,
    ) -> Result<()> {
        self.finish_job(worker, ticket, outcome)
    }

    fn leave(&self, worker: &Member) -> Result<()> {
        self.count(
            &script::LEAVE,
            &[worker.name.as_bytes()],
            Some(Instant::now() + SLICE),
        )
        .map(drop)
    }
}
