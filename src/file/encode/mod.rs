//! What writing has in common, whatever the format.
//!
//! A format checks its [`Outgoing`] tensors and makes an [`Encoder`] of them, so that whatever is
//! refused is refused before a byte reaches the [`Output`].

mod encoder;
mod outgoing;
mod output;

pub(crate) use encoder::{Encoder, interleave};
pub(crate) use outgoing::{Elements, Outgoing, Parts, Progress};
pub(crate) use output::{Output, write_failed};
