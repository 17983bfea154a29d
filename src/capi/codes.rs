//! The codes of DLPack's types and devices, as literals because cbindgen evaluates nothing.

use super::desc::dlf_dtype;

/// DLPack's `DLDataTypeCode` values, for the low byte of a `dlf_dtype`.
pub const DLF_CODE_INT: u8 = 0;
pub const DLF_CODE_UINT: u8 = 1;
pub const DLF_CODE_FLOAT: u8 = 2;
pub const DLF_CODE_OPAQUE_HANDLE: u8 = 3;
pub const DLF_CODE_BFLOAT: u8 = 4;
pub const DLF_CODE_COMPLEX: u8 = 5;
pub const DLF_CODE_BOOL: u8 = 6;
pub const DLF_CODE_FLOAT8_E3M4: u8 = 7;
pub const DLF_CODE_FLOAT8_E4M3: u8 = 8;
pub const DLF_CODE_FLOAT8_E4M3B11FNUZ: u8 = 9;
pub const DLF_CODE_FLOAT8_E4M3FN: u8 = 10;
pub const DLF_CODE_FLOAT8_E4M3FNUZ: u8 = 11;
pub const DLF_CODE_FLOAT8_E5M2: u8 = 12;
pub const DLF_CODE_FLOAT8_E5M2FNUZ: u8 = 13;
pub const DLF_CODE_FLOAT8_E8M0FNU: u8 = 14;
pub const DLF_CODE_FLOAT6_E2M3FN: u8 = 15;
pub const DLF_CODE_FLOAT6_E3M2FN: u8 = 16;
pub const DLF_CODE_FLOAT4_E2M1FN: u8 = 17;

/// DLPack's `DLDeviceType` values, for `dlf_device.type`.
pub const DLF_DEVICE_CPU: i32 = 1;
pub const DLF_DEVICE_CUDA: i32 = 2;
pub const DLF_DEVICE_CUDA_HOST: i32 = 3;
pub const DLF_DEVICE_OPENCL: i32 = 4;
pub const DLF_DEVICE_VULKAN: i32 = 7;
pub const DLF_DEVICE_METAL: i32 = 8;
pub const DLF_DEVICE_VPI: i32 = 9;
pub const DLF_DEVICE_ROCM: i32 = 10;
pub const DLF_DEVICE_ROCM_HOST: i32 = 11;
pub const DLF_DEVICE_EXT_DEV: i32 = 12;
pub const DLF_DEVICE_CUDA_MANAGED: i32 = 13;
pub const DLF_DEVICE_ONEAPI: i32 = 14;
pub const DLF_DEVICE_WEBGPU: i32 = 15;
pub const DLF_DEVICE_HEXAGON: i32 = 16;
pub const DLF_DEVICE_MAIA: i32 = 17;
pub const DLF_DEVICE_TRN: i32 = 18;

/// The dtypes that have a name.
pub const DLF_BOOL: dlf_dtype = 0x10806;
pub const DLF_INT8: dlf_dtype = 0x10800;
pub const DLF_INT16: dlf_dtype = 0x11000;
pub const DLF_INT32: dlf_dtype = 0x12000;
pub const DLF_INT64: dlf_dtype = 0x14000;
pub const DLF_UINT8: dlf_dtype = 0x10801;
pub const DLF_UINT16: dlf_dtype = 0x11001;
pub const DLF_UINT32: dlf_dtype = 0x12001;
pub const DLF_UINT64: dlf_dtype = 0x14001;
pub const DLF_FLOAT16: dlf_dtype = 0x11002;
pub const DLF_FLOAT32: dlf_dtype = 0x12002;
pub const DLF_FLOAT64: dlf_dtype = 0x14002;
pub const DLF_BFLOAT16: dlf_dtype = 0x11004;
pub const DLF_COMPLEX32: dlf_dtype = 0x12005;
pub const DLF_COMPLEX64: dlf_dtype = 0x14005;
pub const DLF_COMPLEX128: dlf_dtype = 0x18005;
pub const DLF_FLOAT8_E3M4: dlf_dtype = 0x10807;
pub const DLF_FLOAT8_E4M3: dlf_dtype = 0x10808;
pub const DLF_FLOAT8_E4M3B11FNUZ: dlf_dtype = 0x10809;
pub const DLF_FLOAT8_E4M3FN: dlf_dtype = 0x1080a;
pub const DLF_FLOAT8_E4M3FNUZ: dlf_dtype = 0x1080b;
pub const DLF_FLOAT8_E5M2: dlf_dtype = 0x1080c;
pub const DLF_FLOAT8_E5M2FNUZ: dlf_dtype = 0x1080d;
pub const DLF_FLOAT8_E8M0FNU: dlf_dtype = 0x1080e;
pub const DLF_FLOAT6_E2M3FN: dlf_dtype = 0x1060f;
pub const DLF_FLOAT6_E3M2FN: dlf_dtype = 0x10610;
pub const DLF_FLOAT4_E2M1FN: dlf_dtype = 0x10411;
pub const DLF_FLOAT4_E2M1FN_X2: dlf_dtype = 0x20411;
pub const DLF_INT2: dlf_dtype = 0x10200;
pub const DLF_UINT2: dlf_dtype = 0x10201;
pub const DLF_INT4: dlf_dtype = 0x10400;
pub const DLF_UINT4: dlf_dtype = 0x10401;
