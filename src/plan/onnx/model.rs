//! The bytes of an ONNX file, checked once so that the rest can trust them.

use std::{
    fs::File,
    io::Read,
    path::Path,
    sync::{Arc, OnceLock},
};

use ring::digest::SHA256;

use super::{external, ports, wire::check_size};
use crate::{
    Tensor,
    copy::Compact,
    error::{Error, Result},
    heap::Grow,
    plan::{name, signature::Signature},
};

/// It is well encoded wherever a tensor or a node can be, is not nested too deep, and names no file.
pub struct Model {
    bytes: Compact,
    signature: Arc<Signature>,
    sha256: OnceLock<String>,
}

impl Model {
    /// Takes over bytes that nothing will write.
    pub fn new(bytes: Compact) -> Result<Self> {
        check_size(bytes.bytes().len() as u64)?;
        external::embed(bytes.bytes(), None)?;
        let signature = Arc::new(ports::of_model(bytes.bytes())?);
        Ok(Self {
            bytes,
            signature,
            sha256: OnceLock::new(),
        })
    }

    pub fn from_vec(bytes: Vec<u8>) -> Result<Self> {
        let shape = [bytes.len() as i64];
        let tensor = Tensor::from_vec(bytes, &shape)?;
        // SAFETY: the tensor is new, and goes nowhere else.
        Self::new(unsafe { Compact::view(&tensor)? })
    }

    /// Reads a file, and the weights that it keeps in files beside it.
    pub fn load(path: &Path) -> Result<Self> {
        let failed = |cause| Error::io("cannot be read", &cause);
        let mut file = File::open(path).map_err(failed)?;
        let size = file.metadata().map_err(failed)?.len();
        check_size(size)?;
        // A pipe has no size, and a spare byte shows where a file ends.
        let (mut step, mut bytes) = (size as usize + 1, Vec::new());
        while (file.by_ref().take(step as u64))
            .read_to_end(bytes.grow(step)?)
            .map_err(failed)?
            == step
        {
            check_size(bytes.len() as u64)?;
            step = 64 << 10;
        }
        Self::from_vec(external::embed(&bytes, Some(path))?.unwrap_or(bytes))
    }

    pub fn bytes(&self) -> &Compact {
        &self.bytes
    }

    /// In hexadecimal.
    pub fn sha256(&self) -> &str {
        self.sha256
            .get_or_init(|| name::digest(&SHA256, self.bytes.bytes()))
    }

    pub fn signature(&self) -> &Arc<Signature> {
        &self.signature
    }
}
