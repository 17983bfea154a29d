//! What each view does at its edges.

use dlferry::{DType, Desc, Device, ErrorKind::*, Index, Scalar, Tensor};

use crate::support::{assert_refused, counting, values};

#[test]
fn a_write_through_a_view_reaches_the_base() {
    let base = counting(&[3, 2]);
    let view = base
        .transpose(0, 1)
        .unwrap()
        .slice(1, -1, i64::MIN, -1)
        .unwrap();
    view.set(&[1, 0], 50).unwrap();
    assert!(view.same_storage(&base));
    assert_eq!(values(&base), [0, 1, 2, 3, 4, 50]);
}

#[test]
fn read_only_is_inherited_and_enforced() {
    let base = counting(&[3, 2]);
    for view in [base.read_only().unwrap(), base.broadcast(&[3, 2]).unwrap()] {
        let row = view.select(0, 1).unwrap().bitcast(DType::UINT32).unwrap();
        assert_refused(row.set(&[0], 1u32), ReadOnly, "read-only");
    }
    assert!(!base.is_read_only());
}

#[test]
fn basic_indexing_follows_numpy() {
    let base = counting(&[2, 3, 4]);
    let backwards = Index::Slice {
        start: None,
        stop: None,
        step: -2,
    };
    let view = base
        .index(&[Index::At(-1), Index::NewAxis, Index::Ellipsis, backwards])
        .unwrap();
    assert_eq!(view.shape(), [1, 3, 2]);
    assert_eq!(values(&view), [15, 13, 19, 17, 23, 21]);
    assert_refused(base.index(&[Index::At(0); 4]), Invalid, "too many indices");
    assert_refused(base.index(&[Index::Ellipsis; 2]), Invalid, "2 ellipses");
    assert_refused(base.index(&[Index::NewAxis; 62]), Limit, "rank 65");
}

#[test]
fn bad_arguments_are_named() {
    let base = counting(&[3, 2]);
    assert_refused(base.slice(2, 0, 1, 1), Invalid, "axis 2");
    assert_refused(base.slice(0, 0, 1, 0), Invalid, "step is 0");
    assert_refused(base.select(0, -4), Invalid, "index -4");
    assert_refused(base.select(0, i64::MIN), Invalid, "out of range");
    assert_refused(base.permute(&[0, -2]), Invalid, "twice");
    assert_refused(base.permute(&[0]), Invalid, "rank 2");
    assert_refused(base.reshape(&[4, -1]), Invalid, "6 elements");
    assert_refused(base.reshape(&[-1, -1]), Invalid, "more than one");
    assert_refused(base.reshape(&[0, -1]), Invalid, "6 elements");
    assert_refused(base.broadcast(&[2]), Invalid, "cannot be broadcast");
    assert_refused(base.broadcast(&[1 << 62, 3, 2]), Invalid, "overflows");
    assert_refused(base.get::<f32>(&[0, 0]), Invalid, "int32, not float32");
    assert_refused(base.get::<i32>(&[0]), Invalid, "one entry for each axis");
}

#[test]
fn as_strided_reaches_the_whole_storage_and_no_further() {
    let row = counting(&[3, 2]).select(0, 1).unwrap();
    assert_eq!(
        values(&row.as_strided(&[6], &[1], -2).unwrap()),
        [0, 1, 2, 3, 4, 5]
    );
    assert_eq!(
        values(&row.as_strided(&[2, 2], &[-1, -2], 3).unwrap()),
        [5, 3, 4, 2]
    );
    for offset in [-3, -1, i64::MIN, i64::MAX, 1 << 62] {
        assert_refused(
            row.as_strided(&[6], &[1], offset),
            Invalid,
            "outside the storage",
        );
    }
    assert_refused(row.as_strided(&[3], &[i64::MAX], 0), Invalid, "overflow");
}

#[test]
fn bitcast_rescales_the_last_axis() {
    let base = counting(&[3, 4]);
    let bytes = base.bitcast(DType::UINT8).unwrap();
    assert_eq!(
        (bytes.shape(), bytes.strides()),
        (&[3, 16][..], &[16, 1][..])
    );
    assert_eq!(
        base.bitcast(DType::INT64)
            .unwrap()
            .get::<i64>(&[0, 1])
            .unwrap(),
        2 | 3 << 32
    );
    assert_refused(
        base.transpose(0, 1).unwrap().bitcast(DType::INT16),
        NeedsCopy,
        "last axis",
    );
    assert_refused(
        counting(&[3]).bitcast(DType::INT64),
        Invalid,
        "whole number",
    );
    assert_refused(counting(&[]).bitcast(DType::INT16), Invalid, "0-d");
    let odd_rows = counting(&[2, 3]).slice(1, 0, 2, 1).unwrap();
    assert_refused(odd_rows.bitcast(DType::INT64), NeedsCopy, "strides[0]");
}

#[test]
fn a_packed_view_must_start_on_a_byte() {
    let packed = Tensor::from_vec(vec![0x21u8, 0xf3], &[2])
        .unwrap()
        .bitcast(DType::FLOAT4_E2M1FN)
        .unwrap();
    assert_eq!((packed.numel(), packed.nbytes()), (4, 2));
    assert_eq!(
        packed.slice(0, 2, 4, 1).unwrap().item(&[1]).unwrap(),
        Scalar::Float(-6.0)
    );
    assert_refused(packed.select(0, 1), NeedsCopy, "inside a byte");
}

#[test]
fn a_device_view_keeps_its_offset_apart_and_is_never_read() {
    let data = std::ptr::without_provenance_mut(0x1000);
    let desc = Desc {
        device: Device { kind: 2, id: 1 },
        byte_offset: 8,
        ..Desc::new(data, DType::INT32, &[3, 2])
    };
    // SAFETY: device memory is never touched.
    let row = unsafe { Tensor::wrap(&desc, Some(32), ()) }
        .unwrap()
        .select(0, 2)
        .unwrap();
    assert_eq!((row.desc().data, row.desc().byte_offset), (data, 24));
    assert_refused(row.get::<i32>(&[0]), Unsupported, "cuda:1");
    assert_eq!(row.to_string(), "<int32 tensor of shape [2] on cuda:1>");
}
