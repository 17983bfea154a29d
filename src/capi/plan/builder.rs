//! Building plans.

use std::{
    ffi::{c_char, c_void},
    sync::{Mutex, MutexGuard},
};

use super::graph::dlf_plan;
use crate::{
    DType,
    capi::{
        args::{self, Borrowed},
        desc::{dlf_dtype, dlf_tensor},
        status::{dlf_status, guard},
    },
    error::{Result, bail},
    heap,
    plan::{Attribute, Dim, PlanBuilder, onnx::onnx_element_type},
    sync::lock,
};

/// Builds a plan. Values have names, and each is defined once, before it is used. A step that fails
/// changes nothing. ONNX Runtime checks the operators themselves when the plan first runs.
pub struct dlf_plan_builder(Mutex<PlanBuilder>);

/// The kinds of attribute, each with what its `value` points to. One int64_t, which is also how
/// ONNX gives a boolean or an element type.
pub const DLF_ATTRIBUTE_INT: i32 = 1;
/// One float.
pub const DLF_ATTRIBUTE_FLOAT: i32 = 2;
/// The characters of one string.
pub const DLF_ATTRIBUTE_TEXT: i32 = 3;
/// A dlf_tensor, which is copied.
pub const DLF_ATTRIBUTE_TENSOR: i32 = 4;
/// `count` of int64_t.
pub const DLF_ATTRIBUTE_INTS: i32 = 5;
/// `count` of float.
pub const DLF_ATTRIBUTE_FLOATS: i32 = 6;
/// `count` of const char *.
pub const DLF_ATTRIBUTE_TEXTS: i32 = 7;

/// An attribute of an operator.
#[repr(C)]
pub struct dlf_attribute {
    pub name: *const c_char,
    /// A DLF_ATTRIBUTE_* value.
    pub kind: i32,
    /// The length of a list. Other kinds ignore it.
    pub count: usize,
    pub value: *const c_void,
}

/// An attribute's value, or what it must borrow from.
enum OwnedAttribute<'a> {
    Plain(Attribute<'a>),
    Tensor(Borrowed),
    Texts(Vec<&'a str>),
}

impl OwnedAttribute<'_> {
    unsafe fn new(attribute: &dlf_attribute) -> Result<Self> {
        let dlf_attribute {
            kind, count, value, ..
        } = *attribute;
        // SAFETY: the caller vouches that the value is what its kind says.
        unsafe {
            Ok(Self::Plain(match kind {
                DLF_ATTRIBUTE_INT => Attribute::Int(args::array(value.cast(), 1, "value")?[0]),
                DLF_ATTRIBUTE_FLOAT => Attribute::Float(args::array(value.cast(), 1, "value")?[0]),
                DLF_ATTRIBUTE_TEXT => Attribute::Text(args::text(value.cast(), "value")?),
                DLF_ATTRIBUTE_INTS => Attribute::Ints(args::array(value.cast(), count, "value")?),
                DLF_ATTRIBUTE_FLOATS => {
                    Attribute::Floats(args::array(value.cast(), count, "value")?)
                }
                DLF_ATTRIBUTE_TENSOR => {
                    return args::borrow(value.cast(), "value").map(Self::Tensor);
                }
                DLF_ATTRIBUTE_TEXTS => {
                    return args::each(value.cast(), count, "value", args::text).map(Self::Texts);
                }
                _ => bail!(
                    Invalid,
                    "kind is {kind}; it must be a DLF_ATTRIBUTE_* value"
                ),
            }))
        }
    }

    fn value(&self) -> Attribute<'_> {
        match self {
            Self::Plain(value) => *value,
            Self::Tensor(tensor) => Attribute::Tensor(tensor),
            Self::Texts(texts) => Attribute::Texts(texts),
        }
    }
}

unsafe fn locked<'a>(builder: *const dlf_plan_builder) -> Result<MutexGuard<'a, PlanBuilder>> {
    // SAFETY: the caller vouches for it.
    let builder = unsafe { args::reference(builder, "builder") }?;
    Ok(lock(&builder.0))
}

unsafe fn dims(ndim: i32, shape: *const i64, names: *const *const c_char) -> Result<Vec<Dim>> {
    // SAFETY: the caller vouches for both arrays, of which the second may be NULL.
    unsafe {
        let names = match names.is_null() {
            true => &[],
            false => args::per_axis(names, ndim, "dim_names")?,
        };
        let dim = |(axis, &extent): (usize, &i64)| {
            let name = names
                .get(axis)
                .map(|&name| args::optional_text(name, "a dim_names entry"));
            Ok(match name.transpose()?.flatten() {
                Some(name) if extent == -1 => Dim::Named(heap::string(name)?),
                Some(name) => bail!(
                    Invalid,
                    "shape[{axis}] is {extent}; it must be -1 to have the name {name:?}"
                ),
                None => extent.into(),
            })
        };
        args::per_axis(shape, ndim, "shape")?
            .iter()
            .enumerate()
            .map(dim)
            .collect()
    }
}

/// ONNX's number for a dtype, as the `to` attribute of Cast takes it; 0 if a plan cannot hold it.
#[unsafe(no_mangle)]
pub extern "C" fn dlf_onnx_element_type(dtype: dlf_dtype) -> i32 {
    onnx_element_type(DType::from_raw(dtype)).unwrap_or(0)
}

/// Starts an empty plan. Its name shows in its signature and in workers' logs.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dlf_plan_builder_create(
    name: *const c_char,
    out: *mut *mut dlf_plan_builder,
) -> dlf_status {
    // SAFETY: the header's rules cover each pointer.
    unsafe {
        args::output_boxed(out, || {
            Ok(dlf_plan_builder(
                PlanBuilder::new(args::text(name, "name")?)?.into(),
            ))
        })
    }
}

/// Chooses the version of a domain's operators. The standard domain, NULL or "", has 20 unless this
/// is called, and any other has 1.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dlf_plan_builder_opset(
    builder: *mut dlf_plan_builder,
    domain: *const c_char,
    version: i64,
) -> dlf_status {
    // SAFETY: the header's rules cover each pointer.
    guard(|| unsafe {
        let domain = args::optional_text(domain, "domain")?.unwrap_or_default();
        locked(builder)?.opset(domain, version).map(drop)
    })
}

/// Adds the next input. An extent of -1 takes any size, and `dim_names`, which may be NULL and may
/// hold NULL, names such axes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dlf_plan_builder_input(
    builder: *mut dlf_plan_builder,
    name: *const c_char,
    dtype: dlf_dtype,
    ndim: i32,
    shape: *const i64,
    dim_names: *const *const c_char,
) -> dlf_status {
    // SAFETY: the header's rules cover each pointer.
    guard(|| unsafe {
        let (name, shape) = (args::text(name, "name")?, dims(ndim, shape, dim_names)?);
        locked(builder)?
            .input(name, DType::from_raw(dtype), &shape)
            .map(drop)
    })
}

/// Adds a named tensor that travels with the plan: a weight or a constant. It is copied.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dlf_plan_builder_state(
    builder: *mut dlf_plan_builder,
    name: *const c_char,
    t: *const dlf_tensor,
) -> dlf_status {
    // SAFETY: the header's rules cover each pointer.
    guard(|| unsafe {
        let (name, t) = (args::text(name, "name")?, args::borrow(t, "t")?);
        locked(builder)?.state(name, &t).map(drop)
    })
}

/// Adds all that another plan does, with a copy of its state. `inputs` name the values for its inputs, and may go on to
/// its optional ones. `outputs` are new names for its outputs. An empty name leaves out an optional input or an output.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dlf_plan_builder_call(
    builder: *mut dlf_plan_builder,
    plan: *const dlf_plan,
    input_count: usize,
    inputs: *const *const c_char,
    output_count: usize,
    outputs: *const *const c_char,
) -> dlf_status {
    // SAFETY: the header's rules cover each pointer.
    guard(|| unsafe {
        let inputs = args::each(inputs, input_count, "inputs", args::text)?;
        let outputs = args::each(outputs, output_count, "outputs", args::text)?;
        locked(builder)?
            .call(&args::reference(plan, "plan")?.plan, &inputs, &outputs)
            .map(drop)
    })
}

/// Adds an ONNX operator, such as "Add", or "ai.onnx.ml.Scaler" for one of another domain. An empty
/// name leaves out an optional input or output.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dlf_plan_builder_op(
    builder: *mut dlf_plan_builder,
    op_type: *const c_char,
    input_count: usize,
    inputs: *const *const c_char,
    output_count: usize,
    outputs: *const *const c_char,
    attribute_count: usize,
    attributes: *const dlf_attribute,
) -> dlf_status {
    // SAFETY: the header's rules cover each pointer.
    guard(|| unsafe {
        let own = |(at, attribute): (usize, &dlf_attribute)| {
            args::text(attribute.name, "name")
                .and_then(|name| Ok((name, OwnedAttribute::new(attribute)?)))
                .map_err(|error| error.context(format_args!("attributes[{at}]")))
        };
        let owned = args::array(attributes, attribute_count, "attributes")?
            .iter()
            .enumerate();
        let owned = heap::try_collect(owned.map(own))?;
        let attributes = heap::collect(owned.iter().map(|(name, owned)| (*name, owned.value())))?;
        let inputs = args::each(inputs, input_count, "inputs", args::text)?;
        let outputs = args::each(outputs, output_count, "outputs", args::text)?;
        let (mut builder, op_type) = (locked(builder)?, args::text(op_type, "op_type")?);
        builder.op(op_type, &inputs, &outputs, &attributes)?;
        Ok(())
    })
}

/// Makes a value the next output. Its dtype (0: not declared) and then its shape (`ndim` -1: not
/// declared) may be given as an input's are, to show in the signature.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dlf_plan_builder_output(
    builder: *mut dlf_plan_builder,
    name: *const c_char,
    dtype: dlf_dtype,
    ndim: i32,
    shape: *const i64,
    dim_names: *const *const c_char,
) -> dlf_status {
    // SAFETY: the header's rules cover each pointer.
    guard(|| unsafe {
        let dtype = (dtype != 0).then_some(DType::from_raw(dtype));
        let shape = (ndim != -1)
            .then(|| dims(ndim, shape, dim_names))
            .transpose()?;
        locked(builder)?
            .output(args::text(name, "name")?, dtype, shape.as_deref())
            .map(drop)
    })
}

/// The plan so far. The builder must still be freed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dlf_plan_builder_build(
    builder: *const dlf_plan_builder,
    out: *mut *mut dlf_plan,
) -> dlf_status {
    // SAFETY: the header's rules cover each pointer.
    unsafe { args::output_boxed(out, || locked(builder)?.build().and_then(dlf_plan::new)) }
}

/// Frees a builder.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dlf_plan_builder_free(builder: *mut dlf_plan_builder) {
    // SAFETY: the header's rules cover the pointer.
    unsafe { args::close(builder) }
}
