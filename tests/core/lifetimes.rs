//! A storage is released exactly once, after its last user.

use std::thread;

use dlferry::{DType, Desc, Tensor};

use crate::support::{Releases, import_foreign};

#[test]
fn release_waits_for_the_last_view() {
    let releases = Releases::default();
    let row = releases.tensor().select(0, 2).unwrap();
    assert_eq!((row.get::<i32>(&[1]).unwrap(), releases.count()), (5, 0));
    drop(row);
    assert_eq!(releases.count(), 1);
}

#[test]
fn eight_threads_release_each_storage_once() {
    let releases = Releases::default();
    let tensors: Vec<Tensor> = (0..2000).map(|_| releases.tensor()).collect();
    let shares = vec![tensors; 8];
    thread::scope(|scope| {
        for tensors in shares {
            scope.spawn(|| {
                for tensor in tensors {
                    let view = tensor.clone().select(1, 1).unwrap();
                    drop(tensor);
                    assert_eq!(view.get::<i32>(&[2]).unwrap(), 5);
                }
            });
        }
    });
    assert_eq!(releases.count(), 2000);
}

#[test]
fn a_long_chain_of_imports_unwinds_on_a_small_stack() {
    let releases = Releases::default();
    let chain = (0..200_000).fold(releases.tensor(), |inner, _| {
        import_foreign(inner, |_| {}).unwrap()
    });
    assert_eq!(releases.count(), 0);
    thread::Builder::new()
        .stack_size(64 << 10)
        .spawn(|| drop(chain))
        .unwrap()
        .join()
        .unwrap();
    assert_eq!(releases.count(), 1);
}

#[test]
fn a_panicking_owner_stops_neither_its_caller_nor_later_releases() {
    struct Panics(#[allow(dead_code)] Tensor);
    impl Drop for Panics {
        fn drop(&mut self) {
            panic!("an owner that panics");
        }
    }
    let releases = Releases::default();
    let desc = Desc::new(std::ptr::null_mut(), DType::INT8, &[0]);
    // SAFETY: there are no elements.
    drop(unsafe { Tensor::wrap(&desc, None, Panics(releases.tensor())) });
    drop(releases.tensor());
    assert_eq!(releases.count(), 2);
}
