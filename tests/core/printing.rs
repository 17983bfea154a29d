//! The text of tensors.

use dlferry::{DType, Element, Tensor};

use crate::support::counting;

fn text<T: Element>(values: &[T], dtype: DType) -> String {
    let tensor = Tensor::from_vec(values.to_vec(), &[values.len() as i64]).unwrap();
    tensor.bitcast(dtype).unwrap().to_string()
}

#[test]
fn each_rank_has_its_form() {
    assert_eq!(counting(&[]).to_string(), "0");
    assert_eq!(counting(&[10]).to_string(), "[0 1 2 3 4 5 6 7 8 9]");
    assert_eq!(counting(&[11]).to_string(), "[0 1 2 3 ... 7 8 9 10]");
    assert_eq!(counting(&[1, 2]).to_string(), "[[0 1]]");
    assert_eq!(
        counting(&[3, 4]).to_string(),
        "⎡0 1  2  3⎤\n⎢4 5  6  7⎥\n⎣8 9 10 11⎦"
    );
    assert_eq!(
        counting(&[2, 2, 1]).to_string(),
        "[0, :, :]\n⎡0⎤\n⎣1⎦\n\n[1, :, :]\n⎡2⎤\n⎣3⎦"
    );
    assert_eq!(
        counting(&[1, 2, 1, 1]).to_string(),
        "[0, 0, :, :]\n[[0]]\n\n[0, 1, :, :]\n[[1]]"
    );
    assert_eq!(
        counting(&[0, 3]).to_string(),
        "[] (empty int32 tensor of shape [0, 3])"
    );
}

#[test]
fn a_tall_matrix_shows_four_rows_at_each_end() {
    let expected = "⎡ 0⎤\n⎢ 1⎥\n⎢ 2⎥\n⎢ 3⎥\n.\n.\n.\n⎢ 8⎥\n⎢ 9⎥\n⎢10⎥\n⎣11⎦";
    assert_eq!(counting(&[12, 1]).to_string(), expected);
}

#[test]
fn the_text_is_short_whatever_the_shape() {
    let text = counting(&[]).broadcast(&[2; 60]).unwrap().to_string();
    assert_eq!(text.matches('⎡').count(), 8);
}

#[test]
fn floats_are_the_shortest_text_that_reads_back() {
    let doubles = [0.1, -0.0, 1e300, 2.5e-7, 1e15, f64::NEG_INFINITY, f64::NAN];
    assert_eq!(
        text(&doubles, DType::FLOAT64),
        "[0.1 -0 1e300 2.5e-7 1000000000000000 -inf nan]"
    );
    assert_eq!(
        text(&[0.1f32, 16_777_216.0], DType::FLOAT32),
        "[0.1 16777216]"
    );
    assert_eq!(
        text(&[0x2e66u16, 0x7bff, 1], DType::FLOAT16),
        "[0.1 65504 6e-8]"
    );
    assert_eq!(text(&[0x3dcdu16, 0xff80], DType::BFLOAT16), "[0.1 -inf]");
    assert_eq!(text(&[0x7eu8, 0x7f], DType::FLOAT8_E4M3FN), "[448 nan]");
}

#[test]
fn other_kinds_of_element_print() {
    assert_eq!(text(&[0u8, 2], DType::BOOL), "[false true]");
    assert_eq!(text(&[u64::MAX], DType::UINT64), "[18446744073709551615]");
    assert_eq!(text(&[0x7fu8], DType::INT4), "[-1 7]");
    assert_eq!(
        text(&[1.0f32, -0.1, 0.0, 2.0], DType::COMPLEX64),
        "[1-0.1i 0+2i]"
    );
    assert_eq!(text(&[0xf3u8], DType::FLOAT4_E2M1FN_X2), "[(1.5,-6)]");
    assert_eq!(text(&[0xbeefu16], DType::new(3, 16, 1)), "[0xbeef]");
}
