//! Running one call: its plan from a cache or the engine, its inputs, and the checks of a worker that holds data.

use std::{
    sync::{Arc, Mutex},
    time::Instant,
};

use super::{event::Event, held::HeldTensors, options::WorkerOptions};
use crate::{
    copy::Compact,
    error::{Error, ErrorKind, Result, error},
    heap::{self, Grow},
    plan::{
        onnx::{Model, seeds::Reseed},
        runtime::{Halt, Session},
    },
    remote::{
        engine::contract::{Content, Engine},
        id::Id,
    },
    sync::lock,
    wait::Deadline,
};

/// A plan that is loaded. A worker that holds data has its hash, and gave it all its seeds.
#[derive(Clone)]
pub struct Loaded {
    id: Id,
    session: Arc<Session>,
    sha256: Option<String>,
}

/// The most recently used last. Whatever the server comes to have under an id, a hash is that of its session.
pub type Cache = Vec<Loaded>;

/// The worker, as a call needs it.
pub trait Host {
    fn tell(&self, event: Event<'_>);

    /// Does work in ONNX Runtime for the call, which other threads may meanwhile end through `halt`, or take away.
    fn in_runtime<T>(&self, halt: Option<&Halt>, work: impl FnOnce() -> Result<T>) -> Result<T>;
}

pub struct Run<'a, H> {
    pub host: &'a H,
    pub engine: &'a dyn Engine,
    pub options: &'a WorkerOptions,
    pub held: Option<&'a Mutex<HeldTensors>>,
    pub call: &'a str,
    pub plan: &'a Id,
}

impl<H: Host> Run<'_, H> {
    pub fn outputs(
        &self,
        inputs: Vec<(Id, Result<Content>)>,
        cache: &mut Cache,
    ) -> Result<Vec<Compact>, Setback> {
        let ids = heap::collect(inputs.iter().map(|(id, _)| id.clone()))?;
        let Loaded {
            session, sha256, ..
        } = self.load(&ids, cache)?;
        let (halt, mut tensors) = (session.halt()?, Vec::new());
        for (id, content) in inputs {
            // The plan stands in the place of an optional input that was left out.
            let is_sent =
                id != *self.plan && self.held.is_none_or(|held| !lock(held).0.contains_key(&id));
            let read = || self.read(&id, Some(content?)).map(Compact::into_tensor);
            tensors.grow(1)?.push(is_sent.then(read).transpose()?);
        }
        let mut used = Vec::new();
        if let (Some(held), Some(sha256)) = (self.held, &sha256) {
            // These causes tell nothing of held data, so the caller may have them, and they cost no call.
            let signature = session.signature();
            signature.check_given(&heap::collect(
                ids.iter().map(|id| (id != self.plan).then_some(id)),
            )?)?;
            for (index, tensor) in tensors.iter().enumerate() {
                tensor.iter().try_for_each(|tensor| {
                    signature.check_input(index, tensor.dtype(), tensor.shape())
                })?;
            }
            let admitted = lock(held).admit(sha256, &ids)?;
            for ((slot, own), id) in tensors
                .iter_mut()
                .zip(admitted)
                .zip(&ids)
                .filter(|((_, own), _)| own.is_some())
            {
                *slot = own;
                used.grow(1)?.push(id.as_str());
            }
            self.host.tell(Event::Allowed {
                call: self.call,
                sha256,
                held: &used,
            });
        }
        let tensors = heap::collect(tensors.iter().map(Option::as_ref))?;
        let outputs = self
            .host
            .in_runtime(Some(&halt), || session.run(&tensors, &[], &halt));
        let outputs = outputs.map_err(if used.is_empty() {
            Setback::Call
        } else {
            Setback::OnHeld
        })?;
        // SAFETY: the outputs are new, and go nowhere else.
        let view = |output| unsafe { Compact::view(output) };
        Ok(heap::try_collect(outputs.iter().map(view))?)
    }

    fn read(&self, id: &Id, content: Option<Content>) -> Result<Compact, Setback> {
        if let Some(holder) = content
            .as_ref()
            .and_then(|content| content.descriptor.holder.as_ref())
        {
            return Err(error!(
                Denied,
                "its input {id} is not held here; the location says that {holder} has it"
            )
            .into());
        }
        let deadline = Deadline::new(None, None);
        let data = content.map_or(Ok(None), |content| {
            self.engine.read(id, content, None, &deadline)
        });
        let data = data.map_err(Setback::from_engine)?;
        Ok(data.ok_or_else(|| error!(NotFound, "its input {id} was lost"))?)
    }

    /// A plan that is not allowed on these inputs never reaches ONNX Runtime.
    fn load(&self, inputs: &[Id], cache: &mut Cache) -> Result<Loaded, Setback> {
        let check = |sha256: &Option<String>| {
            self.held
                .zip(sha256.as_ref())
                .map_or(Ok(()), |(held, sha256)| lock(held).check(sha256, inputs))
        };
        let serves = |known: &Loaded| {
            known.id == *self.plan && known.sha256.is_some() == self.held.is_some()
        };
        let loaded = match cache.iter().rposition(serves) {
            Some(position) => check(&cache[position].sha256).map(|()| cache.remove(position))?,
            None => {
                let start = Instant::now();
                let content = self.engine.plan(self.plan).map_err(Setback::from_engine)?;
                let model = Model::new(self.read(self.plan, content)?)?;
                let sha256 = self.held.map(|_| model.sha256().to_owned());
                check(&sha256)?;
                let reseed = self.held.map_or(Reseed::Unseeded, |_| Reseed::All);
                let session = self
                    .host
                    .in_runtime(None, || Session::new(&model, self.options.threads, reseed))?;
                self.host.tell(Event::Loaded {
                    plan: self.plan.as_str(),
                    signature: session.signature(),
                    elapsed: start.elapsed(),
                });
                Loaded {
                    id: self.plan.clone(),
                    session: session.into(),
                    sha256,
                }
            }
        };
        cache.push(loaded.clone());
        if cache.len() > self.options.cached_plans {
            cache.remove(0);
        }
        Ok(loaded)
    }
}

/// Why a call has no outputs.
pub enum Setback {
    /// It fails.
    Call(Error),
    /// It fails, for a cause that may quote held values.
    OnHeld(Error),
    /// The server is out of reach, which is no fault of the call's.
    Server(Error),
}

impl Setback {
    pub fn from_engine(error: Error) -> Self {
        match error.kind() {
            ErrorKind::Unavailable => Self::Server(error),
            _ => Self::Call(error),
        }
    }
}

impl From<Error> for Setback {
    fn from(error: Error) -> Self {
        Self::Call(error)
    }
}
