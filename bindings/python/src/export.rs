//! `__dlpack__`: what a consumer may ask for, and what it is never given.

use dlferry::{DType, Desc, Device, Flags, Needs, Tensor};
use pyo3::{exceptions::PyBufferError, prelude::*};

use crate::{
    args::copy_needs,
    capsule,
    error::{OrRaise, buffer_error},
    tensor::{self, PyTensor},
};

/// The stream of a consumer that does its own ordering.
const UNORDERED: i64 = -1;

const CUDA: i32 = 2;
const ROCM: i32 = 10;
const CUDA_MANAGED: i32 = 13;

/// The arguments of `__dlpack__`.
#[derive(Default)]
pub struct Request {
    pub stream: Option<i64>,
    /// Whether `max_version` allows DLPack 1.
    pub versioned: bool,
    pub device: Option<Device>,
    pub copy: Option<bool>,
}

/// The number of the stream that `None` stands for, on devices that have one.
fn resolve(device: Device, stream: Option<i64>) -> Option<i64> {
    stream.or(match device.kind {
        CUDA | CUDA_MANAGED => Some(1),
        ROCM => Some(0),
        _ => None,
    })
}

/// Refuses a stream that may run before the tensor is ready: ordering it needs the device's driver.
#[inline]
pub fn check_stream(source: &PyTensor, wanted: Option<i64>) -> PyResult<()> {
    let device = source.tensor().device();
    if wanted == source.stream()
        || wanted == Some(UNORDERED)
        || resolve(device, wanted) == resolve(device, source.stream())
    {
        return Ok(());
    }
    let name = |stream: Option<i64>| stream.map_or("None".into(), |stream| stream.to_string());
    Err(PyBufferError::new_err(format!(
        "stream is {}, but the tensor on {device} was imported for stream {}; \
         pass that, or -1 to order the work yourself",
        name(wanted),
        name(source.stream())
    )))
}

/// The capsule that answers `request`.
#[inline]
pub fn dlpack<'py>(
    py: Python<'py>,
    source: &PyTensor,
    request: &Request,
) -> PyResult<Bound<'py, PyAny>> {
    check_stream(source, request.stream)?;
    let moved;
    let source = match request.device {
        Some(device) if device != source.tensor().device() => {
            moved = on_device(source.tensor(), device)?;
            &moved
        }
        _ => source.tensor(),
    };
    if source.dtype() == DType::FLOAT4_E2M1FN && source.flags().contains(Flags::SUBBYTE_PADDED) {
        return Err(PyBufferError::new_err(
            "the float4_e2m1fn elements are padded, and JAX would misread them as packed; \
             use to_jax, to_numpy or to_address",
        ));
    }
    // PyTorch aborts the process on a negative stride, and we cannot tell who is asking.
    let needs = Needs::FORWARD | copy_needs(request.copy);
    let tensor = tensor::require(py, source, needs, None).map_err(buffer_error)?;
    let copied = !tensor.same_storage(source);
    if copied && request.device.unwrap_or(source.device()) != tensor.device() {
        return Err(PyBufferError::new_err(format!(
            "a copy is needed, which cannot be made on {}; tensor.copy() makes one on the CPU",
            source.device()
        )));
    }
    match request.versioned {
        true => capsule::versioned(py, tensor, copied),
        false => capsule::legacy(py, tensor),
    }
}

/// Pinned memory as ordinary memory, the one change of device that needs no driver. For managed
/// memory, the array API asks for a wait on its stream first.
#[cold]
fn on_device(tensor: &Tensor, device: Device) -> PyResult<Tensor> {
    let own = tensor.device();
    if device != Device::CPU || !own.is_host_accessible() || own.kind == CUDA_MANAGED {
        return Err(PyBufferError::new_err(format!(
            "the tensor is on {own}, and cannot be moved to {device}"
        )));
    }
    let desc = Desc {
        device,
        ..tensor.desc()
    };
    let owner = tensor.share().or_raise()?;
    // SAFETY: the CPU can reach the same elements, and `owner` keeps them alive.
    unsafe { Tensor::adopt(&desc, None, tensor.origin(), owner) }.or_raise()
}
