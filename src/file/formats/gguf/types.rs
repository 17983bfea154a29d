//! The types of ggml's tensors, by their numbers in a file.

use super::quants::*;
use crate::{DType, copy::Converter};

pub(super) enum Type {
    Plain(DType),
    Quantised {
        name: &'static str,
        /// The values in one block, and its bytes.
        values: usize,
        bytes: usize,
        decoder: Option<Converter>,
    },
}

fn decoded(name: &'static str, decoder: Converter) -> Type {
    Type::Quantised {
        name,
        values: decoder.to / size_of::<f32>(),
        bytes: decoder.from,
        decoder: Some(decoder),
    }
}

fn raw(name: &'static str, values: usize, bytes: usize) -> Type {
    Type::Quantised {
        name,
        values,
        bytes,
        decoder: None,
    }
}

/// The numbers that are left out were withdrawn, or are newer than this table.
pub(super) fn type_of(number: u32) -> Option<Type> {
    Some(match number {
        0 => Type::Plain(DType::FLOAT32),
        1 => Type::Plain(DType::FLOAT16),
        2 => decoded("Q4_0", Q4_0),
        3 => decoded("Q4_1", Q4_1),
        6 => decoded("Q5_0", Q5_0),
        7 => decoded("Q5_1", Q5_1),
        8 => decoded("Q8_0", Q8_0),
        10 => decoded("Q2_K", Q2_K),
        11 => decoded("Q3_K", Q3_K),
        12 => decoded("Q4_K", Q4_K),
        13 => decoded("Q5_K", Q5_K),
        14 => decoded("Q6_K", Q6_K),
        15 => raw("Q8_K", 256, 292),
        16 => raw("IQ2_XXS", 256, 66),
        17 => raw("IQ2_XS", 256, 74),
        18 => raw("IQ3_XXS", 256, 98),
        19 => raw("IQ1_S", 256, 50),
        20 => decoded("IQ4_NL", IQ4_NL),
        21 => raw("IQ3_S", 256, 110),
        22 => raw("IQ2_S", 256, 82),
        23 => decoded("IQ4_XS", IQ4_XS),
        24 => Type::Plain(DType::INT8),
        25 => Type::Plain(DType::INT16),
        26 => Type::Plain(DType::INT32),
        27 => Type::Plain(DType::INT64),
        28 => Type::Plain(DType::FLOAT64),
        29 => raw("IQ1_M", 256, 56),
        30 => Type::Plain(DType::BFLOAT16),
        34 => raw("TQ1_0", 256, 54),
        35 => raw("TQ2_0", 256, 66),
        39 => decoded("MXFP4", MXFP4),
        40 => raw("NVFP4", 64, 36),
        41 => raw("Q1_0", 128, 18),
        // The gguf package gives 40, from when its two scales were float32. ggml's own block has 36.
        9 => raw("Q8_1", 32, 36),
        _ => return None,
    })
}
