//! Descriptions that must be refused, with their owner released once.

use std::ptr;

use dlferry::{DType, Desc, Device, ErrorKind, ErrorKind::*, Tensor};
use fastrand::Rng;

use crate::support::{Releases, assert_refused, indices};

#[test]
fn a_bad_description_is_named_and_its_owner_released() {
    let mut buffer = [0i32; 6];
    let good = Desc::new(buffer.as_mut_ptr().cast(), DType::INT32, &[3, 2]);
    let cases: [(Desc, ErrorKind, &str); 11] = [
        (
            Desc {
                shape: &[3, -3],
                ..good
            },
            Invalid,
            "shape[1] is -3",
        ),
        (
            Desc {
                shape: &[1 << 31, 1 << 31],
                ..good
            },
            Invalid,
            "overflows",
        ),
        (
            Desc {
                shape: &[1; 65],
                ..good
            },
            Limit,
            "at most 64",
        ),
        (
            Desc {
                shape: &[7],
                ..good
            },
            Invalid,
            "too small",
        ),
        (
            Desc {
                strides: Some(&[i64::MAX, 1]),
                ..good
            },
            Invalid,
            "overflow",
        ),
        (
            Desc {
                strides: Some(&[-2, 1]),
                ..good
            },
            Invalid,
            "before the start",
        ),
        (
            Desc {
                strides: Some(&[1]),
                ..good
            },
            Invalid,
            "one entry for each axis",
        ),
        (
            Desc {
                byte_offset: u64::MAX,
                ..good
            },
            Invalid,
            "byte_offset",
        ),
        (
            Desc {
                data: ptr::null_mut(),
                ..good
            },
            Invalid,
            "data is NULL",
        ),
        (
            Desc {
                dtype: DType::new(17, 8, 1),
                ..good
            },
            Invalid,
            "must have 4 bits",
        ),
        (
            Desc {
                device: Device { kind: 0, id: 0 },
                ..good
            },
            Invalid,
            "device type is 0",
        ),
    ];
    for (desc, kind, words) in cases {
        let releases = Releases::default();
        // SAFETY: the buffer outlives the call, which fails.
        assert_refused(
            unsafe { Tensor::wrap(&desc, Some(24), releases.owner(())) },
            kind,
            words,
        );
        assert_eq!(releases.count(), 1);
    }
}

#[test]
fn an_impossible_allocation_is_an_error() {
    for extent in [1 << 55, i64::MAX] {
        assert_refused(
            Tensor::empty(DType::UINT8, &[extent]),
            NoMemory,
            "cannot allocate",
        );
        assert_refused(
            Tensor::zeros(DType::UINT8, &[extent]),
            NoMemory,
            "cannot allocate",
        );
    }
}

#[test]
fn extreme_layouts_are_refused_or_stay_inside_their_buffer() {
    const EXTREMES: [i64; 12] = [
        0,
        1,
        1,
        2,
        3,
        -1,
        -2,
        1 << 31,
        1 << 62,
        -(1 << 62),
        i64::MAX,
        i64::MIN,
    ];
    let rng = &mut Rng::with_seed(1);
    let base = Tensor::from_vec(vec![7u8; 64], &[64])
        .unwrap()
        .slice(0, 32, 64, 1)
        .unwrap();
    let mut accepted = 0;
    for _ in 0..30_000 {
        let ndim = rng.usize(0..4);
        let mut pick = |count| {
            (0..count)
                .map(|_| *rng.choice(&EXTREMES).unwrap())
                .collect::<Vec<_>>()
        };
        let (shape, strides, other) = (pick(ndim), pick(ndim), pick(4));
        let Ok(view) = base.as_strided(&shape, &strides, other[0]) else {
            continue;
        };
        accepted += 1;
        let further = [
            view.slice(-1, other[1], other[2], other[3]),
            view.select(0, other[1]),
            view.reshape(&other[1..3]),
            view.bitcast(DType::UINT4)
                .and_then(|packed| packed.bitcast(DType::UINT8)),
            Ok(view),
        ];
        for view in further.into_iter().flatten() {
            assert!(view.to_string().len() < 4000);
            if (1..100).contains(&view.numel()) {
                assert!(
                    indices(view.shape())
                        .iter()
                        .all(|index| view.get::<u8>(index).unwrap() == 7)
                );
            }
        }
    }
    assert!(accepted > 1000);
}
