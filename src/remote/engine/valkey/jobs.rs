//! A worker's side of the engine: heartbeats, taking a call, and committing its results.

use std::{sync::atomic::AtomicBool, time::Duration};

use super::{
    Valkey,
    chunks::{self, Split},
    descriptor, milliseconds,
    resp::{Connection, Fault, Reply},
    script,
};
use crate::{
    copy::Compact,
    error::{Error, Result},
    remote::{
        engine::contract::{Content, Delivery, Descriptor, Job, Queue, SLICE, WorkerSpec},
        id::{Id, unique},
    },
    wait::Deadline,
};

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
        inputs: inputs.collect::<Result<_, Fault>>()?,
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
            self.beat(connection, worker, running, "")
        })
    }

    fn next(&self, worker: &WorkerSpec, mut recover: bool, _: &AtomicBool) -> Result<Option<Job>> {
        let block = self.block(SLICE);
        let command = [
            "XREADGROUP",
            "GROUP",
            "workers",
            &worker.name,
            "COUNT",
            "1",
            "BLOCK",
            &block,
            "STREAMS",
            &self.queue,
            ">",
        ];
        let deadline = Deadline::for_retries(SLICE);
        self.link.run(&deadline, |connection| {
            // After a broken attempt, a call may have been delivered that never arrived.
            if std::mem::replace(&mut recover, true) {
                self.beat(connection, worker, "", "recover")?;
            }
            let reply = match connection.ask(&command.map(str::as_bytes)) {
                Err(Fault::Refused(text)) if text.starts_with("NOGROUP") => {
                    return self.beat(connection, worker, "", "").map(|_| None);
                }
                Ok(Reply::Nil) => return Ok(None),
                outcome => outcome?,
            };
            let (entry, fields) = reply.stream_entry()?;
            let call = fields.get(1).map_or("", Reply::text);
            let delivery = Delivery {
                call: call.escape_debug().to_string(),
                entry: entry.into(),
                lease: worker.lease,
            };
            match fields {
                [_, _, label, plan, carried @ ..] if label.text() == "plan" => {
                    let inputs = carried.as_chunks().0.iter();
                    let inputs = inputs.map(|[id, descriptor, _, data]| Ok([id, descriptor, data]));
                    job(delivery, plan, inputs)
                }
                _ => self.begin(connection, delivery),
            }
        })
    }

    fn finish(&self, delivery: &Delivery, outcome: Result<&[Compact], &Error>) -> Result<()> {
        let error = outcome.map_or_else(descriptor::encode_error, |_| String::new());
        let outputs = outcome.unwrap_or_default();
        let lease = milliseconds(delivery.lease);
        let splits = Vec::from_iter(outputs.iter().map(|output| Split::of(output.bytes())));
        let descriptors: Vec<_> = (outputs.iter().zip(&splits))
            .map(|(output, split)| {
                descriptor::encode(&Descriptor::of(output, None), split.chunk_bytes)
            })
            .collect();
        // Chunks go to keys of this attempt's own, so that two workers never mix theirs.
        let staging: Vec<_> = (splits.iter().filter(|split| split.chunk_bytes != 0))
            .map(|_| format!("{}result:part:{}", self.prefix, unique()))
            .collect();
        let outcome = self.link.run(&Deadline::new(None, None), |connection| {
            let header = [&delivery.call, &delivery.entry, &error];
            let mut arguments = header.map(String::as_bytes).to_vec();
            let mut staged = 0;
            for (split, descriptor) in splits.iter().zip(&descriptors) {
                let mut part = "";
                if !split.chunked.is_empty() {
                    part = &staging[staged][self.prefix.len()..];
                    staged += 1;
                    chunks::upload(connection, &staging[..staged], split.chunked, &lease)?;
                }
                let count = split.count.as_bytes();
                arguments.extend([descriptor, split.inline, part.as_bytes(), count]);
            }
            script::FINISH.run(connection, &self.gate, &arguments)
        });
        if outcome.is_err() {
            let deadline = Deadline::for_retries(Duration::ZERO);
            for key in &staging {
                let _ = self.link.run(&deadline, |connection| {
                    connection.ask(&[b"UNLINK", key.as_bytes()])
                });
            }
        }
        outcome.map(drop)
    }

    fn leave(&self, worker: &WorkerSpec) -> Result<()> {
        let deadline = Deadline::for_retries(SLICE);
        (self.count(&script::LEAVE, &[&worker.name], &deadline)).map(drop)
    }
}

impl Valkey {
    fn beat(
        &self,
        connection: &mut Connection,
        worker: &WorkerSpec,
        running: &str,
        recover: &str,
    ) -> Result<bool, Fault> {
        let lease = milliseconds(worker.lease);
        let arguments = [&worker.name, &lease, running, recover];
        let wanted = script::HEARTBEAT.run(connection, &self.gate, &arguments)?;
        Ok(wanted.integer()? != 0)
    }

    fn begin(&self, connection: &mut Connection, delivery: Delivery) -> Result<Option<Job>, Fault> {
        let arguments = [&delivery.call, &delivery.entry];
        let reply = script::BEGIN.run(connection, &self.gate, &arguments)?;
        if reply.is_nil() {
            return Ok(None);
        }
        let (plan, inputs) = reply.list()?.split_first().ok_or(Fault::Garbled)?;
        let inputs = inputs.iter().map(|input| Ok(input.items()?.each_ref()));
        job(delivery, plan, inputs)
    }
}
