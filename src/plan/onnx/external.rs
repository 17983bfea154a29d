//! Weights that a model keeps in other files. A plan never names a file: loading one from disk
//! takes those weights in, and bytes from anywhere else are refused if they name any, since the
//! worker would read its own disk for the sender.

use std::{
    fs::File,
    io::{self, Read, Seek, SeekFrom},
    path::Path,
};

use super::{
    schema::{dtype_of, entry, tensor},
    walk::{self, Part},
    wire::{self, Message, Payload::*, check_size, damaged, fields, integer, integers, last, text},
};
use crate::{
    error::{Error, Result, bail, error},
    sys,
};

/// The model with its external weights read from beside its `path`, or `None` if it has none.
/// Without a path, external weights are an error.
pub fn embed(model: &[u8], path: Option<&Path>) -> Result<Option<Vec<u8>>> {
    let mut embedder = Embedder {
        path,
        size: model.len() as u64,
    };
    let embedded = walk::rewrite(model, Part::Model, &mut |part, message| match part {
        Part::Tensor => Ok(embedder.rewrite_tensor(message)?.map(|one| vec![one])),
        _ => Ok(None),
    })?;
    Ok(embedded.map(|message| message.0))
}

struct Embedder<'a> {
    path: Option<&'a Path>,
    /// The model's size with the weights read so far.
    size: u64,
}

impl Embedder<'_> {
    fn rewrite_tensor(&mut self, message: &[u8]) -> Result<Option<Message>> {
        let mut external = false;
        let mut data = Reference::default();
        for field in fields(message) {
            match field? {
                (tensor::DATA_LOCATION, Integer(1..)) => external = true,
                (tensor::EXTERNAL_DATA, Bytes(entry)) => data.read_entry(entry)?,
                _ => {}
            }
        }
        if !external {
            return Ok(None);
        }
        let Some(path) = self.path else {
            bail!(
                Unsupported,
                "the model names the external file {:?}; load it from its path, which takes the \
                 weights in",
                data.file
            );
        };
        // The tensors that share a file may give no length, or 0, and ONNX Runtime then reads what
        // each one's type and shape take.
        if let None | Some(0) = data.len {
            data.len = byte_count(message)?.or(data.len);
        }
        let mut output = wire::without(message, [tensor::DATA_LOCATION, tensor::EXTERNAL_DATA])?;
        self.append_weights(path, &data, &mut output)?;
        Ok(Some(output))
    }

    fn append_weights(
        &mut self,
        model: &Path,
        data: &Reference<'_>,
        to: &mut Message,
    ) -> Result<()> {
        let name = data.file;
        let failed = |cause| unreadable(name, &cause);
        let mut file = open_beside(model, name)?;
        let size = file.metadata().map_err(failed)?.len();
        let len = data.len.unwrap_or(size.saturating_sub(data.offset));
        if data.offset > size || len > size - data.offset {
            bail!(
                Format,
                "the external file {name:?} ends early, at {size} bytes"
            );
        }
        self.size += len;
        check_size(self.size)?;
        let output = &mut to.open(tensor::RAW_DATA, len as usize)?.0;
        let start = output.len();
        output.resize(start + len as usize, 0);
        file.seek(SeekFrom::Start(data.offset)).map_err(failed)?;
        file.read_exact(&mut output[start..]).map_err(failed)
    }
}

/// The size of a tensor's elements, if their type is known.
fn byte_count(tensor: &[u8]) -> Result<Option<u64>> {
    let code = integer(tensor, tensor::DATA_TYPE);
    let Some(dtype) = code.and_then(|code| dtype_of(code as i32)) else {
        return Ok(None);
    };
    let mut bits = u64::from(dtype.bits());
    for extent in integers(tensor, tensor::DIMS) {
        bits = bits.saturating_mul(extent?);
    }
    Ok(Some(bits.div_ceil(8)))
}

fn unreadable(name: &str, cause: &io::Error) -> Error {
    Error::io(format!("cannot read the external file {name:?}"), cause)
}

/// Opens a regular file in a model's folder. Its bytes may be sent anywhere, so a link must not lead
/// out, except to where the model itself is linked, as in a Hugging Face cache.
fn open_beside(model: &Path, name: &str) -> Result<File> {
    let failed = |cause| unreadable(name, &cause);
    let refuse = |what| Err(error!(Format, "the external file {name:?} is not {what}"));
    if !sys::stays_inside(name) {
        return refuse("in the model's folder");
    }
    let real = |path: &Path| path.canonicalize().map_err(failed);
    let path = real(&model.with_file_name(name))?;
    let folder = real(&model.with_file_name("."))?;
    if !path.starts_with(folder) && !path.starts_with(real(model)?.with_file_name("")) {
        return refuse("in the model's folder");
    }
    let file = sys::file::open(&path, false).map_err(failed)?;
    if !file.metadata().map_err(failed)?.is_file() {
        return refuse("a regular file");
    }
    Ok(file)
}

/// Where an external tensor's bytes are.
#[derive(Default)]
struct Reference<'a> {
    file: &'a str,
    offset: u64,
    len: Option<u64>,
}

impl<'a> Reference<'a> {
    fn read_entry(&mut self, pair: &'a [u8]) -> Result<()> {
        let value = text(last(pair, entry::VALUE)?)?;
        let not_a_number = |_| damaged("an external range is not a number");
        match text(last(pair, entry::KEY)?)? {
            "location" => self.file = value,
            "offset" => self.offset = value.parse().map_err(not_a_number)?,
            "length" => self.len = Some(value.parse().map_err(not_a_number)?),
            _ => {}
        }
        Ok(())
    }
}
