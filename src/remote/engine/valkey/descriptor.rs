//! Descriptors and errors as a server holds them. docs/remote-format.md gives the layout.

use std::{mem, sync::Arc};

use super::escape::escape;
use crate::{
    DType, Flags,
    error::{Error, ErrorKind, Result, error},
    heap,
    plan::onnx::ports,
    remote::{
        engine::contract::{Chunking, Content, Descriptor},
        id::{Id, Kind},
    },
    tensor::{Blank, layout},
};

const MAGIC: &[u8; 4] = b"DLFR";
/// Each object has the earliest version that will do. The second has parts, bundles and held tensors.
const ONE_KEY: u8 = 1;
const IN_PARTS: u8 = 2;
const TENSOR: u8 = 1;
const PLAN: u8 = 2;
const BUNDLE: u8 = 3;
const HELD: u8 = 4;

pub(super) fn encode(descriptor: &Descriptor, chunking: Chunking) -> Result<Vec<u8>> {
    let version = if chunking.in_parts || descriptor.is_bundle || descriptor.holder.is_some() {
        IN_PARTS
    } else {
        ONE_KEY
    };
    let (shape, signature) = (&descriptor.shape, &descriptor.signature);
    let kind = match signature {
        Some(_) => PLAN,
        None if descriptor.is_bundle => BUNDLE,
        None if descriptor.holder.is_some() => HELD,
        None => TENSOR,
    };
    let flags = descriptor.flags.bits() as u8;
    let mut bytes = Vec::with_capacity(24 + 8 * shape.len());
    bytes.extend(MAGIC);
    bytes.extend([version, kind, flags, shape.len() as u8]);
    bytes.extend(descriptor.dtype.to_raw().to_le_bytes());
    bytes.extend(chunking.bytes.to_le_bytes());
    bytes.extend(descriptor.nbytes.to_le_bytes());
    bytes.extend(shape.iter().flat_map(|extent| extent.to_le_bytes()));
    bytes.extend(descriptor.holder.iter().flat_map(|name| name.bytes()));
    match signature {
        Some(signature) => heap::concat(&[&bytes, &ports::encode(signature)?]),
        None => Ok(bytes),
    }
}

pub(super) fn damaged(id: &Id, problem: impl std::fmt::Display) -> Error {
    error!(Format, "{id} is damaged: {problem}")
}

fn take<const N: usize>(bytes: &mut &[u8]) -> Result<[u8; N], &'static str> {
    let cut_short = "its descriptor is cut short";
    let (first, rest) = bytes.split_first_chunk().ok_or(cut_short)?;
    *bytes = rest;
    Ok(*first)
}

/// An object from its descriptor and, if that was asked for, the data beside it.
pub(super) fn decode(id: &Id, bytes: &[u8], data: Option<&[u8]>) -> Result<Content> {
    if let Some(&[version, ..]) = bytes.strip_prefix(MAGIC)
        && version > IN_PARTS
    {
        return Err(error!(
            Unsupported,
            "{id} has format version {version}, and this dlferry reads up to {IN_PARTS}"
        ));
    }
    let rest = &mut &*bytes;
    let (mut descriptor, chunking) = parse(id, rest).map_err(|problem| damaged(id, problem))?;
    if id.kind == Kind::Plan {
        let unsigned = |_| damaged(id, "its descriptor has no signature");
        descriptor.signature = Some(
            Error::confine(ports::decode(rest))?
                .map_err(unsigned)?
                .into(),
        );
    } else if !rest.is_empty() {
        return Err(damaged(id, "its descriptor goes on past its end"));
    }
    let data = match data.filter(|_| chunking.bytes == 0 && descriptor.holder.is_none()) {
        Some(data) if data.len() as u64 != descriptor.nbytes => {
            let problem = format!("it has {} of its {} bytes", data.len(), descriptor.nbytes);
            return Err(damaged(id, problem));
        }
        Some(data) => {
            let mut target = Blank::new(descriptor.dtype, &descriptor.shape, descriptor.flags)?;
            target.push(data);
            Some(target.into())
        }
        None => None,
    };
    Ok(Content {
        descriptor: Arc::new(descriptor),
        data,
        chunking,
    })
}

/// Takes all that comes before a plan's signature.
fn parse(id: &Id, rest: &mut &[u8]) -> Result<(Descriptor, Chunking), String> {
    let (magic, [version, kind, flags, rank]) = (take(rest)?, take(rest)?);
    let expected = match id.kind {
        Kind::Plan => PLAN,
        Kind::Tensor if version == IN_PARTS && matches!(kind, BUNDLE | HELD) => kind,
        _ => TENSOR,
    };
    let known_flags = u64::from(flags) & !Flags::SUBBYTE_PADDED.bits() == 0;
    if (&magic, kind) != (MAGIC, expected) || version < ONE_KEY || !known_flags {
        return Err(format!(
            "its descriptor is not that of a {}",
            id.kind.name()
        ));
    }
    let dtype = DType::from_raw(u32::from_le_bytes(take(rest)?));
    let chunking = Chunking {
        bytes: u32::from_le_bytes(take(rest)?),
        in_parts: version == IN_PARTS,
    };
    let nbytes = u64::from_le_bytes(take(rest)?);
    let shape = (0..rank)
        .map(|_| take(rest).map(i64::from_le_bytes))
        .collect::<Result<Vec<_>, _>>()?;
    let bits = dtype.element_bits(flags != 0);
    let span = (dtype.validate()).and_then(|()| layout::measure(&shape, None, bits));
    let span = span.map_err(|error| format!("in its descriptor, {error}"))?;
    if span.end as u64 != nbytes {
        return Err(format!(
            "its descriptor gives {nbytes} bytes for {dtype}{shape:?}"
        ));
    }
    let mut holder = None;
    if kind == HELD {
        let name = str::from_utf8(mem::take(rest))
            .ok()
            .filter(|name| (1..=64).contains(&name.len()) && escape(name) == *name);
        holder = Some(name.ok_or("its descriptor names no worker")?.into());
    }
    let descriptor = Descriptor {
        holder,
        dtype,
        flags: Flags::from_bits_truncate(flags.into()),
        shape,
        nbytes,
        signature: None,
        is_bundle: kind == BUNDLE,
    };
    Ok((descriptor, chunking))
}

pub(super) fn encode_error(error: &Error) -> Result<String> {
    heap::text(format_args!("{} {error}", error.kind() as i32))
}

pub(super) fn decode_error(text: &str) -> Result<Arc<Error>> {
    let (status, message) = text.split_once(' ').unwrap_or(("", text));
    let kind = match status.parse::<i32>() {
        Ok(status) if status == ErrorKind::Unavailable as i32 => ErrorKind::Unavailable,
        Ok(status) if status == ErrorKind::Full as i32 => ErrorKind::Full,
        Ok(status) if status == ErrorKind::Denied as i32 => ErrorKind::Denied,
        _ => ErrorKind::Remote,
    };
    // A string takes up to twice its length as it grows.
    heap::need(2 * message.len())?;
    Ok(Error::new(kind, message.replace(char::is_control, " ")).into())
}
