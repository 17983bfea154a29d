//! The threads that locations and workers start.

use std::thread::{Builder, JoinHandle};

use crate::{
    error::{Error, Result},
    sys::thread,
};

pub(super) fn spawn(name: &str, body: impl FnOnce() + Send + 'static) -> Result<JoinHandle<()>> {
    // ONNX Runtime recurses over graphs, and expects the stack of a main thread.
    let builder = Builder::new().name(name.into()).stack_size(8 << 20);
    thread::spawn(builder, body).map_err(|cause| Error::io("cannot start a thread", &cause))
}
