//! A worker's side of the engine: heartbeats, taking a call, and committing its results.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use super::{
    Valkey,
    chunks::{Split, Staging},
    descriptor, escape_each, in_batches, milliseconds,
    resp::{Connection, Fault, Reply},
    script,
};
use crate::{
    copy::Compact,
    error::{Error, Result},
    heap::{self, Grow},
    plan::name,
    remote::{
        engine::contract::{
            Chunking, Content, Delivery, Descriptor, Job, Notice, Queue, SLICE, WorkerSpec,
            lifetime,
        },
        id::{Id, unique},
    },
    wait::Deadline,
};

/// A worker's name on the server, which says that it reads format 2.
fn listed(worker: &WorkerSpec) -> String {
    format!("{}{}", worker.name, script::SUFFIXES[1])
}

/// Each input is an id, a descriptor and data. A damaged one fails its call, and not the exchange.
fn job<'a>(
    delivery: Delivery,
    plan: &Reply,
    inputs: impl Iterator<Item = Result<[&'a Reply; 3], Fault>>,
) -> Result<Option<Job>, Fault> {
    let id = |reply: &Reply| Id::parse(reply.text()).ok_or(Fault::Garbled);
    let inputs = inputs.map(|input| {
        let [name, descriptor, data] = input?;
        let id = id(name)?;
        let content = descriptor::decode(&id, descriptor.bytes().unwrap_or_default(), data.bytes());
        Ok((id, content))
    });
    Ok(Some(Job {
        delivery,
        plan: id(plan)?,
        inputs: heap::try_collect::<_, Fault>(inputs)?,
    }))
}

impl Queue for Valkey {
    fn plan(&self, id: &Id) -> Result<Option<Content>> {
        let key = self.key(id);
        self.link.run(&Deadline::new(None, None), |connection| {
            let reply = connection.ask(&[b"HMGET", key.as_bytes(), b"descriptor", b"data"])?;
            let [descriptor, data] = reply.items()?;
            let decode = |descriptor| descriptor::decode(id, descriptor, data.bytes());
            Ok(descriptor.bytes().map(decode).transpose()?)
        })
    }

    fn heartbeat(&self, worker: &WorkerSpec, running: &str, deadline: &Deadline) -> Result<bool> {
        self.link.run(deadline, |connection| {
            self.beat(connection, worker, running, "", deadline)
        })
    }

    fn next(&self, worker: &WorkerSpec, mut recover: bool, _: &AtomicBool) -> Result<Option<Job>> {
        let (name, block) = (listed(worker), self.block(SLICE));
        let (own, stem) = (
            script::own_suffix(&worker.name),
            format!("{}call:queue", self.prefix),
        );
        let queues = [script::SUFFIXES[0], script::SUFFIXES[1], &own]
            .map(|suffix| format!("{stem}{suffix}"));
        let leaves_others =
            || worker.is_holder() && self.notes.has_ordinary_worker.load(Ordering::Relaxed);
        let (deadline, second_queue) = (&Deadline::for_retries(SLICE), &self.notes.second_queue);
        // The second queue comes with the first call that needs it.
        let look_for_second = |connection: &mut Connection| {
            let found = connection.ask(&[b"EXISTS", queues[1].as_bytes()])?;
            second_queue.store(found.integer()? != 0, Ordering::Relaxed);
            Ok::<_, Fault>(())
        };
        self.link.run(deadline, |connection| {
            // After a broken attempt, a call may have been delivered that never arrived.
            if std::mem::replace(&mut recover, true) {
                self.beat(connection, worker, "", "recover", deadline)?;
                look_for_second(connection)?;
            }
            let mut command = vec!["XREADGROUP", "GROUP", "workers", &name, "COUNT", "1"];
            let wanted = [
                !leaves_others(),
                !leaves_others() && second_queue.load(Ordering::Relaxed),
                worker.is_holder(),
            ];
            let read = || {
                queues
                    .iter()
                    .zip(wanted)
                    .filter(|(_, is_wanted)| *is_wanted)
            };
            command.extend(["BLOCK", &block, "STREAMS"]);
            command.extend(
                read()
                    .map(|(queue, _)| queue.as_str())
                    .chain(read().map(|_| ">")),
            );
            let reply =
                match connection.ask(&Vec::from_iter(command.iter().map(|word| word.as_bytes()))) {
                    Err(Fault::Refused(text)) if text.starts_with("NOGROUP") => {
                        self.beat(connection, worker, "", "", deadline)?;
                        Reply::Nil
                    }
                    outcome => outcome?,
                };
            if reply.is_nil() {
                return look_for_second(connection).map(|()| None);
            }
            let mut entries = Vec::new();
            for stream in reply.list()? {
                let suffix = stream.items::<2>()?[0]
                    .text()
                    .strip_prefix(&stem)
                    .ok_or(Fault::Garbled)?;
                let (entry, fields) = stream.stream_entry()?;
                entries.push((format!("{entry}{suffix}"), fields));
            }
            // Each queue may give one. The older runs, and the other must not wait for it.
            entries.sort_by(|one, other| other.0.cmp(&one.0));
            let (entry, fields) = entries.pop().ok_or(Fault::Garbled)?;
            for (later, _) in entries {
                self.run(connection, &script::REQUEUE, &[later], deadline)?;
            }
            // Another worker may have come since the last heartbeat, and would not have to refuse the call.
            if worker.is_holder() && !entry.ends_with(&own) {
                self.beat(connection, worker, "", "", deadline)?;
                if leaves_others() {
                    return self
                        .run(connection, &script::REQUEUE, &[entry], deadline)
                        .map(|_| None);
                }
            }
            let call = fields.get(1).map_or("", Reply::text);
            let call = &call[..call.floor_char_boundary(name::MAX_BYTES)];
            let delivery = Delivery {
                call: call.escape_debug().to_string(),
                entry,
                lease: worker.lease,
            };
            match fields {
                [_, _, label, plan, carried @ ..] if label.text() == "plan" => {
                    let inputs = carried.as_chunks().0.iter();
                    let inputs = inputs.map(|[id, descriptor, _, data]| Ok([id, descriptor, data]));
                    job(delivery, plan, inputs)
                }
                _ => self.begin(connection, delivery, deadline),
            }
        })
    }

    fn finish(&self, delivery: &Delivery, outcome: Result<&[Compact], &Error>) -> Result<()> {
        let error = outcome.map_or_else(descriptor::encode_error, |_| Ok(String::new()))?;
        let outputs = outcome.unwrap_or_default();
        let deadline = &Deadline::new(None, None);
        let mut staging = Staging::new(delivery.lease);
        // Chunks go to keys of this delivery's own, so that two workers never mix theirs.
        let mut names = vec![String::new(); outputs.len()];
        let outcome = self.upload("a result", deadline, |connection| {
            let mut results = Vec::new();
            for (output, name) in outputs.iter().zip(&mut names) {
                let mut split = Split::of(output.bytes());
                if split.chunking.in_parts {
                    split.chunking.in_parts = self.caller_reads_parts(connection, delivery)?;
                }
                if split.chunking.bytes != 0 {
                    if name.is_empty() {
                        *name = format!("result:part:{}", unique());
                    }
                    staging.upload(connection, &format!("{}{name}", self.prefix), &split)?;
                }
                let descriptor =
                    descriptor::encode(&Descriptor::of(output.tensor(), None), split.chunking)?;
                results
                    .grow(1)?
                    .push((descriptor, split.inline, &*name, split.counts()));
            }
            let mut finish = |script, full: &str| {
                let header = [&delivery.call, &delivery.entry, &error, full];
                let mut arguments = header.map(str::as_bytes).to_vec();
                for (descriptor, data, name, counts) in &results {
                    arguments.extend([descriptor, *data, name.as_bytes(), counts.as_bytes()]);
                }
                self.run(connection, script, &arguments, deadline)?
                    .integer()
            };
            match finish(&script::FINISH, "") {
                Err(Fault::Refused(text)) if text.starts_with("OOM") => {
                    match finish(&script::FINISH_WHEN_FULL, "full")? {
                        -1 => Err(Fault::Refused(text)),
                        whole => Ok(whole),
                    }
                }
                outcome => outcome,
            }
        });
        if outcome.is_err() {
            let deadline = Deadline::for_retries(Duration::ZERO);
            for key in &staging.keys {
                let _ = self.link.run(&deadline, |connection| {
                    connection.ask(&[b"UNLINK", key.as_bytes()])
                });
            }
        }
        outcome
    }

    fn advertise(
        &self,
        worker: &WorkerSpec,
        held: &[Arc<Notice>],
        deadline: &Deadline,
    ) -> Result<()> {
        self.describe(
            &worker.name,
            &milliseconds(lifetime(worker.lease)),
            held,
            deadline,
        )
    }

    fn retract(&self, held: &[Arc<Notice>], deadline: &Deadline) -> Result<()> {
        self.describe("", "", held, deadline)
    }

    fn leave(&self, worker: &WorkerSpec) -> Result<()> {
        let deadline = Deadline::for_retries(SLICE);
        (self.count(&script::LEAVE, &[&listed(worker)], &deadline)).map(drop)
    }
}

impl Valkey {
    fn beat(
        &self,
        connection: &mut Connection,
        worker: &WorkerSpec,
        running: &str,
        recover: &str,
        deadline: &Deadline,
    ) -> Result<bool, Fault> {
        let lease = milliseconds(worker.lease);
        let holds = if worker.is_holder() { "holds" } else { "" };
        let arguments = [&listed(worker), &lease, running, recover, holds];
        let reply = self.run(connection, &script::HEARTBEAT, &arguments, deadline)?;
        let [wanted, has_other] = reply.items()?;
        if !holds.is_empty() {
            self.notes
                .has_ordinary_worker
                .store(has_other.integer()? != 0, Ordering::Relaxed);
        }
        Ok(wanted.integer()? != 0)
    }

    /// Gives the descriptions of held tensors a lifetime, or with none, removes them.
    fn describe(
        &self,
        owner: &str,
        lifetime: &str,
        held: &[Arc<Notice>],
        deadline: &Deadline,
    ) -> Result<()> {
        in_batches(held, |batch| {
            let mut arguments = vec![owner.into(), lifetime.into()];
            for notice in batch {
                let (id, tags) = (
                    notice.id.as_str().into(),
                    escape_each(&notice.tags).join(" ").into_bytes(),
                );
                arguments.extend([
                    id,
                    tags,
                    descriptor::encode(&notice.descriptor, Chunking::default())?,
                ]);
            }
            self.link.run(deadline, |connection| {
                self.run(connection, &script::ADVERTISE, &arguments, deadline)?
                    .integer()
            })
        })
    }

    /// A caller of 0.1.0 gets its results in one key, however large.
    fn caller_reads_parts(
        &self,
        connection: &mut Connection,
        delivery: &Delivery,
    ) -> Result<bool, Fault> {
        let key = format!("{}{}", self.prefix, delivery.call);
        let reply = connection.ask(&[b"HMGET", key.as_bytes(), b"outputs", b"reads"])?;
        let [outputs, reads] = reply.items()?;
        Ok(outputs.is_nil() || !reads.is_nil())
    }

    fn begin(
        &self,
        connection: &mut Connection,
        delivery: Delivery,
        deadline: &Deadline,
    ) -> Result<Option<Job>, Fault> {
        let arguments = [&delivery.call, &delivery.entry];
        let reply = self.run(connection, &script::BEGIN, &arguments, deadline)?;
        if reply.is_nil() {
            return Ok(None);
        }
        let (plan, inputs) = reply.list()?.split_first().ok_or(Fault::Garbled)?;
        let inputs = inputs.iter().map(|input| Ok(input.items()?.each_ref()));
        job(delivery, plan, inputs)
    }
}
