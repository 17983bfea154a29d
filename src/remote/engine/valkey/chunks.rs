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
        let is_inline = bytes.len() <= INLINE_BYTES;
        let (inline, chunked) = bytes.split_at(if is_inline { bytes.len() } else { 0 });
        Self {
            inline,
            chunked,
            chunk_bytes: if is_inline { 0 } else { CHUNK_BYTES as u32 },
            count: chunked.len().div_ceil(CHUNK_BYTES).to_string(),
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
    let lease = lease.as_bytes();
    let renewals = Vec::from_iter(keys.iter().map(|key| [b"PEXPIRE", key.as_bytes(), lease]));
    let replies = keys.len() + 3;
    for (index, chunk) in bytes.chunks(CHUNK_BYTES).enumerate() {
        if index >= WINDOW {
            connection.skip(replies)?;
        }
        let field = index.to_string();
        let write: [&[u8]; 4] = [b"HSET", key.as_bytes(), field.as_bytes(), chunk];
        let mut commands: Vec<&[&[u8]]> = vec![&[b"MULTI"], &write];
        commands.extend(renewals.iter().map(|renewal| &renewal[..]));
        commands.push(&[b"EXEC"]);
        connection.send(&commands)?;
    }
    connection.skip(replies * bytes.len().div_ceil(CHUNK_BYTES).min(WINDOW))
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
            connection.skip(asked - (index + 1))?;
            return Ok(false);
        }
    }
    Ok(true)
}
