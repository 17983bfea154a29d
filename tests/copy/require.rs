//! When `require` shares, when it copies, and what a copy is like.

use dlferry::{DType, Desc, ErrorKind, Flags, Needs, Origin, Tensor};

use crate::{assert_refused, counting, reversed, values};

#[test]
fn each_need_copies_only_a_tensor_that_lacks_it() {
    let good = counting(&[4, 5]).require(Needs::COPY, None).unwrap();
    let lacking = [
        (
            Needs::CONTIGUOUS,
            good.transpose(0, 1).unwrap(),
            "not contiguous",
        ),
        (Needs::WRITABLE, good.read_only().unwrap(), "read-only"),
        (
            Needs::ALIGNED,
            good.slice(0, 1, 4, 1).unwrap(),
            "not aligned",
        ),
        (Needs::FORWARD, reversed(&good, 1), "negative stride"),
    ];
    let all = Needs::CONTIGUOUS | Needs::WRITABLE | Needs::ALIGNED | Needs::FORWARD;
    assert_eq!(
        good.require(all | Needs::NO_COPY, Some(DType::INT32))
            .unwrap()
            .data(),
        good.data()
    );
    for (need, tensor, reason) in lacking {
        assert!(
            tensor
                .require(Needs::NONE, None)
                .unwrap()
                .same_storage(&good)
        );
        assert_refused(
            tensor.require(need | Needs::NO_COPY, None),
            ErrorKind::NeedsCopy,
            reason,
        );
        let copied = tensor.require(need, None).unwrap();
        assert!(!copied.same_storage(&good));
        assert_eq!(
            (copied.origin(), copied.shape()),
            (Origin::Allocated, tensor.shape())
        );
        assert_eq!(copied.to_string(), tensor.to_string());
        copied.require(all | Needs::NO_COPY, None).unwrap();
    }
}

#[test]
fn another_dtype_is_a_copy() {
    let t = counting(&[3]);
    let wide = Some(DType::FLOAT64);
    assert_eq!(
        t.require(Needs::NONE, wide)
            .unwrap()
            .to_vec::<f64>()
            .unwrap(),
        [0.0, 1.0, 2.0]
    );
    assert_refused(
        t.require(Needs::NO_COPY, wide),
        ErrorKind::NeedsCopy,
        "int32, not float64",
    );
}

#[test]
fn contradictory_and_unknown_needs_are_refused() {
    assert_refused(
        counting(&[1]).require(Needs::COPY | Needs::NO_COPY, None),
        ErrorKind::Invalid,
        "both",
    );
    assert_refused(Needs::from_bits(65), ErrorKind::Invalid, "0x40");
    assert_eq!(
        Needs::from_bits(9).unwrap(),
        Needs::CONTIGUOUS | Needs::FORWARD
    );
}

#[test]
fn a_copy_too_large_for_memory_is_an_error() {
    let huge = counting(&[]).broadcast(&[1 << 58]).unwrap();
    assert_refused(
        huge.require(Needs::CONTIGUOUS, None),
        ErrorKind::NoMemory,
        "out of memory",
    );
    assert_refused(huge.to_vec::<i32>(), ErrorKind::NoMemory, "out of memory");
}

#[test]
fn small_elements_keep_their_padding_and_a_cast_packs_them() {
    let mut bytes = vec![1u8, 0x0f, 7];
    let desc = Desc {
        flags: Flags::SUBBYTE_PADDED,
        ..Desc::new(bytes.as_mut_ptr().cast(), DType::INT4, &[3])
    };
    // SAFETY: the vector is the owner.
    let padded = unsafe { Tensor::wrap(&desc, Some(3), bytes) }.unwrap();
    let copied = padded.require(Needs::COPY, None).unwrap();
    assert_eq!(
        (copied.flags(), copied.nbytes()),
        (Flags::SUBBYTE_PADDED, 3)
    );
    let wide = copied.require(Needs::NONE, Some(DType::INT32)).unwrap();
    assert_eq!(values(&wide), [1, -1, 7]);
    let packed = wide.require(Needs::NONE, Some(DType::INT4)).unwrap();
    assert_eq!((packed.flags(), packed.nbytes()), (Flags::NONE, 2));
    // SAFETY: it has two bytes.
    let bytes = unsafe { packed.data().cast::<[u8; 2]>().read() };
    assert_eq!(bytes, [0xf1, 0x07]);
}

#[test]
fn to_vec_checks_the_type_and_gives_valid_booleans() {
    assert_refused(
        counting(&[2]).to_vec::<f32>(),
        ErrorKind::Invalid,
        "int32, not float32",
    );
    let flags = Tensor::from_vec(vec![0u8, 2, 255], &[3])
        .unwrap()
        .bitcast(DType::BOOL)
        .unwrap();
    assert_eq!(flags.to_vec::<bool>().unwrap(), [false, true, true]);
    assert!(values(&counting(&[2, 0])).is_empty());
}
