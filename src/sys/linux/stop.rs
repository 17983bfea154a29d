//! Being asked to stop, by Ctrl-C or by a service manager. Only the command listens: in a library,
//! that is the host's business.

use std::io;

use signal_hook::{
    consts::{SIGINT, SIGTERM},
    iterator::Signals,
};

/// While it lives, a request no longer ends the process.
pub(crate) struct StopRequests(Signals);

impl StopRequests {
    pub fn listen() -> io::Result<Self> {
        Signals::new([SIGTERM, SIGINT]).map(Self)
    }

    /// Waits for the next request.
    pub fn wait(&mut self) {
        self.0.forever().next();
    }

    /// Whether another request has come.
    pub fn has_come(&mut self) -> bool {
        self.0.pending().next().is_some()
    }
}
