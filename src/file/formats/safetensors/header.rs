//! The header of one safetensors file, read and written.
//!
//! The header is parsed here and not by the `safetensors` crate, which refuses a whole file for one
//! dtype that it does not know, and cannot tell a truncated file from a damaged one.

use std::{cmp::Reverse, ops::Range};

use indexmap::IndexMap;

use crate::{
    DType, ErrorKind, MAX_RANK,
    copy::Compact,
    error::{Result, bail, error},
    file::{
        core::{
            Block, Contents, Extra, FileTensor, MAX_JSON, Metadata, Source, check_count,
            check_limit,
            json::{self, Quoted},
        },
        encode::{Encoder, Outgoing, interleave},
    },
    heap::{self, Grow},
    tensor::layout,
};

const METADATA_KEY: &str = "__metadata__";

const DTYPES: &[(&str, DType)] = &[
    ("F32", DType::FLOAT32),
    ("BF16", DType::BFLOAT16),
    ("F16", DType::FLOAT16),
    ("F64", DType::FLOAT64),
    ("I8", DType::INT8),
    ("I16", DType::INT16),
    ("I32", DType::INT32),
    ("I64", DType::INT64),
    ("U8", DType::UINT8),
    ("U16", DType::UINT16),
    ("U32", DType::UINT32),
    ("U64", DType::UINT64),
    ("BOOL", DType::BOOL),
    ("C64", DType::COMPLEX64),
    ("F8_E4M3", DType::FLOAT8_E4M3FN),
    ("F8_E4M3FNUZ", DType::FLOAT8_E4M3FNUZ),
    ("F8_E5M2", DType::FLOAT8_E5M2),
    ("F8_E5M2FNUZ", DType::FLOAT8_E5M2FNUZ),
    ("F8_E8M0", DType::FLOAT8_E8M0FNU),
    ("F6_E2M3", DType::FLOAT6_E2M3FN),
    ("F6_E3M2", DType::FLOAT6_E3M2FN),
    ("F4", DType::FLOAT4_E2M1FN),
];

/// A member's bytes within the data, and its layout.
struct Declared {
    range: Range<usize>,
    shape: Vec<i64>,
    /// An error here stops this member alone.
    dtype: Result<DType>,
}

pub(super) fn read(source: &mut Source) -> Result<Contents> {
    const WHAT: &str = "its safetensors header";
    let Some(rest) = source.len().checked_sub(8) else {
        bail!(Format, "truncated before {WHAT}");
    };
    let mut length = [0; 8];
    source.copy_to(0, &mut length)?;
    let length = u64::from_le_bytes(length) as usize;
    check_limit(length, MAX_JSON, format_args!("{WHAT} has {length} bytes"))?;
    let Some(data) = rest.checked_sub(length) else {
        bail!(
            Format,
            "truncated: {WHAT} needs {length} bytes, and {rest} are there"
        );
    };
    let header = source.bytes(8..8 + length).or_else(|error| {
        // More memory would not help a file that is past the limit, so that is the better answer.
        if error.kind() == ErrorKind::NoMemory
            && let Ok(view) = source.view(8..8 + length, DType::UINT8, &[length as i64])
        {
            // SAFETY: nothing in this process has a view of the header to write through.
            check_keys(unsafe { Compact::view(&view) }?.bytes(), WHAT)?;
        }
        Err(error)
    })?;
    check_keys(&header, WHAT)?;
    let (mut records, mut metadata) = (IndexMap::new(), Metadata::new());
    let (mut skipped, mut replaced) = (Vec::new(), String::new());
    json::pairs(&header, WHAT, |name, value| match (&*name, value) {
        (METADATA_KEY, "null") => Ok(()),
        (METADATA_KEY, _) => {
            let lost = |key: &str, old: &str, _: &str| json::print_pair(&mut replaced, key, old);
            json::replace(&mut metadata, value.as_bytes(), "its metadata", lost)
        }
        // The format forbids it, since readers could disagree on which one counts.
        _ if records.contains_key(&name) => bail!(Format, "two of its members are named {name:?}"),
        _ => {
            let (record, unknown) =
                record(value).map_err(|e| e.context(format_args!("member {name:?}")))?;
            if !unknown.is_empty() {
                let title = heap::text(format_args!("{name} (header)"))?;
                let cause = "these fields of its description are unknown";
                (skipped.grow(1)?).extend(Extra::gathered(title, cause, unknown.into())?);
            }
            records.grow(1)?.insert(name, record);
            check_count(records.len())
        }
    })?;
    check_coverage(&records, data)?;
    let cause = "later values have the same keys";
    (skipped.grow(1)?).extend(Extra::gathered(
        "(metadata)".into(),
        cause,
        replaced.into(),
    )?);
    let members = records.into_iter().map(|(name, record)| {
        let range = 8 + length + record.range.start..8 + length + record.range.end;
        let tensor = |dtype| FileTensor::new(Block::plain(source, range, dtype), record.shape);
        (name, record.dtype.map(tensor))
    });
    Ok(Contents {
        members: heap::collect(members)?,
        skipped,
        metadata: json::text(&metadata)?,
        aliases: None,
    })
}

/// Refuses an object with too many members before any memory is spent on it.
pub(crate) fn check_keys(text: &[u8], what: &str) -> Result<()> {
    // A key and its value take five bytes or more.
    if check_count(text.len() / 5).is_ok() {
        return Ok(());
    }
    let mut count = 0usize;
    json::pairs(text, what, |key, _| {
        count += usize::from(key != METADATA_KEY);
        check_count(count)
    })
}

/// An array of whole numbers from 0 to 2^63 - 1.
fn numbers(key: &str, value: &str) -> Result<Vec<i64>> {
    if value.bytes().filter(|&byte| byte == b',').count() >= MAX_RANK {
        bail!(
            Limit,
            "its {key} has more than {MAX_RANK} entries, the limit"
        );
    }
    // The parser's error would hold a copy of a string.
    let parsed = (!value.contains('"')).then(|| serde_json::from_str::<Vec<i64>>(value));
    match parsed {
        Some(Ok(numbers)) if numbers.iter().all(|&number| number >= 0) => Ok(numbers),
        _ => bail!(
            Format,
            "its {key} is not an array of numbers from 0 to 2^63 - 1"
        ),
    }
}

/// A member, and a line for each field of its description that the format does not have.
fn record(text: &str) -> Result<(Declared, String)> {
    let mut unknown = String::new();
    let (mut name, mut shape, mut offsets) = (None, None, None);
    json::pairs(text.as_bytes(), "its description", |key, value| {
        let repeated = match &*key {
            "dtype" => std::mem::replace(&mut name, json::string(value)?).is_some(),
            "shape" => shape.replace(numbers(&key, value)?).is_some(),
            "data_offsets" => offsets.replace(numbers(&key, value)?).is_some(),
            _ => return json::print_pair(&mut unknown, &key, value),
        };
        if repeated {
            bail!(Format, "its description has {key:?} twice");
        }
        Ok(())
    })?;
    let (Some(name), Some(shape), Some(&[start, end])) = (name, shape, offsets.as_deref()) else {
        bail!(Format, "it needs a dtype, a shape and two data_offsets");
    };
    if end < start {
        bail!(Format, "its data_offsets [{start}, {end}] run backwards");
    }
    let range = start as usize..end as usize;
    let dtype = dtype_of(&name, &shape, range.len());
    let declared = Declared {
        range,
        shape,
        dtype,
    };
    Ok((declared, unknown))
}

/// The dtype that has a name, if its elements of `shape` take exactly `len` bytes.
fn dtype_of(name: &str, shape: &[i64], len: usize) -> Result<DType> {
    let Some(&(_, dtype)) = DTYPES.iter().find(|(known, _)| *known == name) else {
        bail!(Unsupported, "its dtype is {name:?}, which is unknown");
    };
    let bits = dtype.element_bits(false);
    let count = layout::count(shape, bits).map_err(|cause| error!(Format, "its {cause}"))?;
    if count as u128 * u128::from(bits) != len as u128 * 8 {
        bail!(
            Format,
            "its data_offsets span {len} bytes, which is not the size of {dtype} of shape {shape:?}"
        );
    }
    Ok(dtype)
}

/// The members must fill the data exactly, so that a file cannot also be something else.
fn check_coverage(records: &IndexMap<String, Declared>, len: usize) -> Result<()> {
    let mut sorted = heap::collect(records)?;
    sorted.sort_unstable_by_key(|(_, record)| (record.range.start, record.range.end));
    let mut end = 0;
    for (name, Declared { range, .. }) in sorted {
        let start = range.start;
        if start != end {
            let fault = if start < end { "an overlap" } else { "a gap" };
            bail!(
                Format,
                "its data has {fault}: member {name:?} starts at byte {start}, not {end}"
            );
        }
        end = range.end;
    }
    if end > len {
        bail!(
            Format,
            "truncated: its members need {end} bytes, and {len} are there"
        );
    }
    if end < len {
        bail!(Format, "it has {} bytes after its last member", len - end);
    }
    Ok(())
}

/// The part of a member's description that does not depend on its place.
fn describe(tensor: &Outgoing<'_>) -> Result<String> {
    let (mut dtype, mut shape) = (tensor.dtype, tensor.shape.clone());
    // The format counts 4-bit elements, where PyTorch counts pairs of them.
    if let (DType::FLOAT4_E2M1FN_X2, Some(last)) = (dtype, shape.last_mut()) {
        (dtype, *last) = (DType::FLOAT4_E2M1FN, last.saturating_mul(2));
    }
    let Some((name, _)) = DTYPES.iter().find(|(_, known)| *known == dtype) else {
        bail!(Unsupported, "safetensors cannot hold {dtype}");
    };
    if tensor.name == METADATA_KEY {
        bail!(Invalid, "that name is reserved in safetensors");
    }
    if dtype_of(name, &shape, tensor.nbytes() as usize).is_err() {
        bail!(
            Unsupported,
            "safetensors cannot hold {dtype} of shape {shape:?}, which ends inside a byte"
        );
    }
    let shape = format!("{shape:?}").replace(' ', "");
    Ok(format!(r#""dtype":"{name}","shape":{shape}"#))
}

/// What the bytes before the members are padded to. Safetensors' own library pads to 8.
const ALIGN: usize = 64;

/// Whether a file's members start where they would if we had written it.
pub(crate) fn has_our_layout(source: &Source) -> Result<bool> {
    let mut start = [0; 9];
    source.copy_to(0, &mut start)?;
    let [length @ .., first] = start;
    Ok(first == b'{' && usize::from_le_bytes(length) % ALIGN == ALIGN - 8)
}

pub(super) fn encode<'a>(
    tensors: Vec<Outgoing<'a>>,
    metadata: &Metadata,
    _: bool,
) -> Result<Encoder<'a>> {
    let (header, placed) = lay_out(tensors, metadata)?;
    let tensors = heap::collect(placed.map(|tensor| (header.len(), tensor)))?;
    Ok(interleave(header, tensors))
}

/// The header, and the tensors in the order in which their elements follow it.
pub(super) fn lay_out<'a>(
    tensors: Vec<Outgoing<'a>>,
    metadata: &Metadata,
) -> Result<(Vec<u8>, impl Iterator<Item = Outgoing<'a>> + use<'a>)> {
    // No gaps are allowed, so the sizes that keep the next member aligned go first. The header
    // keeps the caller's order.
    let mut placed = heap::collect(tensors.into_iter().enumerate())?;
    let alignment = |tensor: &Outgoing<'_>| tensor.nbytes().trailing_zeros().min(6);
    placed.sort_unstable_by_key(|(position, tensor)| (Reverse(alignment(tensor)), *position));
    let (mut starts, mut end) = (heap::filled((0, 0), placed.len())?, 0);
    for (place, (position, tensor)) in placed.iter().enumerate() {
        starts[*position] = (place, end);
        end += tensor.nbytes();
    }
    // The length goes in the first eight bytes.
    let mut header = "\0".repeat(8) + "{";
    if !metadata.is_empty() {
        // The format holds only strings, so any other value becomes a string of its JSON text.
        heap::print(&mut header, format_args!(r#""{METADATA_KEY}":"#))?;
        for (position, (key, value)) in metadata.iter().enumerate() {
            let before = if position == 0 { "{" } else { "," };
            heap::print(&mut header, format_args!("{before}{}:", Quoted(key)))?;
            match json::string(value)? {
                Some(_) => heap::print(&mut header, value)?,
                None => heap::print(&mut header, Quoted(value))?,
            }
        }
        heap::print(&mut header, "}")?;
    }
    for (place, start) in starts {
        let tensor = &placed[place].1;
        let description = describe(tensor).map_err(|error| tensor.blame(error))?;
        let comma = if header.ends_with('{') { "" } else { "," };
        let (name, end) = (Quoted(&tensor.name), start + tensor.nbytes());
        let record = format_args!(r#"{name}:{{{description},"data_offsets":[{start},{end}]}}"#);
        heap::print(&mut header, format_args!("{comma}{record}"))?;
    }
    let mut header = header.into_bytes();
    header.grow(ALIGN)?.push(b'}');
    header.resize(header.len().next_multiple_of(ALIGN), b' ');
    let len = header.len() - 8;
    let fact = format_args!("the safetensors header would have {len} bytes");
    check_limit(len, MAX_JSON, fact)?;
    header[..8].copy_from_slice(&(len as u64).to_le_bytes());
    Ok((header, placed.into_iter().map(|(_, tensor)| tensor)))
}
