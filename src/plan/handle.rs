//! A plan: a model, its tags, and the session that runs it in this process.

use std::{
    collections::HashMap,
    fmt,
    path::Path,
    sync::{Arc, Mutex},
};

use super::{
    name,
    onnx::{
        Model, listing,
        schema::{graph, model, tensor},
        seeds::Reseed,
        tensors,
        wire::{self, Payload::Bytes, check_size},
    },
    options::RunOptions,
    runtime::Session,
    signature::Signature,
};
use crate::{
    Bundle, Needs, Tensor,
    error::{Result, bail},
    heap::{self, Grow},
    sync::lock,
    wait::Deadline,
};

/// A session, and the threads that it was made for.
type Loaded = (Arc<Session>, u32);

/// A computation that can be run here or sent to a location. Clones share the graph.
#[derive(Clone)]
pub struct Plan {
    model: Arc<Model>,
    /// Made by the first local run.
    session: Arc<Mutex<Option<Loaded>>>,
    tags: Vec<String>,
}

impl Plan {
    /// Reads an ONNX file. Weights that it keeps in files beside it become part of the plan.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let model = Model::load(path).map_err(|error| error.context(format_args!("{path:?}")));
        model.map(Self::new)
    }

    /// Copies the contents of an ONNX file, which must not name external files.
    pub fn from_bytes(model: &[u8]) -> Result<Self> {
        check_size(model.len() as u64)?;
        Model::from_vec(heap::copy(model)?).map(Self::new)
    }

    pub(crate) fn new(model: Model) -> Self {
        Self {
            model: Arc::new(model),
            session: Arc::default(),
            tags: Vec::new(),
        }
    }

    pub(crate) fn model(&self) -> &Model {
        &self.model
    }

    /// The plan as the contents of an ONNX file.
    pub fn as_bytes(&self) -> &[u8] {
        self.model.bytes().bytes()
    }

    /// What the plan takes and gives.
    pub fn signature(&self) -> &Signature {
        self.model.signature()
    }

    /// The tags that a pointer to this plan inherits, sorted.
    pub fn tags(&self) -> &[String] {
        &self.tags
    }

    /// The same plan with these tags in place of its own.
    pub fn with_tags(&self, tags: impl IntoIterator<Item = impl AsRef<str>>) -> Result<Self> {
        let mut plan = self.clone();
        plan.tags = name::tags(tags)?;
        Ok(plan)
    }

    /// The SHA-256 of [`Self::as_bytes`] in hexadecimal, by which a worker that holds data knows the plan.
    pub fn sha256(&self) -> &str {
        self.model.sha256()
    }

    /// The signature, the hash, the state and every operator, as lines for someone to review.
    pub fn listing(&self) -> Result<String> {
        listing::of(&self.model)
    }

    /// The plan's named tensors, which are read-only. Each views the plan if it lies aligned there, and is otherwise
    /// a copy. Sparse ones are not among them, nor the constants of a trace, whose names start with `%`.
    pub fn state(&self) -> Result<Bundle> {
        let mut named = Vec::new();
        for message in tensors::initializers(self.as_bytes()) {
            let name = wire::text(wire::last(message, tensor::NAME)?)?;
            if !name.starts_with('%') && !name.contains("/%") {
                let value = tensors::decode(message, self.model.bytes());
                named.grow(1)?.push((
                    heap::string(name)?,
                    value.map_err(|error| error.context(format_args!("{name:?}")))?,
                ));
            }
        }
        Bundle::from_tensors(named)
    }

    /// The same plan with copies of these in place of some of its [state](Self::state). Each has the shape of the one
    /// that it replaces, and is cast to its dtype.
    pub fn with_state(&self, state: &[(&str, &Tensor)]) -> Result<Self> {
        let mut left = HashMap::new();
        left.grow(state.len())?.extend(state.iter().copied());
        let mut replace = |field| {
            let (graph::INITIALIZER, Bytes(old)) = field else {
                return Ok(None);
            };
            let name = wire::text(wire::last(old, tensor::NAME)?)?;
            let Some(new) = left.remove(name) else {
                return Ok(None);
            };
            let (dtype, shape) = tensors::describe(old)?;
            if new.shape() != shape {
                bail!(
                    Invalid,
                    "the state {name:?} has the shape {shape:?}, not {:?}",
                    new.shape()
                );
            }
            Ok(Some(vec![tensors::encode(
                name,
                &new.require(Needs::NONE, Some(dtype))?,
            )?]))
        };
        let changed = wire::rewrite(self.as_bytes(), |field| match field {
            (model::GRAPH, Bytes(piece)) => {
                Ok(wire::rewrite(piece, &mut replace)?.map(|one| vec![one]))
            }
            _ => Ok(None),
        })?;
        if let Some((name, _)) = state.iter().find(|(name, _)| left.contains_key(name)) {
            bail!(
                NotFound,
                "the plan {:?} has no state {name:?}",
                self.signature().name
            );
        }
        changed.map_or_else(
            || Ok(self.clone()),
            |bytes| Self::new(Model::from_vec(bytes.0)?).with_tags(&self.tags),
        )
    }

    /// Runs the plan in this process, on ONNX Runtime. Compact inputs are not copied, and nor are
    /// the outputs. [Optional inputs](Signature::optional_inputs) may follow the others.
    pub fn run(&self, inputs: &[&Tensor]) -> Result<Vec<Tensor>> {
        self.run_with(inputs, &RunOptions::new())
    }

    /// As [`Self::run`], into tensors of the caller's, on fewer threads, or in a way that can be given up.
    pub fn run_with(&self, inputs: &[&Tensor], options: &RunOptions<'_>) -> Result<Vec<Tensor>> {
        self.run_with_gaps(&heap::collect(inputs.iter().copied().map(Some))?, options)
    }

    /// As [`Self::run_with`], where any optional input may be left out. This is for this project's
    /// bindings, and may change.
    #[doc(hidden)]
    pub fn run_with_gaps(
        &self,
        inputs: &[Option<&Tensor>],
        options: &RunOptions<'_>,
    ) -> Result<Vec<Tensor>> {
        let mut cached = lock(&self.session);
        let session = match cached
            .clone()
            .filter(|(session, threads)| !session.is_inherited() && *threads == options.threads)
        {
            Some((session, _)) => session,
            None => {
                let session = Session::new(&self.model, options.threads, Reseed::Unseeded)?;
                cached.insert((session.into(), options.threads)).0.clone()
            }
        };
        drop(cached);
        let halt = session.halt()?;
        let run = || session.run(inputs, options.out, &halt);
        match (options.timeout, &options.cancel) {
            (None, None) => run(),
            (timeout, cancel) => halt.watch(&Deadline::new(timeout, cancel.as_ref()), run),
        }
    }
}

impl fmt::Debug for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Plan")
            .field("signature", &format_args!("{}", self.signature()))
            .field("tags", &self.tags)
            .finish()
    }
}
