//! Plans: ONNX graphs with their state. A plan is immutable, and names no file.

mod builder;
mod division;
mod external;
pub(crate) mod name;
pub(crate) mod onnx;
mod ports;
pub(crate) mod runtime;
mod signature;
mod wire;

use std::{
    fmt,
    fs::File,
    io::Read,
    path::Path,
    sync::{Arc, Mutex},
};

pub use builder::{Attribute, PlanBuilder};
pub use signature::{Dim, Port, Signature};

use self::runtime::Session;
use crate::{
    Tensor,
    copy::Compact,
    error::{Error, Result, bail},
    sync::lock,
};

/// Protobuf, and so ONNX Runtime, reads no larger message.
const MAX_BYTES: u64 = i32::MAX as u64;

fn check_size(bytes: u64) -> Result<()> {
    if bytes > MAX_BYTES {
        bail!(
            Limit,
            "the plan takes at least {bytes} bytes; ONNX's limit is {MAX_BYTES}"
        );
    }
    Ok(())
}

/// A computation that can be run here or sent to a location. Clones share the graph.
#[derive(Clone)]
pub struct Plan {
    graph: Arc<Graph>,
    tags: Vec<String>,
}

struct Graph {
    /// Bytes that nothing writes.
    model: Compact,
    signature: Arc<Signature>,
    /// Made by the first local run.
    session: Mutex<Option<Arc<Session>>>,
}

impl Plan {
    /// Reads an ONNX file. Weights that it keeps in files beside it become part of the plan.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let read = || {
            let failed = |cause| Error::io("cannot be read", &cause);
            let file = File::open(path).map_err(failed)?;
            check_size(file.metadata().map_err(failed)?.len())?;
            let mut model = Vec::new();
            file.take(MAX_BYTES + 1)
                .read_to_end(&mut model)
                .map_err(failed)?;
            let embedded = external::embed(&model, Some(path))?;
            Self::from_vec(embedded.unwrap_or(model))
        };
        read().map_err(|error| error.context(format_args!("{path:?}")))
    }

    /// Copies the contents of an ONNX file, which must not name external files.
    pub fn from_bytes(model: &[u8]) -> Result<Self> {
        check_size(model.len() as u64)?;
        Self::from_vec(model.to_vec())
    }

    fn from_vec(model: Vec<u8>) -> Result<Self> {
        let shape = [model.len() as i64];
        Self::from_model(Compact::view(&Tensor::from_vec(model, &shape)?)?)
    }

    /// Takes over bytes that nothing will write.
    pub(crate) fn from_model(model: Compact) -> Result<Self> {
        check_size(model.bytes().len() as u64)?;
        external::embed(model.bytes(), None)?;
        let signature = Arc::new(Signature::of_model(model.bytes())?);
        let session = Mutex::default();
        Ok(Self {
            graph: Arc::new(Graph {
                model,
                signature,
                session,
            }),
            tags: Vec::new(),
        })
    }

    /// The plan as the contents of an ONNX file.
    pub fn as_bytes(&self) -> &[u8] {
        self.graph.model.bytes()
    }

    /// What the plan takes and gives.
    pub fn signature(&self) -> &Signature {
        &self.graph.signature
    }

    /// The tags that a pointer to this plan inherits, sorted.
    pub fn tags(&self) -> &[String] {
        &self.tags
    }

    /// The same plan with these tags in place of its own.
    pub fn with_tags(&self, tags: impl IntoIterator<Item = impl AsRef<str>>) -> Result<Self> {
        Ok(Self {
            graph: self.graph.clone(),
            tags: name::tags(tags)?,
        })
    }

    /// Runs the plan in this process, on ONNX Runtime. Compact inputs are not copied, and nor are
    /// the outputs.
    pub fn run(&self, inputs: &[&Tensor]) -> Result<Vec<Tensor>> {
        let session = {
            let mut cached = lock(&self.graph.session);
            match cached.as_ref().filter(|session| !session.is_inherited()) {
                Some(session) => session.clone(),
                None => cached.insert(Arc::new(Session::new(self, 0)?)).clone(),
            }
        };
        session.run(inputs, None)
    }

    pub(crate) fn parts(&self) -> (&Compact, &Arc<Signature>) {
        (&self.graph.model, &self.graph.signature)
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
