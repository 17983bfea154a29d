//! Files that hold elements and nothing else.

use std::{
    fs::{self, File},
    ops::Range,
    path::Path,
};

use super::{
    core::{Label, Mode, Named, Source},
    formats::Format,
};
use crate::{
    DType, Error, Tensor,
    error::{Result, bail, error},
    sys::{map::Access, space},
    tensor::layout::{self, Dims},
};

/// Maps row-major elements that start at any byte `offset` of a file.
///
/// One extent may be -1, and the tensor then covers the rest of the file. [`Mode::Create`] makes a
/// new file of zeros, and refuses to replace one.
///
/// No header is read or written. A file that has one is for [`open`](super::open), and `create` makes one.
pub fn map(
    path: impl AsRef<Path>,
    mode: Mode,
    offset: u64,
    dtype: DType,
    shape: &[i64],
) -> Result<Tensor> {
    let path = path.as_ref();
    let (unknown, _) = extents(dtype, shape)?;
    if mode == Mode::Create {
        if unknown.is_some() {
            bail!(
                Invalid,
                "shape {shape:?} has an extent of -1, but a new file has no size to take it from"
            );
        }
        return create(path, offset, dtype, shape);
    }
    let named = Named::open(path, mode.access(), None)?;
    let (shape, len) = match fit(path, named.len, offset, dtype, shape) {
        Ok(fitting) => fitting,
        Err(error) => {
            return Err(with_advice(
                error,
                Source::named(named, path, Access::Read)?,
            ));
        }
    };
    view(named.file, offset..offset + len, mode, dtype, &shape)
        .map_err(|e| Label::path(path).file(e))
}

/// Says that a file which does not fit has a header, if that is so.
fn with_advice(error: Error, source: Source) -> Error {
    match (Format::detect(&source), Format::is_marked(&source)) {
        (Ok(format), Ok(true)) => error!(
            Invalid,
            "{error}; it is {format}, whose header map takes for elements: open it instead"
        ),
        _ => error,
    }
}

/// The axis whose extent is -1, and the product of the others.
fn extents(dtype: DType, shape: &[i64]) -> Result<(Option<usize>, i64)> {
    dtype.validate()?;
    layout::unknown_extent(shape, dtype.element_bits(false))
}

/// The whole shape, and the bytes that it takes from `offset` in a file of `size` bytes.
pub(super) fn fit(
    path: &Path,
    size: u64,
    offset: u64,
    dtype: DType,
    shape: &[i64],
) -> Result<(Dims, u64)> {
    let ((unknown, known), bits) = (extents(dtype, shape)?, dtype.element_bits(false));
    let mut shape: Dims = shape.iter().copied().collect();
    let Some(rest) = size.checked_sub(offset) else {
        bail!(
            Invalid,
            "offset is {offset}, past the end of {path:?}, which has {size} bytes"
        );
    };
    if let Some(axis) = unknown {
        let (rest_bits, step) = (u128::from(rest) * 8, known as u128 * u128::from(bits));
        let whole = (step != 0 && rest_bits % step < 8).then(|| rest_bits / step);
        shape[axis] = whole.and_then(|n| n.try_into().ok()).ok_or_else(|| {
            error!(
                Invalid,
                "the {rest} bytes of {path:?} from offset {offset} do not divide into {dtype} of \
                 shape {shape:?}"
            )
        })?;
    }
    let len = layout::measure(&shape, None, bits)?.end as u64;
    if len > rest {
        bail!(
            Invalid,
            "{path:?} is too small: it has {rest} bytes from offset {offset}, and {dtype} of shape \
             {shape:?} needs {len}"
        );
    }
    Ok((shape, len))
}

fn view(file: File, range: Range<u64>, mode: Mode, dtype: DType, shape: &[i64]) -> Result<Tensor> {
    let source = Source::file(file, None, range, mode.access());
    source.view(0..source.len(), dtype, shape)
}

fn create(path: &Path, offset: u64, dtype: DType, shape: &[i64]) -> Result<Tensor> {
    let len = layout::measure(shape, None, dtype.element_bits(false))?.end as u64;
    let Some(size) = offset.checked_add(len) else {
        bail!(Invalid, "offset is {offset}, which overflows a file's size");
    };
    let file = File::create_new(path)
        .map_err(|cause| Error::io(format_args!("cannot create {path:?}"), &cause))?;
    space::fill(&file, size)
        .map_err(|cause| {
            Error::io(
                format_args!("cannot reserve {size} bytes for {path:?}"),
                &cause,
            )
        })
        .and_then(|()| {
            view(file, offset..size, Mode::Create, dtype, shape)
                .map_err(|error| Label::path(path).file(error))
        })
        .inspect_err(|_| drop(fs::remove_file(path)))
}
