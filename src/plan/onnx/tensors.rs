//! Tensors as ONNX holds them, and a graph's state.

use super::{
    schema::{check_packed, dtype_of, graph, model, onnx_element_type, tensor},
    wire::{Message, check_size, damaged, each, floats, integer, integers, last},
};
use crate::{
    DType, Flags, MAX_RANK, Tensor,
    copy::Compact,
    error::{Result, error},
    heap::{self, Grow},
    tensor::{Blank, layout},
};

pub fn element_type(name: &str, dtype: DType) -> Result<i32> {
    onnx_element_type(dtype)
        .ok_or_else(|| error!(Unsupported, "{name:?} is {dtype}, which a plan cannot hold"))
}

pub fn encode(name: &str, value: &Tensor) -> Result<Message> {
    check_packed(format_args!("{name:?}"), value)?;
    check_size(value.nbytes())?;
    let mut message = Message::default();
    for &extent in value.shape() {
        message.integer(tensor::DIMS, extent)?;
    }
    message
        .integer(tensor::DATA_TYPE, element_type(name, value.dtype())?.into())?
        .bytes(tensor::NAME, name)?
        .bytes(tensor::RAW_DATA, Compact::copy(value)?.bytes())?;
    Ok(message)
}

/// The tensors of a model's graph that are not sparse.
pub fn initializers(model: &[u8]) -> impl Iterator<Item = &[u8]> {
    // A model has been checked, so none of this fails.
    each(model, model::GRAPH)
        .flatten()
        .flat_map(|piece| each(piece, graph::INITIALIZER).flatten())
}

pub fn describe(message: &[u8]) -> Result<(DType, Vec<i64>)> {
    let code = integer(message, tensor::DATA_TYPE).unwrap_or(0) as i32;
    let unknown = || {
        error!(
            Unsupported,
            "it has ONNX element type {code}, which no tensor can hold"
        )
    };
    let extents = integers(message, tensor::DIMS).take(MAX_RANK + 1);
    Ok((
        dtype_of(code).ok_or_else(unknown)?,
        heap::try_collect(extents.map(|extent| extent.map(u64::cast_signed)))?,
    ))
}

/// A read-only tensor. It views `whole`, of which the message is a part, if its bytes lie aligned there.
pub fn decode(message: &[u8], whole: &Compact) -> Result<Tensor> {
    let ((dtype, shape), mut listed) = (describe(message)?, Vec::new());
    let mut bytes = last(message, tensor::RAW_DATA)?;
    if bytes.is_empty() {
        for piece in floats(message, tensor::FLOAT_DATA).chain(floats(message, tensor::DOUBLE_DATA))
        {
            let piece = piece?;
            listed.grow(piece.len())?.extend(piece);
        }
        let fields = [tensor::INT32_DATA, tensor::INT64_DATA, tensor::UINT64_DATA];
        for number in fields
            .into_iter()
            .flat_map(|field| integers(message, field))
        {
            listed
                .grow(8)?
                .extend(&number?.to_le_bytes()[..dtype.size().min(8)]);
        }
        bytes = &listed;
    }
    if layout::measure(&shape, None, dtype.element_bits(false))?.end as usize != bytes.len() {
        return Err(damaged("a tensor's data does not fit its shape"));
    }
    let is_inside = whole.bytes().as_ptr_range().contains(&bytes.as_ptr());
    let offset = is_inside.then(|| bytes.as_ptr().addr() - whole.bytes().as_ptr().addr());
    match offset.filter(|_| dtype.bits() >= 8 && bytes.as_ptr().addr().is_multiple_of(dtype.size()))
    {
        Some(start) => {
            let own = whole
                .tensor()
                .slice(0, start as i64, (start + bytes.len()) as i64, 1)?;
            own.bitcast(dtype)?.reshape(&shape)?.read_only()
        }
        None => {
            let mut copy = Blank::new(dtype, &shape, Flags::NONE)?;
            copy.push(bytes);
            copy.finish().read_only()
        }
    }
}
