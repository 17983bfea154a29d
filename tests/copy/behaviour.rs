//! Broadcasting, overlap, and what a copy refuses.

use std::collections::HashSet;

use dlferry::{DType, Desc, Device, ErrorKind, Needs, Tensor, copy};

use crate::{assert_refused, counting, reversed, values};

#[test]
fn the_source_is_broadcast() {
    let dst = counting(&[2, 3]);
    copy(&dst, &counting(&[3])).unwrap();
    assert_eq!(values(&dst), [0, 1, 2, 0, 1, 2]);
    copy(&dst, &counting(&[2, 1])).unwrap();
    assert_eq!(values(&dst), [0, 0, 0, 1, 1, 1]);
    copy(&dst, &Tensor::from_vec(vec![7.9f64], &[]).unwrap()).unwrap();
    assert_eq!(values(&dst), [7; 6]);
}

#[test]
fn shapes_that_do_not_broadcast_are_refused_even_when_empty() {
    let refused = |dst: &[i64], src: &[i64]| {
        let words = format!("src: shape {src:?} cannot be broadcast to {dst:?}");
        assert_refused(
            copy(&counting(dst), &counting(src)),
            ErrorKind::Invalid,
            &words,
        );
    };
    refused(&[2, 3], &[2]);
    refused(&[3], &[2, 3]);
    refused(&[1], &[0]);
    refused(&[0, 3], &[0, 2]);
    copy(&counting(&[0, 3]), &counting(&[1, 3])).unwrap();
}

#[test]
fn the_highest_rank_is_copied() {
    let mut shape = [1; 64];
    shape.iter_mut().step_by(5).for_each(|extent| *extent = 2);
    let flipped = counting(&shape)
        .permute(&Vec::from_iter((0..64).rev()))
        .unwrap();
    let expected = Vec::from_iter((0..1u32 << 13).map(|at| (at.reverse_bits() >> 19) as i32));
    assert_eq!(values(&flipped), expected);
}

#[test]
fn overlap_acts_as_if_the_source_were_read_first() {
    for side in [4, 300] {
        let len = side * side;
        let check = |views: &dyn Fn(&Tensor) -> (Tensor, Tensor)| {
            let (actual, expected) = (counting(&[len]), counting(&[len]));
            copy(&views(&expected).0, &views(&counting(&[len])).1).unwrap();
            let (dst, src) = views(&actual);
            copy(&dst, &src).unwrap();
            assert_eq!(values(&actual), values(&expected));
        };
        let square = |t: &Tensor| t.reshape(&[side, side]).unwrap();
        let part = |t: &Tensor, start, stop, step| t.slice(0, start, stop, step).unwrap();
        check(&|t| (part(t, 1, len, 1), part(t, 0, -1, 1)));
        check(&|t| (part(t, 0, -1, 1), part(t, 1, len, 1)));
        check(&|t| (part(t, 0, len, 2), part(t, 0, len / 2, 1)));
        check(&|t| (t.clone(), reversed(t, 0)));
        check(&|t| (reversed(t, 0), t.clone()));
        check(&|t| (t.clone(), t.clone()));
        check(&|t| (square(t), square(t).transpose(0, 1).unwrap()));
        check(&|t| (square(t), square(t).select(1, 1).unwrap()));
        check(&|t| (t.bitcast(DType::FLOAT32).unwrap(), t.clone()));
        check(&|t| {
            (
                t.clone(),
                part(&t.bitcast(DType::INT16).unwrap(), 0, len, 1),
            )
        });
        check(&|t| {
            (
                t.bitcast(DType::INT4).unwrap(),
                part(&t.bitcast(DType::INT2).unwrap(), 0, 8 * len, 1),
            )
        });
    }
}

#[test]
fn a_destination_is_refused_exactly_when_it_overlaps_itself() {
    let mut rng = fastrand::Rng::with_seed(1);
    let (mut refused, mut accepted) = (0, 0);
    for _ in 0..3000 {
        let shape: Vec<i64> = (0..rng.usize(1..4)).map(|_| rng.i64(1..5)).collect();
        let strides: Vec<i64> = shape.iter().map(|_| rng.i64(-9..10)).collect();
        let mut offsets = vec![100];
        for (&extent, &stride) in shape.iter().zip(&strides) {
            offsets = offsets
                .iter()
                .flat_map(|o| (0..extent).map(move |i| o + i * stride))
                .collect();
        }
        let base = Tensor::from_vec(vec![-1; 200], &[200]).unwrap();
        let outcome = copy(
            &base.as_strided(&shape, &strides, 100).unwrap(),
            &counting(&shape),
        );
        let mut expected = [-1; 200];
        if HashSet::<_>::from_iter(&offsets).len() == offsets.len() {
            outcome.unwrap();
            (0..)
                .zip(offsets)
                .for_each(|(value, offset)| expected[offset as usize] = value);
            accepted += 1;
        } else {
            assert_refused(outcome, ErrorKind::Invalid, "dst overlaps itself");
            refused += 1;
        }
        assert_eq!(values(&base), expected);
    }
    assert!(refused > 300 && accepted > 300);
}

#[test]
fn a_long_interleaved_destination_is_judged_exactly_too() {
    let base = counting(&[20_000]);
    copy(
        &base.as_strided(&[3, 5000], &[2, 3], 0).unwrap(),
        &counting(&[3, 5000]),
    )
    .unwrap();
    assert_eq!(values(&base)[..8], [0, 1, 5000, 1, 10_000, 5001, 2, 10_001]);
    let colliding = base.as_strided(&[3, 3000], &[3, 6], 0).unwrap();
    assert_refused(
        copy(&colliding, &counting(&[])),
        ErrorKind::Invalid,
        "overlaps itself",
    );
}

#[test]
fn read_only_and_device_memory_are_refused() {
    let (t, other) = (counting(&[2]), counting(&[2]));
    assert_refused(
        copy(&t.read_only().unwrap(), &other),
        ErrorKind::ReadOnly,
        "dst is read-only",
    );
    let device = Device { kind: 2, id: 0 };
    let desc = Desc {
        device,
        ..Desc::new(std::ptr::without_provenance_mut(64), DType::INT32, &[2])
    };
    // SAFETY: device memory is never touched.
    let far = unsafe { Tensor::wrap(&desc, None, ()) }.unwrap();
    assert_refused(
        copy(&far, &t),
        ErrorKind::Unsupported,
        "dst is on device cuda:0",
    );
    assert_refused(
        copy(&t, &far),
        ErrorKind::Unsupported,
        "src is on device cuda:0",
    );
    assert_refused(
        far.require(Needs::COPY, None),
        ErrorKind::Unsupported,
        "cuda:0",
    );
    assert!(
        far.require(Needs::CONTIGUOUS, None)
            .unwrap()
            .same_storage(&far)
    );
}

#[test]
fn casts_that_would_lose_a_part_or_have_no_meaning_are_refused() {
    let of = |dtype| Tensor::zeros(dtype, &[2]).unwrap();
    for real in [DType::FLOAT64, DType::BOOL, DType::INT4] {
        assert_refused(
            copy(&of(real), &of(DType::COMPLEX64)),
            ErrorKind::Unsupported,
            "imaginary",
        );
    }
    let vector = DType::new(2, 32, 4);
    assert_refused(
        copy(&of(DType::FLOAT32), &of(vector)),
        ErrorKind::Unsupported,
        "lanes 4",
    );
    assert_refused(
        of(DType::FLOAT32).require(Needs::NONE, Some(vector)),
        ErrorKind::Unsupported,
        "lanes 4",
    );
}

#[test]
fn pairs_of_float4_unpack_and_pack_along_the_last_axis() {
    let bytes = Tensor::from_vec(vec![0x21u8, 0xf7, 0x08, 0x53], &[2, 2]).unwrap();
    let pairs = bytes.bitcast(DType::FLOAT4_E2M1FN_X2).unwrap();
    let floats = |t: &Tensor| t.require(Needs::NONE, Some(DType::FLOAT32)).unwrap();
    let unpacked = floats(&pairs);
    assert_eq!(unpacked.shape(), [2, 4]);
    assert_eq!(
        unpacked.to_vec::<f32>().unwrap(),
        [0.5, 1.0, 6.0, -6.0, -0.0, 0.0, 1.5, 3.0]
    );
    let column = pairs.select(1, 1).unwrap();
    assert_eq!(
        floats(&column).to_vec::<f32>().unwrap(),
        [6.0, -6.0, 1.5, 3.0]
    );
    assert_eq!(
        floats(&column.select(0, 1).unwrap())
            .to_vec::<f32>()
            .unwrap(),
        [1.5, 3.0]
    );

    let packed = unpacked.require(Needs::NONE, Some(pairs.dtype())).unwrap();
    assert_eq!(
        packed
            .bitcast(DType::UINT8)
            .unwrap()
            .to_vec::<u8>()
            .unwrap(),
        [0x21, 0xf7, 0x08, 0x53]
    );
    copy(&pairs, &Tensor::from_vec(vec![1f32], &[]).unwrap()).unwrap();
    assert_eq!(bytes.to_vec::<u8>().unwrap(), [0x22; 4]);

    assert_refused(
        copy(&counting(&[2, 2]), &pairs),
        ErrorKind::Invalid,
        "two elements",
    );
    assert_refused(
        copy(&counting(&[2, 3]), &pairs),
        ErrorKind::Invalid,
        "two elements",
    );
    assert_refused(
        counting(&[3]).require(Needs::NONE, Some(pairs.dtype())),
        ErrorKind::Invalid,
        "even",
    );
}
