//! DLPack in and out.

use std::ptr;

use dlferry::{ErrorKind::*, Origin, Tensor};

use crate::support::{Releases, assert_refused, counting, import_foreign, values};

#[test]
fn our_own_handle_comes_back_as_it_is() {
    let raw = counting(&[3, 2]).into_raw();
    // SAFETY: the handle was just given up.
    let back = unsafe { Tensor::import(raw) }.unwrap();
    assert_eq!((back.as_raw(), back.origin()), (raw, Origin::Wrapped));
}

#[test]
fn missing_strides_and_an_offset_are_filled_in() {
    let inner = counting(&[3, 2]);
    let first = inner.data();
    let imported = import_foreign(inner, |managed| {
        managed.dl_tensor.strides = ptr::null_mut();
        managed.dl_tensor.data = first.wrapping_sub(16).cast();
        managed.dl_tensor.byte_offset = 16;
        managed.version.minor = 99;
    })
    .unwrap();
    assert_eq!(
        (imported.desc().data, imported.desc().byte_offset),
        (first.cast(), 0)
    );
    assert_eq!(
        (imported.strides(), imported.origin()),
        (&[2, 1][..], Origin::Imported)
    );
}

#[test]
fn unused_strides_are_made_harmless() {
    let mut strides = [i64::MAX, 1, -5];
    let imported = import_foreign(counting(&[1, 6, 1]), |managed| {
        managed.dl_tensor.strides = strides.as_mut_ptr()
    });
    assert_eq!(imported.unwrap().strides(), [1, 1, 1]);
}

#[test]
fn an_empty_tensor_may_have_no_data() {
    let imported = import_foreign(counting(&[0, 2]), |managed| {
        managed.dl_tensor.data = ptr::null_mut()
    });
    assert_eq!(imported.unwrap().select(1, 1).unwrap().shape(), [0]);
}

#[test]
fn a_refused_import_runs_the_deleter_once() {
    let releases = Releases::default();
    let newer = import_foreign(releases.tensor(), |managed| managed.version.major = 2);
    assert_refused(newer, Unsupported, "version 2.3");
    let negative = import_foreign(releases.tensor(), |managed| managed.dl_tensor.ndim = -1);
    assert_refused(negative, Invalid, "ndim is -1");
    let shapeless = import_foreign(releases.tensor(), |managed| {
        managed.dl_tensor.shape = ptr::null_mut()
    });
    assert_refused(shapeless, Invalid, "shape is NULL");
    assert_eq!(releases.count(), 3);
}

#[test]
fn the_legacy_struct_round_trips_and_never_drops_read_only_silently() {
    let releases = Releases::default();
    let view = releases
        .tensor()
        .transpose(0, 1)
        .unwrap()
        .read_only()
        .unwrap();
    assert_refused(view.clone().into_legacy(false), ReadOnly, "read-only");
    // SAFETY: the export was just made.
    let back = unsafe { Tensor::import_legacy(view.into_legacy(true).unwrap()) }.unwrap();
    assert_eq!(
        (values(&back), releases.count()),
        (vec![0, 2, 4, 1, 3, 5], 0)
    );
    drop(back);
    assert_eq!(releases.count(), 1);
}

#[test]
fn an_empty_tensor_has_no_address_in_the_legacy_struct() {
    let empty = Releases::default().tensor().slice(0, 1, 1, 1).unwrap();
    // SAFETY: the export was just made.
    let back = unsafe { Tensor::import_legacy(empty.into_legacy(false).unwrap()) }.unwrap();
    assert!(back.data().is_null() && back.numel() == 0);
}
