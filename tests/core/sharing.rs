//! What safe code may do to one tensor from several threads. `make test-tsan-rust` checks it for races.

use std::thread;

use dlferry::{DType, Desc, Scalar, Tensor};

const ROUNDS: usize = 20_000;

/// Runs `read` over and over, while two threads fill the one element with zeros and with ones.
fn while_written(tensor: &Tensor, read: impl Fn()) {
    thread::scope(|scope| {
        for value in [0, u64::MAX] {
            scope.spawn(move || (0..ROUNDS).for_each(|_| tensor.set(&[], value).unwrap()));
        }
        (0..ROUNDS).for_each(|_| read());
    });
}

#[test]
fn an_aligned_element_is_read_whole_while_others_write_it() {
    let tensor = Tensor::zeros(DType::UINT64, &[]).unwrap();
    while_written(&tensor, || {
        assert!(matches!(tensor.get(&[]), Ok(0 | u64::MAX)));
        assert!(matches!(tensor.item(&[]), Ok(Scalar::UInt(0 | u64::MAX))));
        assert!(matches!(tensor.to_string().parse(), Ok(0 | u64::MAX)));
    });
}

#[test]
fn an_unaligned_element_is_written_in_parts_that_spare_its_neighbours() {
    for offset in [1, 2, 4] {
        let bytes = Tensor::from_vec(vec![7u64; 2], &[2]).unwrap();
        let bytes = bytes.bitcast(DType::UINT8).unwrap();
        let mut expected = bytes.to_vec::<u8>().unwrap();
        let desc = Desc::new(bytes.data().wrapping_add(offset).cast(), DType::UINT64, &[]);
        // SAFETY: the element lies inside the bytes, which its owner keeps.
        let tensor = unsafe { Tensor::wrap(&desc, None, bytes.clone()) }.unwrap();
        tensor.set(&[], 0u64).unwrap();
        while_written(&tensor, || {
            let parts = tensor.get::<u64>(&[]).unwrap().to_le_bytes();
            assert!(parts.iter().all(|part| matches!(part, 0 | 255)));
        });
        tensor.set(&[], 0x0807_0605_0403_0201u64).unwrap();
        expected[offset..][..8].copy_from_slice(&[1, 2, 3, 4, 5, 6, 7, 8]);
        assert_eq!(bytes.to_vec::<u8>().unwrap(), expected);
    }
}

#[test]
fn a_wide_element_and_a_boolean_of_any_byte_are_read_back() {
    let complex = Tensor::zeros(DType::COMPLEX128, &[2]).unwrap();
    complex.set(&[1], [1.5f64, -2.0]).unwrap();
    assert_eq!(complex.get::<[f64; 2]>(&[1]).unwrap(), [1.5, -2.0]);
    assert_eq!(complex.to_string(), "[0+0i 1.5-2i]");

    let bytes = Tensor::from_vec(vec![2u8], &[]).unwrap();
    let truth: bool = bytes.bitcast(DType::BOOL).unwrap().get(&[]).unwrap();
    assert_eq!(u8::from(truth), 1);
}
