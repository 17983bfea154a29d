//! Plans and their signatures.

use std::{
    ffi::{CString, c_char, c_void},
    ptr,
    sync::OnceLock,
};

use crate::{
    DType,
    capi::{
        args,
        desc::dlf_dtype,
        lent::{name_to_c, or_null, to_c},
        status::{dlf_status, guard},
    },
    error::{Result, bail},
    heap,
    plan::{Dim, Plan, Port, Signature, runtime::load_runtime},
};

/// An ONNX graph with its state. It never changes. What it gives is valid until it is freed.
pub struct dlf_plan {
    pub(in crate::capi) plan: Plan,
    tags: Vec<CString>,
    signature: dlf_signature,
    pub(super) sha256: OnceLock<CString>,
    pub(super) listing: OnceLock<CString>,
}

/// What a plan takes and gives, borrowed from a plan or a pointer. For NULL, its functions give
/// NULL or 0.
pub struct dlf_signature {
    name: CString,
    text: CString,
    inputs: Vec<OwnedPort>,
    outputs: Vec<OwnedPort>,
}

/// An input or an output of a plan.
#[repr(C)]
pub struct dlf_port {
    pub name: *const c_char,
    /// 0 if the plan does not declare it.
    pub dtype: dlf_dtype,
    /// -1 if the plan does not declare a shape.
    pub ndim: i32,
    /// -1 for an axis that takes any extent.
    pub shape: *const i64,
    /// The names of such axes; NULL for an axis that has none.
    pub dim_names: *const *const c_char,
}

/// A port, with the allocations that it points into.
struct OwnedPort {
    port: dlf_port,
    _backing: (CString, Vec<i64>, Vec<Option<CString>>, Vec<*const c_char>),
}

impl OwnedPort {
    fn new(port: &Port) -> Result<Self> {
        let axes = port.shape.iter().flatten().map(|dim| match dim {
            Dim::Fixed(extent) => Ok((*extent, None)),
            Dim::Named(name) => Ok((-1, Some(to_c(name)?))),
            Dim::Any => Ok((-1, None)),
        });
        let (shape, names): (Vec<_>, Vec<_>) = axes.collect::<Result<_>>()?;
        let addresses: Vec<_> = names.iter().map(|name| or_null(name.as_ref())).collect();
        let name = to_c(&port.name)?;
        Ok(Self {
            port: dlf_port {
                name: name.as_ptr(),
                dtype: port.dtype.map_or(0, DType::to_raw),
                ndim: port.shape.as_ref().map_or(-1, |dims| dims.len() as i32),
                shape: shape.as_ptr(),
                dim_names: addresses.as_ptr(),
            },
            _backing: (name, shape, names, addresses),
        })
    }
}

impl dlf_signature {
    pub(in crate::capi) fn new(signature: &Signature) -> Result<Self> {
        Ok(Self {
            name: to_c(&signature.name)?,
            text: to_c(&heap::text(signature)?)?,
            inputs: heap::try_collect(signature.inputs.iter().map(OwnedPort::new))?,
            outputs: heap::try_collect(signature.outputs.iter().map(OwnedPort::new))?,
        })
    }

    pub(in crate::capi) fn check_output_count(signature: &Signature, count: usize) -> Result<()> {
        let given = signature.outputs.len();
        if count != given {
            bail!(
                Invalid,
                "output_count is {count}, but the plan gives {given}: {signature}"
            );
        }
        Ok(())
    }
}

impl dlf_plan {
    pub(in crate::capi) fn new(plan: Plan) -> Result<Self> {
        Ok(Self {
            tags: heap::try_collect(plan.tags().iter().map(|tag| to_c(tag)))?,
            signature: dlf_signature::new(plan.signature())?,
            sha256: OnceLock::new(),
            listing: OnceLock::new(),
            plan,
        })
    }
}

/// Loads ONNX Runtime now rather than when a plan first runs. With a NULL `path` it is the library
/// that ORT_DYLIB_PATH names, or else the first in the usual places, those of its pip, conda and
/// NuGet packages included. DLF_E_UNAVAILABLE says how to install it. Once one is loaded, it stays.
/// `*version`, unless that is NULL, gets its version, which is valid for good.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dlf_load_runtime(
    path: *const c_char,
    version: *mut *const c_char,
) -> dlf_status {
    static VERSION: OnceLock<CString> = OnceLock::new();
    // SAFETY: the header's rules cover each pointer, and each is used only if it is not NULL.
    guard(|| unsafe {
        let path = (!path.is_null()).then(|| args::path(path, "path"));
        let loaded = load_runtime(path.transpose()?)?;
        args::write_optional(version, VERSION.get_or_init(|| name_to_c(loaded)).as_ptr());
        Ok(())
    })
}

/// Reads an ONNX file. Weights that it keeps in files beside it become part of the plan.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dlf_plan_load(
    onnx_path: *const c_char,
    out: *mut *mut dlf_plan,
) -> dlf_status {
    // SAFETY: the header's rules cover each pointer.
    unsafe {
        args::output_boxed(out, || {
            Plan::load(args::path(onnx_path, "onnx_path")?).and_then(dlf_plan::new)
        })
    }
}

/// Copies the contents of an ONNX file, which must not name external files.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dlf_plan_from_bytes(
    bytes: *const c_void,
    size: usize,
    out: *mut *mut dlf_plan,
) -> dlf_status {
    // SAFETY: the header's rules cover each pointer.
    unsafe {
        args::output_boxed(out, || {
            Plan::from_bytes(args::array(bytes.cast(), size, "bytes")?).and_then(dlf_plan::new)
        })
    }
}

/// The plan as the contents of an ONNX file, with their size in `*size`; NULL and 0 for NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dlf_plan_bytes(plan: *const dlf_plan, size: *mut usize) -> *const c_void {
    // SAFETY: the header's rules cover each pointer.
    unsafe {
        let bytes = plan.as_ref().map(|plan| plan.plan.as_bytes());
        args::write_optional(size, bytes.map_or(0, <[u8]>::len));
        bytes.map_or(ptr::null(), |bytes| bytes.as_ptr().cast())
    }
}

/// A second handle to the graph, with these tags, which pointers to it inherit, in place of its own.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dlf_plan_with_tags(
    plan: *const dlf_plan,
    tag_count: usize,
    tags: *const *const c_char,
    out: *mut *mut dlf_plan,
) -> dlf_status {
    // SAFETY: the header's rules cover each pointer.
    unsafe {
        args::output_boxed(out, || {
            let plan = &args::reference(plan, "plan")?.plan;
            plan.with_tags(args::each(tags, tag_count, "tags", args::text)?)
                .and_then(dlf_plan::new)
        })
    }
}

/// The number of tags; 0 for NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dlf_plan_tag_count(plan: *const dlf_plan) -> usize {
    // SAFETY: the header's rules cover the pointer.
    unsafe { plan.as_ref() }.map_or(0, |plan| plan.tags.len())
}

/// A tag, in sorted order; NULL past the last one.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dlf_plan_tag(plan: *const dlf_plan, index: usize) -> *const c_char {
    // SAFETY: the header's rules cover the pointer.
    unsafe { plan.as_ref() }.map_or(ptr::null(), |plan| or_null(plan.tags.get(index)))
}

/// What the plan takes and gives; NULL for NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dlf_plan_signature(plan: *const dlf_plan) -> *const dlf_signature {
    // SAFETY: the header's rules cover the pointer.
    unsafe { plan.as_ref() }.map_or(ptr::null(), |plan| &raw const plan.signature)
}

/// Frees a plan.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dlf_plan_free(plan: *mut dlf_plan) {
    // SAFETY: the header's rules cover the pointer.
    unsafe { args::close(plan) }
}

/// The plan's name.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dlf_signature_name(signature: *const dlf_signature) -> *const c_char {
    // SAFETY: the header's rules cover the pointer.
    unsafe { signature.as_ref() }.map_or(ptr::null(), |signature| signature.name.as_ptr())
}

/// The whole signature, as in "name(x: float32[batch, 3]) -> (y: float32[batch])".
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dlf_signature_text(signature: *const dlf_signature) -> *const c_char {
    // SAFETY: the header's rules cover the pointer.
    unsafe { signature.as_ref() }.map_or(ptr::null(), |signature| signature.text.as_ptr())
}

/// The number of inputs. State is not among them, though a call may go on to give values for the
/// state that the model lists as inputs, in the model's order.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dlf_signature_input_count(signature: *const dlf_signature) -> usize {
    // SAFETY: the header's rules cover the pointer.
    unsafe { signature.as_ref() }.map_or(0, |signature| signature.inputs.len())
}

/// The number of outputs.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dlf_signature_output_count(signature: *const dlf_signature) -> usize {
    // SAFETY: the header's rules cover the pointer.
    unsafe { signature.as_ref() }.map_or(0, |signature| signature.outputs.len())
}

/// An input; NULL past the last one.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dlf_signature_input(
    signature: *const dlf_signature,
    index: usize,
) -> *const dlf_port {
    // SAFETY: the header's rules cover the pointer.
    let input = unsafe { signature.as_ref() }.and_then(|signature| signature.inputs.get(index));
    input.map_or(ptr::null(), |input| &raw const input.port)
}

/// An output; NULL past the last one.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dlf_signature_output(
    signature: *const dlf_signature,
    index: usize,
) -> *const dlf_port {
    // SAFETY: the header's rules cover the pointer.
    let output = unsafe { signature.as_ref() }.and_then(|signature| signature.outputs.get(index));
    output.map_or(ptr::null(), |output| &raw const output.port)
}
