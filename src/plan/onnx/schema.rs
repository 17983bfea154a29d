//! The numbers that onnx.proto gives to fields and element types.

use std::fmt::Display;

use crate::{
    DType, Flags, Tensor,
    error::{Result, bail},
};

pub mod model {
    pub const IR_VERSION: u64 = 1;
    pub const PRODUCER_NAME: u64 = 2;
    pub const GRAPH: u64 = 7;
    pub const OPSET_IMPORT: u64 = 8;
    pub const TRAINING_INFO: u64 = 20;
    pub const FUNCTIONS: u64 = 25;
}

pub mod opset {
    pub const DOMAIN: u64 = 1;
    pub const VERSION: u64 = 2;
}

pub mod graph {
    pub const NODE: u64 = 1;
    pub const NAME: u64 = 2;
    pub const INITIALIZER: u64 = 5;
    pub const INPUT: u64 = 11;
    pub const OUTPUT: u64 = 12;
    pub const VALUE_INFO: u64 = 13;
    pub const SPARSE_INITIALIZER: u64 = 15;
}

pub mod node {
    pub const INPUT: u64 = 1;
    pub const OUTPUT: u64 = 2;
    pub const NAME: u64 = 3;
    pub const OP_TYPE: u64 = 4;
    pub const ATTRIBUTE: u64 = 5;
    pub const DOMAIN: u64 = 7;
}

pub mod attribute {
    pub const NAME: u64 = 1;
    pub const FLOAT: u64 = 2;
    pub const INT: u64 = 3;
    pub const STRING: u64 = 4;
    pub const TENSOR: u64 = 5;
    pub const GRAPH: u64 = 6;
    pub const FLOATS: u64 = 7;
    pub const INTS: u64 = 8;
    pub const STRINGS: u64 = 9;
    pub const TENSORS: u64 = 10;
    pub const GRAPHS: u64 = 11;
    pub const TYPE: u64 = 20;
    pub const REFERENCE: u64 = 21;
    pub const SPARSE_TENSOR: u64 = 22;
    pub const SPARSE_TENSORS: u64 = 23;
}

pub mod function {
    pub const NAME: u64 = 1;
    pub const INPUT: u64 = 4;
    pub const OUTPUT: u64 = 5;
    pub const DOMAIN: u64 = 10;
    pub const NODE: u64 = 7;
    pub const OPSET_IMPORT: u64 = 9;
    pub const ATTRIBUTE_PROTO: u64 = 11;
}

pub mod tensor {
    pub const DIMS: u64 = 1;
    pub const DATA_TYPE: u64 = 2;
    pub const FLOAT_DATA: u64 = 4;
    pub const INT32_DATA: u64 = 5;
    pub const INT64_DATA: u64 = 7;
    pub const NAME: u64 = 8;
    pub const RAW_DATA: u64 = 9;
    pub const DOUBLE_DATA: u64 = 10;
    pub const UINT64_DATA: u64 = 11;
    pub const EXTERNAL_DATA: u64 = 13;
    pub const DATA_LOCATION: u64 = 14;
}

pub mod sparse {
    pub const VALUES: u64 = 1;
    pub const INDICES: u64 = 2;
}

/// `StringStringEntryProto`.
pub mod entry {
    pub const KEY: u64 = 1;
    pub const VALUE: u64 = 2;
}

/// `ValueInfoProto`, and the messages nested in it.
pub mod value {
    pub const NAME: u64 = 1;
    pub const TYPE: u64 = 2;
    pub const TENSOR_TYPE: u64 = 1;
    /// A sequence, a map, an opaque value, a sparse tensor and an optional value.
    pub const OTHER_TYPES: [u64; 5] = [4, 5, 7, 8, 9];
    pub const ELEMENT_TYPE: u64 = 1;
    pub const SHAPE: u64 = 2;
    pub const DIM: u64 = 1;
    pub const DIM_VALUE: u64 = 1;
    pub const DIM_PARAM: u64 = 2;
}

const ELEMENT_TYPES: &[(i32, DType)] = &[
    (1, DType::FLOAT32),
    (2, DType::UINT8),
    (3, DType::INT8),
    (4, DType::UINT16),
    (5, DType::INT16),
    (6, DType::INT32),
    (7, DType::INT64),
    (9, DType::BOOL),
    (10, DType::FLOAT16),
    (11, DType::FLOAT64),
    (12, DType::UINT32),
    (13, DType::UINT64),
    (14, DType::COMPLEX64),
    (15, DType::COMPLEX128),
    (16, DType::BFLOAT16),
    (17, DType::FLOAT8_E4M3FN),
    (18, DType::FLOAT8_E4M3FNUZ),
    (19, DType::FLOAT8_E5M2),
    (20, DType::FLOAT8_E5M2FNUZ),
    (21, DType::UINT4),
    (22, DType::INT4),
    (23, DType::FLOAT4_E2M1FN),
    (24, DType::FLOAT8_E8M0FNU),
    (25, DType::UINT2),
    (26, DType::INT2),
    (27, DType::FLOAT6_E2M3FN),
    (28, DType::FLOAT6_E3M2FN),
];

/// ONNX's number for a dtype, as the `to` attribute of `Cast` takes it.
pub fn onnx_element_type(dtype: DType) -> Option<i32> {
    let entry = ELEMENT_TYPES.iter().find(|entry| entry.1 == dtype);
    entry.map(|entry| entry.0)
}

pub fn dtype_of(element_type: i32) -> Option<DType> {
    let entry = ELEMENT_TYPES.iter().find(|entry| entry.0 == element_type);
    entry.map(|entry| entry.1)
}

pub fn check_packed(name: impl Display, tensor: &Tensor) -> Result<()> {
    if tensor.flags().contains(Flags::SUBBYTE_PADDED) {
        let dtype = tensor.dtype();
        bail!(Unsupported, "{name} is padded {dtype}, and ONNX packs it");
    }
    Ok(())
}
