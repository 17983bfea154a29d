//! Calls with plain arguments, and computing with pointers.

use std::{ffi::c_char, ptr};

use super::{
    location::dlf_location,
    pointer::{dlf_pointer, pointer_of},
};
use crate::{
    DType, Scalar, Tensor, Tree,
    capi::{
        args::{self, Borrowed},
        desc::{dlf_dtype, dlf_tensor},
        plan::graph::{dlf_plan, dlf_signature},
        status::dlf_status,
        tensor::tree::{dlf_tree_node, tree_of},
    },
    error::{Result, bail},
    heap,
    remote::{Argument, Arithmetic, Operand, Pointer, Reduction, Signature},
};

/// An argument of a call. It is the first of `pointer`, `tensor` and `nodes` that is not NULL, and otherwise `number`.
/// All but a pointer go with the call. A number takes its input's dtype, which must hold it.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct dlf_argument {
    /// The input that it is for, or NULL for the next one.
    pub name: *const c_char,
    pub pointer: *const dlf_pointer,
    /// It is borrowed, and may be any producer's.
    pub tensor: *const dlf_tensor,
    /// A tree, which may be one number. Its tensors and numbers are for the inputs that are named after their paths:
    /// "weights.fc.bias" for "fc.bias" in the argument "weights". One with no name takes that of the next input up to
    /// its first dot, and its paths may also be whole names.
    pub nodes: *const dlf_tree_node,
    pub node_count: usize,
    /// A whole one counts as an integer.
    pub number: f64,
}

enum Value<'a> {
    Ready(Operand<'a>),
    Tensor(Borrowed),
    Tree(Tree),
}

impl dlf_argument {
    unsafe fn value<'a>(self) -> Result<Value<'a>> {
        let whole = self.number as i64;
        // SAFETY: the caller vouches for each pointer.
        unsafe {
            Ok(if !self.pointer.is_null() {
                Value::Ready(pointer_of(self.pointer, "pointer")?.into())
            } else if !self.tensor.is_null() {
                Value::Tensor(args::borrow(self.tensor, "tensor")?)
            } else if !self.nodes.is_null() {
                Value::Tree(tree_of(self.node_count, self.nodes)?)
            } else if (whole as f64).to_bits() == self.number.to_bits() && whole != i64::MAX {
                Value::Ready(whole.into())
            } else {
                Value::Ready(Operand::Number(Scalar::Float(self.number)))
            })
        }
    }
}

impl Value<'_> {
    fn operand(&self) -> Result<Operand<'_>> {
        match self {
            Self::Ready(operand) => Ok(*operand),
            Self::Tensor(tensor) => Ok(Operand::Tensor(tensor)),
            Self::Tree(leaf) => Operand::of_leaf(leaf, "operand"),
        }
    }
}

/// Makes a call, once the count of its outputs is known to be right.
unsafe fn with_arguments<T>(
    count: usize,
    arguments: *const dlf_argument,
    (signature, output_count): (Option<&Signature>, usize),
    call: impl FnOnce(&[Argument<'_>]) -> Result<T>,
) -> Result<T> {
    signature
        .iter()
        .try_for_each(|signature| dlf_signature::check_output_count(signature, output_count))?;
    // SAFETY: the caller vouches for the array, and for each pointer in it.
    let given = unsafe {
        heap::try_collect(
            args::array(arguments, count, "arguments")?
                .iter()
                .enumerate()
                .map(|(at, given)| {
                    let both = args::optional_text(given.name, "name")
                        .and_then(|name| Ok((name, given.value()?)));
                    both.map_err(|error| error.context(format_args!("arguments[{at}]")))
                }),
        )?
    };
    let arguments = given.iter().map(|(name, value)| {
        let argument = match value {
            Value::Tree(tree) => Argument::from(tree),
            one => one.operand()?.into(),
        };
        Ok::<_, crate::Error>(name.map_or(argument, |name| argument.named(name)))
    });
    call(&heap::try_collect(arguments)?)
}

fn handles(results: Vec<Pointer>) -> Result<Vec<*mut dlf_pointer>> {
    let results = heap::try_collect(results.into_iter().map(dlf_pointer::new))?;
    Ok(results.into_iter().map(args::boxed).collect())
}

/// Queues a call, and returns at once with a collecting pointer for each output; getting one waits
/// for the plan. Inputs may be results that are not ready yet, and may be freed straight away.
/// `output_count` must be that of the plan's signature.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dlf_pointer_call(
    plan: *const dlf_pointer,
    input_count: usize,
    inputs: *const *const dlf_pointer,
    output_count: usize,
    outputs: *mut *mut dlf_pointer,
) -> dlf_status {
    // SAFETY: the header's rules cover each pointer.
    unsafe {
        args::output_each(outputs, output_count, || {
            let plan = pointer_of(plan, "plan")?;
            let inputs = args::each(inputs, input_count, "inputs", pointer_of)?;
            with_arguments(0, ptr::null(), (plan.signature(), output_count), |_| {
                handles(plan.call(&inputs)?)
            })
        })
    }
}

/// As dlf_pointer_call, with tensors, numbers and trees too, in order or by name.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dlf_pointer_call_with(
    plan: *const dlf_pointer,
    count: usize,
    arguments: *const dlf_argument,
    output_count: usize,
    outputs: *mut *mut dlf_pointer,
) -> dlf_status {
    // SAFETY: the header's rules cover each pointer.
    unsafe {
        args::output_each(outputs, output_count, || {
            let plan = pointer_of(plan, "plan")?;
            with_arguments(
                count,
                arguments,
                (plan.signature(), output_count),
                |given| handles(plan.call_with(given)?),
            )
        })
    }
}

/// Calls a plan and gets its outputs, which leaves nothing at the location. With small arguments and one small output,
/// that is one round trip. After DLF_E_TIMEOUT the call is dropped.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dlf_pointer_run(
    plan: *const dlf_pointer,
    count: usize,
    arguments: *const dlf_argument,
    timeout_ms: i64,
    output_count: usize,
    outputs: *mut *mut dlf_tensor,
) -> dlf_status {
    // SAFETY: the header's rules cover each pointer.
    unsafe {
        args::output_each(outputs, output_count, || {
            let (plan, timeout) = (
                pointer_of(plan, "plan")?,
                args::timeout(timeout_ms, "timeout_ms")?,
            );
            let made = with_arguments(
                count,
                arguments,
                (plan.signature(), output_count),
                |given| plan.run(given, timeout),
            )?;
            Ok(made.into_iter().map(Tensor::into_raw).collect())
        })
    }
}

/// As dlf_pointer_call_with, for a plan that is here. It is sent on its first call, and the last 256 such plans stay
/// until the location is closed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dlf_location_call(
    at: *mut dlf_location,
    plan: *const dlf_plan,
    count: usize,
    arguments: *const dlf_argument,
    output_count: usize,
    outputs: *mut *mut dlf_pointer,
) -> dlf_status {
    // SAFETY: the header's rules cover each pointer.
    unsafe {
        args::output_each(outputs, output_count, || {
            let (at, plan) = (
                &args::reference(at, "at")?.location,
                &args::reference(plan, "plan")?.plan,
            );
            with_arguments(
                count,
                arguments,
                (Some(plan.signature()), output_count),
                |given| handles(at.call(plan, given)?),
            )
        })
    }
}

/// What dlf_pointer_combine does. For integers, a quotient and a power are float64.
pub const DLF_ADD: i32 = 1;
pub const DLF_SUBTRACT: i32 = 2;
pub const DLF_MULTIPLY: i32 = 3;
pub const DLF_DIVIDE: i32 = 4;
pub const DLF_POWER: i32 = 5;
/// As NumPy's `@`.
pub const DLF_MATMUL: i32 = 6;

/// Arithmetic at a location, on two operands that broadcast, and whose names are ignored. At least one is a pointer.
/// Tensors must be of one dtype, and a number takes that, except that a float makes integers float64.
///
/// This and the functions after it queue a call and return at once, unless an operand is a result whose plan does not
/// declare its dtype and rank. Shapes that do not fit are an error of the result.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dlf_pointer_combine(
    operation: i32,
    left: *const dlf_argument,
    right: *const dlf_argument,
    out: *mut *mut dlf_pointer,
) -> dlf_status {
    // SAFETY: the header's rules cover each pointer.
    unsafe {
        args::output_boxed(out, || {
            let operation = match operation {
                DLF_ADD => Arithmetic::Add,
                DLF_SUBTRACT => Arithmetic::Subtract,
                DLF_MULTIPLY => Arithmetic::Multiply,
                DLF_DIVIDE => Arithmetic::Divide,
                DLF_POWER => Arithmetic::Power,
                DLF_MATMUL => Arithmetic::MatMul,
                _ => bail!(Invalid, "operation is {operation}, which is unknown"),
            };
            let (left, right) = (
                args::reference(left, "left")?.value()?,
                args::reference(right, "right")?.value()?,
            );
            Pointer::combine(operation, left.operand()?, right.operand()?)
                .and_then(dlf_pointer::new)
        })
    }
}

unsafe fn computed(
    pointer: *const dlf_pointer,
    out: *mut *mut dlf_pointer,
    compute: impl FnOnce(&Pointer) -> Result<Pointer>,
) -> dlf_status {
    // SAFETY: the header's rules cover each pointer.
    unsafe {
        args::output_boxed(out, || {
            compute(pointer_of(pointer, "pointer")?).and_then(dlf_pointer::new)
        })
    }
}

/// What dlf_pointer_reduce gives. For integers, a sum is an int64 and a mean a float64.
pub const DLF_REDUCE_SUM: i32 = 1;
pub const DLF_REDUCE_MEAN: i32 = 2;
pub const DLF_REDUCE_MAX: i32 = 3;
pub const DLF_REDUCE_MIN: i32 = 4;

/// Reduces along these axes, or along all if `axes` is NULL. `keep_axes` leaves each with an extent of 1.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dlf_pointer_reduce(
    pointer: *const dlf_pointer,
    reduction: i32,
    axis_count: usize,
    axes: *const i32,
    keep_axes: bool,
    out: *mut *mut dlf_pointer,
) -> dlf_status {
    // SAFETY: the header's rules cover each pointer.
    unsafe {
        computed(pointer, out, |pointer| {
            let reduction = match reduction {
                DLF_REDUCE_SUM => Reduction::Sum,
                DLF_REDUCE_MEAN => Reduction::Mean,
                DLF_REDUCE_MAX => Reduction::Max,
                DLF_REDUCE_MIN => Reduction::Min,
                _ => bail!(Invalid, "reduction is {reduction}, which is unknown"),
            };
            let given = args::array(axes, axis_count, "axes")?;
            pointer.reduce(
                reduction,
                Some(given).filter(|_| !axes.is_null()),
                keep_axes,
            )
        })
    }
}

/// As dlf_slice, into a new object.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dlf_pointer_slice(
    pointer: *const dlf_pointer,
    axis: i32,
    start: i64,
    stop: i64,
    step: i64,
    out: *mut *mut dlf_pointer,
) -> dlf_status {
    // SAFETY: the header's rules cover each pointer.
    unsafe {
        computed(pointer, out, |pointer| {
            pointer.slice(axis, start, stop, step)
        })
    }
}

/// As dlf_select, into a new object.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dlf_pointer_select(
    pointer: *const dlf_pointer,
    axis: i32,
    index: i64,
    out: *mut *mut dlf_pointer,
) -> dlf_status {
    // SAFETY: the header's rules cover each pointer.
    unsafe { computed(pointer, out, |pointer| pointer.select(axis, index)) }
}

/// As dlf_transpose, into a new object.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dlf_pointer_transpose(
    pointer: *const dlf_pointer,
    first: i32,
    second: i32,
    out: *mut *mut dlf_pointer,
) -> dlf_status {
    // SAFETY: the header's rules cover each pointer.
    unsafe { computed(pointer, out, |pointer| pointer.transpose(first, second)) }
}

/// The elements in another dtype, by ONNX's rules.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dlf_pointer_cast(
    pointer: *const dlf_pointer,
    dtype: dlf_dtype,
    out: *mut *mut dlf_pointer,
) -> dlf_status {
    // SAFETY: the header's rules cover each pointer.
    unsafe { computed(pointer, out, |pointer| pointer.cast(DType::from_raw(dtype))) }
}

/// The rank of a tensor, for counting its axes. It waits only for a result whose plan does not declare it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dlf_pointer_rank(
    pointer: *const dlf_pointer,
    out: *mut i32,
) -> dlf_status {
    // SAFETY: the header's rules cover each pointer.
    unsafe {
        args::output_value(out, || {
            Ok(pointer_of(pointer, "pointer")?.layout()?.1.len() as i32)
        })
    }
}
