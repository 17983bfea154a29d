//! What writing has in common, whatever the format.
//!
//! A format checks its [`Outgoing`] tensors and makes an [`Encoder`] of them, so that whatever is
//! refused is refused before a byte reaches the [`Output`].

mod outgoing;
mod output;

pub(crate) use outgoing::{Elements, Outgoing, Parts, Progress};
pub(crate) use output::{Output, Sink, write_failed};

use super::core::Metadata;
use crate::error::{Result, error};

/// Checks that a format can hold what is given. The names are distinct, and each tensor is valid.
pub(crate) type Encode =
    for<'a> fn(Vec<Outgoing<'a>>, &Metadata, compress: bool) -> Result<Encoder<'a>>;

/// As [`Encode`], and gives only the header. The elements follow it with no gap.
pub(crate) type Declare = fn(Vec<Outgoing<'_>>, &Metadata) -> Result<Vec<u8>>;

/// The only tensor of a format that holds one.
pub(crate) fn alone<'a>(tensors: Vec<Outgoing<'a>>, format: &str) -> Result<Outgoing<'a>> {
    let count = tensors.len();
    let [tensor] = (tensors.try_into())
        .map_err(|_| error!(Invalid, "{format} holds one tensor, not {count}; use npz"))?;
    Ok(tensor)
}

/// A whole file that has passed every check, and has only to be written.
pub(crate) type Encoder<'a> = Box<dyn FnOnce(&mut Output, &mut Progress<'_>) -> Result<()> + 'a>;

/// A file of `frame`, with each tensor's elements put in after the given number of its bytes.
pub(crate) fn interleave(frame: Vec<u8>, tensors: Vec<(usize, Outgoing<'_>)>) -> Encoder<'_> {
    Box::new(move |output, progress| {
        let elements: u64 = tensors.iter().map(|(_, tensor)| tensor.nbytes()).sum();
        output.reserve(frame.len() as u64 + elements)?;
        let mut done = 0;
        for (end, tensor) in tensors {
            output.put(&frame[done..end])?;
            tensor.write(progress, |bytes| output.put(bytes))?;
            done = end;
        }
        output.put(&frame[done..])
    })
}
