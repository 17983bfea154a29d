//! A large object's bytes, as the numbered fields of its hash. One key means one lease, and an
//! eviction that takes all of an object or none.

use super::resp::{Connection, Fault};
use crate::tensor::Blank;

/// Up to this size, data lies beside its descriptor.
const INLINE_BYTES: usize = 64 << 10;
/// Small enough to stay in the server's cache between its read and its copy. The server adds a
/// header, with which a whole power of two would take the allocator's next size, a quarter larger.
const CHUNK_BYTES: usize = (256 << 10) - 64;
/// How many chunks are on their way at once. More would only pile up in the server's buffers.
const WINDOW: usize = 16;

/// How an object's bytes are to be stored: beside the descriptor, or as chunks.
pub(super) struct Split<'a> {
    pub inline: &'a [u8],
    pub chunked: &'a [u8],
    pub chunk_bytes: u32,
    pub count: String,
}

impl<'a> Split<'a> {
    pub fn of(bytes: &'a [u8]) -> Self {
        let (inline, chunked, chunk_bytes) = match bytes.len() {
            ..=INLINE_BYTES => (bytes, &[][..], 0),
            _ => (&[][..], bytes, CHUNK_BYTES as u32),
        };
        let count = chunked.len().div_ceil(CHUNK_BYTES).to_string();
        Self {
            inline,
            chunked,
            chunk_bytes,
            count,
        }
    }
}

/// Writes chunks to the last of `keys`, and keeps them all leased meanwhile. Each chunk comes with
/// the lease in one transaction, so a sender that dies leaves nothing without one.
pub(super) fn upload(
    connection: &mut Connection,
    keys: &[String],
    bytes: &[u8],
    lease: &str,
) -> Result<(), Fault> {
    let Some(key) = keys.last() else {
        return Ok(());
    };
    let renewals: Vec<[&[u8]; 3]> = keys
        .iter()
        .map(|key| [b"PEXPIRE", key.as_bytes(), lease.as_bytes()])
        .collect();
    let replies = keys.len() + 3;
    let mut owed = 0;
    for (index, chunk) in bytes.chunks(CHUNK_BYTES).enumerate() {
        if index >= WINDOW {
            (0..replies).try_for_each(|_| connection.receive().map(drop))?;
            owed -= replies;
        }
        let field = index.to_string();
        let write: [&[u8]; 4] = [b"HSET", key.as_bytes(), field.as_bytes(), chunk];
        let mut commands: Vec<&[&[u8]]> = vec![&[b"MULTI"], &write];
        commands.extend(renewals.iter().map(|renewal| &renewal[..]));
        commands.push(&[b"EXEC"]);
        connection.send(&commands)?;
        owed += replies;
    }
    (0..owed).try_for_each(|_| connection.receive().map(drop))
}

/// Reads chunks into place, and says whether each was there with its size.
pub(super) fn download(
    connection: &mut Connection,
    key: &str,
    chunk_bytes: usize,
    target: &mut Blank,
) -> Result<bool, Fault> {
    let count = target.len().div_ceil(chunk_bytes);
    let mut asked = 0;
    for index in 0..count {
        while asked < count.min(index + WINDOW) {
            connection.send(&[&[b"HGET", key.as_bytes(), asked.to_string().as_bytes()]])?;
            asked += 1;
        }
        let chunk = index * chunk_bytes..target.len().min((index + 1) * chunk_bytes);
        if !connection.receive_into(target.window(chunk))? {
            (index + 1..asked).try_for_each(|_| connection.receive().map(drop))?;
            return Ok(false);
        }
    }
    Ok(true)
}
