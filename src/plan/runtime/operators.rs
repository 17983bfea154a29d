//! The two operators that guard a [division]. Each gives the dtype and the shape that it takes.

use std::{
    ffi::{CStr, CString, c_char, c_void},
    mem::MaybeUninit,
    ptr, slice,
};

use ort_sys::{
    ONNXTensorElementDataType, OrtApi, OrtCustomOp, OrtCustomOpDomain,
    OrtCustomOpInputOutputCharacteristic, OrtErrorCode, OrtKernelContext, OrtKernelInfo,
    OrtMemType, OrtStatusPtr,
};

use super::api::{RawTensor, ort, ort_get};
use crate::{
    DType, Needs, Tensor,
    error::{Result, bail},
    plan::onnx::division,
};

/// The first version of the interface in which an operator can fail.
const VERSION: u32 = 16;

static DIVISOR: OrtCustomOp = operator::<false>();
static SIGN: OrtCustomOp = operator::<true>();

/// A new domain that has both operators. It is never freed.
pub fn domain(api: &OrtApi) -> Result<*mut OrtCustomOpDomain> {
    let name = division::DOMAIN.as_ptr();
    // SAFETY: the name and the operators are static.
    unsafe {
        let domain = ort_get!(api, Unavailable, CreateCustomOpDomain(name))?;
        ort!(api, Unavailable, CustomOpDomain_Add(domain, &DIVISOR))?;
        ort!(api, Unavailable, CustomOpDomain_Add(domain, &SIGN))?;
        Ok(domain)
    }
}

const fn operator<const IS_SIGN: bool>() -> OrtCustomOp {
    type Operator = *const OrtCustomOp;
    extern "system" fn name<const IS_SIGN: bool>(_: Operator) -> *const c_char {
        CStr::as_ptr([division::DIVISOR, division::SIGN][usize::from(IS_SIGN)])
    }
    extern "system" fn on_the_cpu(_: Operator) -> *const c_char {
        ptr::null()
    }
    extern "system" fn one(_: Operator) -> usize {
        1
    }
    extern "system" fn any_type(_: Operator, _: usize) -> ONNXTensorElementDataType {
        ONNXTensorElementDataType::ONNX_TENSOR_ELEMENT_DATA_TYPE_UNDEFINED
    }
    extern "system" fn required(_: Operator, _: usize) -> OrtCustomOpInputOutputCharacteristic {
        OrtCustomOpInputOutputCharacteristic::INPUT_OUTPUT_REQUIRED
    }
    extern "system" fn memory(_: Operator, _: usize) -> OrtMemType {
        OrtMemType::OrtMemTypeDefault
    }
    extern "system" fn destroy(_: *mut c_void) {}
    OrtCustomOp {
        version: VERSION,
        GetName: Some(name::<IS_SIGN>),
        GetExecutionProviderType: Some(on_the_cpu),
        GetInputTypeCount: Some(one),
        GetOutputTypeCount: Some(one),
        GetInputType: Some(any_type),
        GetOutputType: Some(any_type),
        GetInputCharacteristic: Some(required),
        GetOutputCharacteristic: Some(required),
        GetInputMemoryType: Some(memory),
        CreateKernelV2: Some(create),
        KernelComputeV2: Some(compute::<IS_SIGN>),
        KernelDestroy: Some(destroy),
        // SAFETY: the other fields are optional functions, of which zeros are `None`.
        ..unsafe { std::mem::zeroed() }
    }
}

/// A kernel needs no state but the interface, which is static.
unsafe extern "system" fn create(
    _: *const OrtCustomOp,
    api: *const OrtApi,
    _: *const OrtKernelInfo,
    kernel: *mut *mut c_void,
) -> OrtStatusPtr {
    // SAFETY: ONNX Runtime gives a place for the kernel.
    unsafe { kernel.write(api.cast_mut().cast()) };
    OrtStatusPtr::default()
}

unsafe extern "system" fn compute<const IS_SIGN: bool>(
    kernel: *mut c_void,
    context: *mut OrtKernelContext,
) -> OrtStatusPtr {
    // SAFETY: the kernel is what `create` gave, the context is live, and the message is copied.
    unsafe {
        let api = &*kernel.cast::<OrtApi>();
        let Err(error) = run(api, context, IS_SIGN) else {
            return OrtStatusPtr::default();
        };
        let message = CString::new(error.message()).unwrap_or_default();
        (api.CreateStatus)(OrtErrorCode::ORT_INVALID_ARGUMENT, message.as_ptr())
    }
}

/// # Safety
/// `node` is the context of a running node of one of these operators.
unsafe fn run(api: &OrtApi, node: *mut OrtKernelContext, is_sign: bool) -> Result<()> {
    // SAFETY: the node has one input and one output, whose values live as long as the context. The
    // output is new, and is found to have the input's dtype and shape.
    unsafe {
        let input = ort_get!(api, Internal, KernelContext_GetInput(node, 0))?;
        let from = RawTensor::of(api, input.cast_mut())?;
        let (shape, rank) = (from.shape.as_ptr(), from.shape.len());
        let output = ort_get!(api, NoMemory, KernelContext_GetOutput(node, 0, shape, rank))?;
        let to = RawTensor::of(api, output)?;
        match from.dtype.bits() {
            _ if (to.dtype, &to.shape) != (from.dtype, &from.shape) => {}
            _ if from.data.is_null() => return Ok(()),
            8 => return fill::<1>(&from, &to, is_sign),
            16 => return fill::<2>(&from, &to, is_sign),
            32 => return fill::<4>(&from, &to, is_sign),
            64 => return fill::<8>(&from, &to, is_sign),
            _ => {}
        }
        bail!(Unsupported, "cannot divide by {}", from.dtype)
    }
}

/// # Safety
/// Both are live, distinct and not empty, and have one shape of `N`-byte elements.
unsafe fn fill<const N: usize>(from: &RawTensor, to: &RawTensor, is_sign: bool) -> Result<()> {
    let (dtype, count) = (from.dtype, from.shape.iter().product::<i64>() as usize);
    let one = Tensor::from_vec(vec![1u8], &[])?.require(Needs::NONE, Some(dtype))?;
    // SAFETY: the caller vouches for the two arrays, and `one` is a single such element.
    let (divisors, outputs, one) = unsafe {
        (
            slice::from_raw_parts(from.data.cast::<[u8; N]>(), count),
            slice::from_raw_parts_mut(to.data.cast::<MaybeUninit<[u8; N]>>(), count),
            one.data().cast::<[u8; N]>().read(),
        )
    };
    let signed = dtype.code() == DType::INT8.code();
    if (signed || dtype.code() == DType::UINT8.code()) && divisors.contains(&[0; N]) {
        bail!(Invalid, "integer division by zero");
    }
    for (output, &divisor) in outputs.iter_mut().zip(divisors) {
        let is_minus_one = signed && divisor == [0xff; N];
        let passes = is_minus_one == is_sign;
        output.write(if passes { divisor } else { one });
    }
    Ok(())
}
