//! NumPy's .npy: a magic number, a version, a length, a Python dict, and the elements of one array.

mod dict;
#[cfg(feature = "files")]
pub(in crate::file) mod growing;

use std::ops::Range;

use super::spec::{Likeness, Spec};
#[cfg(feature = "files")]
use crate::file::{
    core::Metadata,
    encode::{Encoder, Outgoing, alone, interleave},
};
use crate::{
    DType,
    error::{Error, Result, bail, error},
    file::core::{Block, Contents, Extra, FileTensor, Source, check_limit},
    tensor::layout,
};

pub(super) const SPEC: Spec = Spec {
    has_extension: true,
    marks: &[MAGIC],
    read: Some(read),
    #[cfg(feature = "files")]
    encode: Some(encode),
    #[cfg(feature = "files")]
    declare: Some(|tensors, _| alone(tensors, "npy").and_then(|one| header(one.dtype, &one.shape))),
    ..Spec::new(".npy", probe)
};

pub(in crate::file) const MAGIC: &[u8] = b"\x93NUMPY";

/// NumPy's own default is 10,000 bytes.
const MAX_HEADER: usize = 1 << 20;

/// A `descr` is anything that `numpy.dtype` takes. These are its letters whose size is the same on
/// every platform, and the two codes of ml_dtypes that say more than a size.
const CODES: &[(&str, DType)] = &[
    ("b", DType::INT8),
    ("B", DType::UINT8),
    ("h", DType::INT16),
    ("H", DType::UINT16),
    ("i", DType::INT32),
    ("I", DType::UINT32),
    ("q", DType::INT64),
    ("Q", DType::UINT64),
    ("e", DType::FLOAT16),
    ("f", DType::FLOAT32),
    ("d", DType::FLOAT64),
    ("F", DType::COMPLEX64),
    ("D", DType::COMPLEX128),
    ("f1", DType::FLOAT8_E5M2),
    ("c4", DType::COMPLEX32),
];

fn probe(head: &[u8], _: &Source) -> Likeness {
    match head {
        _ if head.starts_with(MAGIC) => Likeness::Certain,
        _ if MAGIC.starts_with(head) => Likeness::Truncated,
        _ => Likeness::None,
    }
}

/// The header of a file whose array starts at `position`, or as much of it as is there.
fn start_at(source: &Source, position: usize) -> Result<Vec<u8>> {
    let until = |len: usize| source.bytes(position..source.len().min(position + len));
    until(span(&until(12)?)?.1.max(12))
}

fn read(source: &mut Source) -> Result<Contents> {
    read_rows(source, false)
}

/// With `whole_rows`, an array that was cut short is as many whole rows as are there.
pub(in crate::file) fn read_rows(source: &Source, whole_rows: bool) -> Result<Contents> {
    let (start, size) = (start_at(source, 0)?, source.len() as u64);
    let block = |range, dtype| Ok(Block::plain(source, range, dtype));
    let (array, mut skipped) = (parse(&start, size, Some(whole_rows), block)?, Vec::new());
    if let Ok(array) = &array {
        skipped.extend(array.rest("", |range| FileTensor::bytes(source, range)));
    }
    Ok(Contents {
        members: vec![(String::new(), array.map(|array| array.tensor))],
        skipped,
        metadata: "{}".into(),
        aliases: None,
    })
}

#[cfg(feature = "files")]
fn encode<'a>(tensors: Vec<Outgoing<'a>>, _: &Metadata, _: bool) -> Result<Encoder<'a>> {
    let tensor = alone(tensors, "npy")?;
    let header = header(tensor.dtype, &tensor.shape)?;
    let tensors = vec![(header.len(), tensor)];
    Ok(interleave(header, tensors))
}

/// The dict of a row-major array, in which the first extent takes at least `width` characters.
fn dict_of(dtype: DType, shape: &[i64], width: usize) -> Result<String> {
    let kind = match dtype {
        DType::BOOL => 'b',
        DType::INT8 | DType::INT16 | DType::INT32 | DType::INT64 => 'i',
        DType::UINT8 | DType::UINT16 | DType::UINT32 | DType::UINT64 => 'u',
        DType::FLOAT16 | DType::FLOAT32 | DType::FLOAT64 => 'f',
        DType::COMPLEX64 | DType::COMPLEX128 => 'c',
        _ => bail!(
            Unsupported,
            "NumPy's formats cannot hold {dtype}; cast it, or save as safetensors"
        ),
    };
    let (size, order) = (dtype.size(), if dtype.size() == 1 { '|' } else { '<' });
    let widths = [width].into_iter().chain(std::iter::repeat(0));
    let extents = shape.iter().zip(widths);
    let extents: Vec<_> = extents
        .map(|(extent, width)| format!("{extent:width$}"))
        .collect();
    let extents = extents.join(", ") + if shape.len() == 1 { "," } else { "" };
    Ok(format!(
        "{{'descr': '{order}{kind}{size}', 'fortran_order': False, 'shape': ({extents}), }}"
    ))
}

/// The header of a row-major array, padded so that the elements start on a multiple of 64 bytes.
pub(super) fn header(dtype: DType, shape: &[i64]) -> Result<Vec<u8>> {
    dict_of(dtype, shape, 0).map(|dict| header_around(&dict))
}

fn header_around(dict: &str) -> Vec<u8> {
    let total = (10 + dict.len() + 1).next_multiple_of(64);
    // At the highest rank the dict has under 1,500 bytes, so version 1.0 always does.
    let len = (total as u16 - 10).to_le_bytes();
    let mut header = [MAGIC, &[1, 0], &len, dict.as_bytes()].concat();
    header.resize(total - 1, b' ');
    header.push(b'\n');
    header
}

fn truncated() -> Error {
    error!(Format, "truncated inside its .npy header")
}

/// Where the dict starts and where the elements do, from the first 12 bytes or all that there are.
pub(super) fn span(start: &[u8]) -> Result<(usize, usize)> {
    let (text, len) = match *start.get(MAGIC.len()..).unwrap_or_default() {
        [1, 0, a, b, ..] => (10, u16::from_le_bytes([a, b]).into()),
        [2 | 3, 0, a, b, c, d, ..] => (12, u32::from_le_bytes([a, b, c, d]) as usize),
        [] | [_] | [1..=3, 0, ..] => return Err(truncated()),
        [major, minor, ..] => bail!(
            Unsupported,
            "its .npy version is {major}.{minor}; the known ones are 1.0, 2.0 and 3.0"
        ),
    };
    check_limit(
        len,
        MAX_HEADER,
        format_args!("its .npy header has {len} bytes"),
    )?;
    Ok((text, text + len))
}

/// The array of a .npy file, and where in that file something else lies.
pub(super) struct Array {
    pub tensor: FileTensor,
    /// What follows the dict in the header, unless that is padding.
    header: Range<usize>,
    trailing: Range<usize>,
    /// Whether it has fewer rows than its header says.
    is_cut: bool,
}

impl Array {
    /// What else its file holds. That has a `name` if it is in an archive.
    pub fn rest(
        &self,
        name: &str,
        bytes: impl Fn(Range<usize>) -> FileTensor,
    ) -> impl Iterator<Item = Extra> {
        let trailing = match self.is_cut {
            true => "they are the start of a row at which the file was cut",
            false => "they follow the file's array, as another array would",
        };
        let parts = [
            ("(header)", "they follow the header's dict", &self.header),
            ("(trailing bytes)", trailing, &self.trailing),
        ];
        let space = if name.is_empty() { "" } else { " " };
        let parts = parts.into_iter().filter(|(.., range)| !range.is_empty());
        parts.map(move |(part, cause, range)| Extra {
            name: format!("{name}{space}{part}"),
            cause: cause.into(),
            bytes: Ok(bytes(range.clone())),
        })
    }
}

/// Reads the header at the start of a .npy file of `size` bytes. `block` is told where in that file
/// the elements are. The inner error is for a file of which only the dtype is at fault.
/// `whole_rows` is `None` where it cannot be asked for.
pub(super) fn parse(
    start: &[u8],
    size: u64,
    whole_rows: Option<bool>,
    block: impl FnOnce(Range<usize>, DType) -> Result<Block>,
) -> Result<Result<Array>> {
    let (text, data) = span(start)?;
    let text = start.get(text..data).ok_or_else(truncated)?;
    let (descr, fortran, mut shape, end) = dict::parse(text)?;
    let after = &text[end..];
    let padded = (after.iter()).all(|&byte| byte == 0 || byte.is_ascii_whitespace());
    let (dtype, untyped) = match (dtype(descr), descr.and_then(void)) {
        (Ok(dtype), _) => (dtype, None),
        (Err(refusal), Some(bits)) => (bits, Some(refusal)),
        (Err(refusal), None) => return Ok(Err(refusal)),
    };
    let mut len = layout::measure(&shape, None, dtype.element_bits(false))
        .map_err(|cause| error!(Format, "its .npy header is damaged: {cause}"))?
        .end as usize;
    let present = size.saturating_sub(data as u64);
    let is_cut = len as u64 > present;
    if is_cut {
        // In Fortran's order, every row has an element near the end.
        let has_rows = !shape.is_empty() && (!fortran || shape.len() == 1);
        if !(whole_rows == Some(true) && has_rows) {
            let hint = if has_rows && whole_rows.is_some() {
                "; whole_rows (--whole-rows) opens those that are complete"
            } else {
                ""
            };
            bail!(
                Format,
                "truncated: {dtype} of shape {shape:?} needs {len} bytes, and {present} are there{hint}"
            );
        }
        let row = len / shape[0] as usize;
        shape[0] = (present as usize / row) as i64;
        len = shape[0] as usize * row;
    }
    let mut block = block(data..data + len, dtype)?;
    block.big_endian = descr.is_some_and(|descr| descr.starts_with(b">"));
    block.untyped = untyped;
    let mut tensor = FileTensor::new(block, shape);
    if fortran {
        tensor.make_fortran();
    }
    Ok(Ok(Array {
        tensor,
        header: if padded {
            0..0
        } else {
            data - after.len()..data
        },
        trailing: data + len..size as usize,
        is_cut,
    }))
}

/// The integer that has the size of a void type's elements.
fn void(descr: &[u8]) -> Option<DType> {
    let ([b'<' | b'>' | b'|' | b'=', code @ ..] | code) = descr;
    match code {
        b"V1" => Some(DType::UINT8),
        b"V2" => Some(DType::UINT16),
        b"V4" => Some(DType::UINT32),
        b"V8" => Some(DType::UINT64),
        _ => None,
    }
}

pub(super) fn dtype(descr: dict::Descr<'_>) -> Result<DType> {
    let Some(descr) = descr else {
        bail!(
            Unsupported,
            "a structured array has no tensor dtype; save each field as its own array"
        );
    };
    let descr = String::from_utf8_lossy(descr);
    let code = descr.strip_prefix(['<', '>', '|', '=']).unwrap_or(&descr);
    let known = CODES.iter().find(|(known, _)| *known == code);
    if let Ok(dtype) = known.map_or_else(|| code.parse(), |&(_, dtype)| Ok(dtype))
        && dtype.bits() % 8 == 0
    {
        return Ok(dtype);
    }
    let cause = match code.as_bytes() {
        [b'O', ..] => "an object array is a pickle, which is never loaded",
        [b'U' | b'S' | b'a' | b'T', ..] => "a string array has no tensor dtype",
        [b'M' | b'm', ..] => "a datetime or timedelta array has no tensor dtype; save it as int64",
        [b'V', ..] => {
            "a void array does not record its element type; NumPy saves bfloat16 and float8 so, and \
             the command's --dtype (in convert, --raw-dtype) can name it"
        }
        b"f12" | b"f16" | b"c24" | b"c32" => "longdouble has no tensor dtype; save it as float64",
        _ => "this element type is unknown",
    };
    bail!(Unsupported, "its dtype is {descr:?}: {cause}")
}
