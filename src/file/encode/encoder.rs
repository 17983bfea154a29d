//! A whole file that has passed every check, and has only to be written.

use super::{
    outgoing::{Outgoing, Progress},
    output::Output,
};
use crate::error::Result;

pub(crate) type Encoder<'a> = Box<dyn FnOnce(&Output, &mut Progress<'_>) -> Result<()> + 'a>;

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
