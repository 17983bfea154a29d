//! Names of dtypes, here and in the header.

use dlferry::{DType, ErrorKind::Invalid};

use crate::support::assert_refused;

#[test]
fn every_name_parses_back_and_has_its_constant_in_the_header() {
    let header = include_str!("../../include/dlferry.h");
    for dtype in DType::NAMED {
        let name = dtype.name().unwrap();
        assert_eq!(name.parse::<DType>().unwrap(), *dtype);
        let line = format!("#define DLF_{} {}\n", name.to_uppercase(), dtype.to_raw());
        assert!(header.contains(&line), "the header lacks {line}");
    }
    assert_eq!(DType::INT32.to_raw(), 0x12000);
}

#[test]
fn numpy_and_pytorch_spellings_parse() {
    for (text, dtype) in [
        ("torch.half", DType::FLOAT16),
        ("torch.float", DType::FLOAT32),
        ("np.uint8", DType::UINT8),
        ("<f8", DType::FLOAT64),
        ("|b1", DType::BOOL),
        ("torch.float4_e2m1fn_x2", DType::new(17, 4, 2)),
    ] {
        assert_eq!(text.parse::<DType>().unwrap(), dtype);
    }
}

#[test]
fn an_ambiguous_or_big_endian_spelling_is_refused() {
    assert_refused("float".parse::<DType>(), Invalid, "float32 or float64");
    assert_refused(">f4".parse::<DType>(), Invalid, "\">f4\"");
}
