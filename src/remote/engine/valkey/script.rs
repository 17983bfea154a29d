//! The Lua scripts that make each change to a location atomic. Every one may be run twice, since a
//! connection can break between a script and its answer.

use std::sync::OnceLock;

use ring::digest::{SHA1_FOR_LEGACY_USE_ONLY, digest};

use super::resp::{Connection, Fault, Reply};

pub(super) struct Script {
    source: &'static str,
    digest: OnceLock<String>,
}

macro_rules! scripts {
    ($($name:ident = $file:literal, $flags:literal;)*) => {
        $(pub(super) static $name: Script = Script::new(concat!(
            "#!lua", $flags, "\n",
            include_str!("scripts/library.lua"),
            include_str!(concat!("scripts/", $file)),
        ));)*
    };
}

// A full server refuses only new objects and calls. What frees memory or ends a call must go on.
scripts! {
    PUT = "put.lua", "";
    CALL = "call.lua", "";
    LOOK_UP = "look_up.lua", " flags=allow-oom";
    SEARCH = "search.lua", " flags=no-writes";
    CLAIM = "claim.lua", " flags=allow-oom";
    DELETE = "delete.lua", " flags=allow-oom";
    RENEW = "renew.lua", " flags=allow-oom";
    SET_TERMS = "set_terms.lua", " flags=allow-oom";
    HEARTBEAT = "heartbeat.lua", " flags=allow-oom";
    BEGIN = "begin.lua", " flags=allow-oom";
    FINISH = "finish.lua", " flags=allow-oom";
    LEAVE = "leave.lua", " flags=allow-oom";
}

/// Finds the location's shard, and whether the server and the user can run scripts like ours.
pub(super) static PROBE: Script = Script::new("#!lua flags=no-writes\nreturn 1");

impl Script {
    const fn new(source: &'static str) -> Self {
        Self {
            source,
            digest: OnceLock::new(),
        }
    }

    pub fn run(
        &self,
        connection: &mut Connection,
        gate: &str,
        arguments: &[impl AsRef<[u8]>],
    ) -> Result<Reply, Fault> {
        let digest = self.digest.get_or_init(|| {
            let digest = digest(&SHA1_FOR_LEGACY_USE_ONLY, self.source.as_bytes());
            String::from_iter(digest.as_ref().iter().map(|byte| format!("{byte:02x}")))
        });
        let mut command = vec![b"EVALSHA", digest.as_bytes(), b"1", gate.as_bytes()];
        command.extend(arguments.iter().map(AsRef::as_ref));
        match connection.ask(&command) {
            Err(Fault::Refused(text)) if text.starts_with("NOSCRIPT") => {
                command[..2].copy_from_slice(&[b"EVAL", self.source.as_bytes()]);
                connection.ask(&command)
            }
            outcome => outcome,
        }
    }
}
