//! Copies and casts.

use dlferry::{DType, Needs, Tensor, copy};

#[test]
fn a_transpose_survives_packing_and_overlap() {
    let t = Tensor::from_vec(vec![0f32, 1., -2., 3.], &[2, 2]).unwrap();
    copy(&t, &t.transpose(0, 1).unwrap()).unwrap();
    let packed = t.require(Needs::NONE, Some(DType::FLOAT4_E2M1FN)).unwrap();
    let back = packed.require(Needs::NONE, Some(DType::INT16)).unwrap();
    assert_eq!(back.to_vec::<i16>().unwrap(), [0, -2, 1, 3]);
}
