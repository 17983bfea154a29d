//! Asking a producer to move or copy its tensor on a device: only it has the device's driver.

use dlferry::{Device, Tensor};
use pyo3::{
    exceptions::PyBufferError,
    prelude::*,
    types::{PyCapsule, PyDict},
};

use super::{
    capsule,
    producer::{self, Family, Producer, lacks_keyword},
};
use crate::error::{OrRaise, type_name};

/// The device that `from_dlpack`'s argument names, for a tensor that is on `own`.
pub fn target_device(device: Option<&Bound<'_, PyAny>>, own: Device) -> PyResult<Device> {
    let Some(device) = device else {
        return Ok(own);
    };
    match device.str()?.to_str()? {
        "cpu" => Ok(Device::CPU),
        name if name == own.to_string() => Ok(own),
        name => Err(PyBufferError::new_err(format!(
            "device is {name:?}, but the tensor is on {own}, and can be moved only to \"cpu\""
        ))),
    }
}

/// `source`, moved to `device` or copied there. `view` is our object for `original`, a view of it.
#[cold]
pub fn transferred(
    source: &Bound<'_, PyAny>,
    view: &Bound<'_, PyAny>,
    original: &Tensor,
    device: Device,
    copy: Option<bool>,
) -> PyResult<Tensor> {
    let (py, stream) = (source.py(), original.stream().filter(|_| !device.is_cpu()));
    let refusal = |cause| {
        let (own, name) = (original.device(), type_name(source));
        let verb = if copy == Some(true) { "copy" } else { "move" };
        let message = format!("the tensor is on {own}, and {name} cannot {verb} it to {device}");
        let error = PyBufferError::new_err(message);
        error.set_cause(py, cause);
        error
    };
    // A capsule has no producer left to ask.
    let producer = match source.is_exact_instance_of::<PyCapsule>() {
        true => view,
        false => source,
    };
    let keywords = asking_for(py, device, copy)?;
    keywords.set_item("stream", stream)?;
    let tensor = match producer.call_method("__dlpack__", (), Some(&keywords)) {
        Ok(capsule) => capsule::consume(&capsule)?,
        Err(cause) if lacks_keyword(py, &cause) => return Err(refusal(Some(cause))),
        Err(error) => return Err(error),
    };
    let is_view = tensor.numel() != 0 && tensor.data() == original.data();
    match tensor.device() == device && !(is_view && copy == Some(true)) {
        true => tensor.ready_on(stream).or_raise(),
        false => Err(refusal(None)),
    }
}

/// The keywords with which `__dlpack__` is asked for a tensor on `device`.
fn asking_for(py: Python<'_>, device: Device, copy: Option<bool>) -> PyResult<Bound<'_, PyDict>> {
    let keywords = PyDict::new(py);
    keywords.set_item("max_version", &producer::max_version(py)?.0)?;
    keywords.set_item("dl_device", (device.kind, device.id))?;
    keywords.set_item("copy", copy)?;
    Ok(keywords)
}

/// The tensor of a producer that refused its own device with `error`, if the CPU was asked for.
#[cold]
pub fn only_on_cpu(
    source: &Bound<'_, PyAny>,
    device: Option<&Bound<'_, PyAny>>,
    copy: Option<bool>,
    error: PyErr,
) -> PyResult<Tensor> {
    let py = source.py();
    let wanted = device.is_some() && target_device(device, Device::CPU).is_ok();
    // For the other families, the refusal may be one of our own checks.
    if !wanted
        || !error.is_instance_of::<PyBufferError>(py)
        || Producer::of(source)?.family != Family::Other
    {
        return Err(error);
    }
    let keywords = asking_for(py, Device::CPU, copy)?;
    let capsule = source.call_method("__dlpack__", (), Some(&keywords));
    capsule::consume(&capsule.map_err(|_| error)?)
}
