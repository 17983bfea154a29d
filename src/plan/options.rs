//! How to run a plan in this process.

use std::{fmt, sync::Arc, time::Duration};

use crate::{Tensor, wait::Cancel};

/// How to run a [`Plan`](super::Plan) in this process.
#[derive(Clone, Default)]
#[must_use]
pub struct RunOptions<'a> {
    pub(super) out: &'a [Option<&'a Tensor>],
    pub(super) threads: u32,
    pub(super) timeout: Option<Duration>,
    pub(super) cancel: Option<Cancel>,
}

impl<'a> RunOptions<'a> {
    /// New outputs, every core, and no end but the plan's own.
    pub fn new() -> Self {
        Self::default()
    }

    /// Tensors for the first outputs to go into, where there are any. Each has its output's shape, and any strides
    /// and dtype. One that is compact and of the declared dtype is written directly, and so may be partly written
    /// after a failure.
    pub fn out(self, out: &'a [Option<&'a Tensor>]) -> Self {
        Self { out, ..self }
    }

    /// The threads that the run may use. The default, 0, is one for each core. Another count than the last run's
    /// loads the plan again.
    pub fn threads(self, threads: u32) -> Self {
        Self { threads, ..self }
    }

    /// A run that takes longer ends with [`Timeout`](crate::ErrorKind::Timeout), after its current operator.
    pub fn timeout(self, timeout: Option<Duration>) -> Self {
        Self { timeout, ..self }
    }

    /// Is asked about every 50 ms, on the calling thread. If it gives true, the run ends with
    /// [`Cancelled`](crate::ErrorKind::Cancelled), after its current operator. With this or a timeout, each run
    /// starts a thread.
    pub fn interrupt(self, interrupt: impl Fn() -> bool + Send + Sync + 'static) -> Self {
        Self {
            cancel: Some(Arc::new(interrupt)),
            ..self
        }
    }
}

impl fmt::Debug for RunOptions<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RunOptions")
            .field("threads", &self.threads)
            .field("timeout", &self.timeout)
            .finish_non_exhaustive()
    }
}
