//! Scaled copies, joins and gathers: what they give, and that a refusal changes nothing.

use dlferry::{
    DType,
    ErrorKind::{Invalid, Unsupported},
    Output, Scaling, Tensor, concat, copy_scaled, gather, stack,
};

use crate::{assert_refused, counting, values};

fn of<T: dlferry::Element + Send + 'static>(numbers: &[T], shape: &[i64]) -> Tensor {
    Tensor::from_vec(numbers.to_vec(), shape).unwrap()
}

#[test]
fn pixels_become_normalised_planes() {
    let planes = of(&[10u8, 20, 30, 40, 50, 60], &[2, 3])
        .flip(-1)
        .unwrap()
        .transpose(0, 1)
        .unwrap();
    let scale = of(&[1.0f64, 0.5, -0.25], &[3, 1]);
    let made = planes
        .scaled(&Scaling::new().scale(&scale).shift(1.0), None)
        .unwrap();
    assert_eq!(
        made.to_vec::<f32>().unwrap(),
        [31.0, 61.0, 11.0, 26.0, -1.5, -9.0]
    );
}

#[test]
fn rounding_is_to_even_and_then_saturates() {
    let numbers = [
        0.5f32,
        1.5,
        2.5,
        2.9,
        -0.7,
        254.5,
        255.5,
        1e30,
        -1e30,
        f32::NAN,
    ]
    .repeat(10);
    let bytes = |round| {
        of(&numbers, &[100])
            .scaled(&Scaling::new().round(round), Some(DType::UINT8))
            .unwrap()
            .to_vec::<u8>()
            .unwrap()
    };
    assert_eq!(bytes(true), [0, 2, 2, 3, 0, 254, 255, 255, 0, 0].repeat(10));
    assert_eq!(
        bytes(false),
        [0, 1, 2, 2, 0, 254, 255, 255, 0, 0].repeat(10)
    );
}

#[test]
fn a_wide_integer_is_scaled_in_float64() {
    let odd = of(&[(1 << 24) + 1], &[1]);
    copy_scaled(&odd, &odd, &Scaling::new().shift(2.0)).unwrap();
    assert_eq!(values(&odd), [(1 << 24) + 3]);
}

#[test]
fn parts_join_along_any_axis() {
    let parts = [counting(&[2, 1]), of(&[7, 8], &[2, 1])];
    let (stacked, joined) = (
        stack(&parts, -1, Output::New, None).unwrap(),
        concat(&parts, 0, Output::New, None).unwrap(),
    );
    assert_eq!(
        (stacked.shape(), values(&stacked)),
        (&[2, 1, 2][..], vec![0, 7, 1, 8])
    );
    assert_eq!(
        (joined.shape(), values(&joined)),
        (&[4, 1][..], vec![0, 1, 7, 8])
    );
}

#[test]
fn rows_can_be_shuffled_in_place() {
    let table = counting(&[3, 2]);
    gather(&table, &of(&[-1i8, 0, 1], &[3]), Output::Into(&table), None).unwrap();
    assert_eq!(values(&table), [4, 5, 0, 1, 2, 3]);
}

#[test]
fn a_refusal_names_its_cause_and_changes_nothing() {
    let (out, pair, three) = (counting(&[1000, 2]), counting(&[2]), counting(&[3]));
    let (into, wrong) = (Output::Into(&out), Scaling::new().shift(&three));
    assert_refused(
        copy_scaled(&out, &pair, &wrong),
        Invalid,
        "shift: shape [3] cannot be broadcast to [1000, 2]",
    );
    let mut parts = vec![pair; 1000];
    assert_refused(
        stack(&parts, 0, into, Some(&wrong)),
        Invalid,
        "shift: shape [3]",
    );
    assert_refused(
        concat(&parts, 0, into, None),
        Invalid,
        "the result has [2000]",
    );
    parts[999] = Tensor::zeros(DType::COMPLEX64, &[2]).unwrap();
    assert_refused(stack(&parts, 0, into, None), Unsupported, "parts[999]");
    parts[999] = three.clone();
    assert_refused(
        stack(&parts, 0, into, None),
        Invalid,
        "parts[999] has the shape [3]",
    );
    let table = counting(&[999, 2]).flip(0).unwrap();
    assert_refused(
        gather(&table, &counting(&[1000]), into, None),
        Invalid,
        "index 999 is out of range",
    );
    assert_refused(
        gather(&table, &of(&[u64::MAX; 1000], &[1000]), into, None),
        Invalid,
        "index 18446744073709551615",
    );
    assert_refused(
        gather(&table, &of(&[0f32; 1000], &[1000]), into, None),
        Unsupported,
        "indices is float32",
    );
    assert_eq!(values(&out), values(&counting(&[1000, 2])));
}

#[test]
fn axes_of_one_element_come_and_go() {
    let t = counting(&[1, 3, 1]);
    assert_eq!(t.squeeze(-1).unwrap().shape(), [1, 3]);
    assert_eq!(t.squeeze_all().unwrap().shape(), [3]);
    assert_eq!(t.unsqueeze(-1).unwrap().shape(), [1, 3, 1, 1]);
    assert_refused(t.squeeze(1), Invalid, "axis 1");
    assert_refused(t.flip(3), Invalid, "axis 3");
}
