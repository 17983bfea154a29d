//! The Lua scripts that make each change to a location atomic. Every one may be run twice, since a
//! connection can break between a script and its answer. Every one is brief: what it has no time for
//! stays on the server as chores, which anyone may go on with.

use std::sync::OnceLock;

use ring::digest::SHA1_FOR_LEGACY_USE_ONLY;

use super::resp::{Connection, Fault, Reply};
use crate::plan::name;

/// What ends the name of each format's queue, and of an entry there.
pub const SUFFIXES: [&str; 2] = ["", ":2"];

/// What ends the name of the queue for calls on a worker's own tensors.
pub fn own_suffix(worker: &str) -> String {
    format!(":{worker}{}", SUFFIXES[1])
}

pub(super) struct Script {
    source: &'static str,
    digest: OnceLock<String>,
}

macro_rules! scripts {
    ($($name:ident = $file:literal, $flags:literal;)*) => {
        $(pub(super) static $name: Script = Script::new(concat!(
            "#!lua", $flags, "\n",
            include_str!("scripts/library/1-keys.lua"),
            include_str!("scripts/library/2-queues.lua"),
            include_str!("scripts/library/3-calls.lua"),
            include_str!("scripts/library/4-parts.lua"),
            "local function main()\n",
            include_str!(concat!("scripts/", $file)),
            "end\nreturn { main() or false, do_chores() }",
        ));)*
    };
}

// A full server refuses only new objects, calls and results. What frees memory must go on.
scripts! {
    PUT = "put.lua", "";
    CALL = "call.lua", "";
    LOOK_UP = "look_up.lua", " flags=no-writes";
    SEARCH = "search.lua", " flags=no-writes";
    CLAIM = "claim.lua", " flags=allow-oom";
    DELETE = "delete.lua", " flags=allow-oom";
    RENEW = "renew.lua", " flags=allow-oom";
    SET_TERMS = "set_terms.lua", " flags=allow-oom";
    HEARTBEAT = "heartbeat.lua", " flags=allow-oom";
    BEGIN = "begin.lua", " flags=allow-oom";
    FINISH = "finish.lua", "";
    FINISH_WHEN_FULL = "finish.lua", " flags=allow-oom";
    REQUEUE = "requeue.lua", " flags=allow-oom";
    CHORES = "chores.lua", " flags=allow-oom";
    ADVERTISE = "advertise.lua", " flags=allow-oom";
    LEAVE = "leave.lua", " flags=allow-oom";
}

/// Finds the location's shard, and whether the server and the user can run scripts like ours.
pub(super) static PROBE: Script = Script::new("#!lua flags=no-writes\nreturn { 1, 0 }");

impl Script {
    const fn new(source: &'static str) -> Self {
        Self {
            source,
            digest: OnceLock::new(),
        }
    }

    /// Gives its answer, and whether it left chores. The command `next` goes out with it, and is still owed its reply
    /// after a success.
    pub fn run(
        &self,
        connection: &mut Connection,
        gate: &str,
        arguments: &[impl AsRef<[u8]>],
        next: Option<&[&[u8]]>,
    ) -> Result<(Reply, bool), Fault> {
        let digest = self
            .digest
            .get_or_init(|| name::digest(&SHA1_FOR_LEGACY_USE_ONLY, self.source.as_bytes()));
        let mut command = vec![b"EVALSHA", digest.as_bytes(), b"1", gate.as_bytes()];
        command.extend(arguments.iter().map(AsRef::as_ref));
        let mut ask = |command: &[&[u8]]| {
            connection.send(&Vec::from_iter([command].into_iter().chain(next)))?;
            connection.receive().inspect_err(|fault| {
                if matches!(fault, Fault::Refused(_)) {
                    connection.drain()
                }
            })
        };
        let reply = match ask(&command) {
            Err(Fault::Refused(text)) if text.starts_with("NOSCRIPT") => {
                command[..2].copy_from_slice(&[b"EVAL", self.source.as_bytes()]);
                ask(&command)
            }
            outcome => outcome,
        };
        let Reply::List(items) = reply? else {
            return Err(Fault::Garbled);
        };
        let [answer, left] = items.try_into().map_err(|_| Fault::Garbled)?;
        Ok((answer, left.integer()? != 0))
    }
}
