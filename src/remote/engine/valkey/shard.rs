//! One location's keys, and the link to the server that has them.

use std::time::Duration;

use super::{
    escape::escape,
    link::Link,
    script::{self, Script},
};
use crate::{error::Result, remote::id::Id, wait::Deadline};

pub(in crate::remote) struct Valkey {
    pub(super) link: Link,
    /// What each of the location's keys starts with.
    pub(super) prefix: String,
    pub(super) gate: String,
    pub(super) queue: String,
}

pub(super) fn milliseconds(duration: Duration) -> String {
    duration.as_millis().max(1).to_string()
}

impl Valkey {
    pub fn open(url: &str, name: &str, network: Duration, deadline: &Deadline<'_>) -> Result<Self> {
        let prefix = format!("dlferry:{{{}}}:", escape(name));
        let engine = Self {
            link: Link::new(url, network)?,
            gate: format!("{prefix}gate"),
            queue: format!("{prefix}call:queue"),
            prefix,
        };
        engine.count(&script::PROBE, &[], deadline)?;
        Ok(engine)
    }

    pub(super) fn key(&self, id: &Id) -> String {
        format!("{}{id}", self.prefix)
    }

    /// Runs a script that gives a number.
    pub(super) fn count(
        &self,
        script: &Script,
        words: &[&str],
        deadline: &Deadline<'_>,
    ) -> Result<i64> {
        self.link.run(deadline, |connection| {
            script.run(connection, &self.gate, words)?.integer()
        })
    }

    /// How long a command may block, well inside the limit on an exchange.
    pub(super) fn block(&self, limit: Duration) -> String {
        milliseconds(limit.min(self.link.network / 4))
    }
}
