//! What the tests share: counted owners, a foreign producer, and index-by-index reading.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering},
};

use dlferry::{DLManagedTensorVersioned, DType, Desc, ErrorKind, Result, Tensor};

/// Counts how many of its owners were dropped.
#[derive(Default)]
pub struct Releases(Arc<AtomicUsize>);

pub struct Owner<T>(Arc<AtomicUsize>, #[allow(dead_code)] T);

impl Releases {
    pub fn owner<T>(&self, kept: T) -> Owner<T> {
        Owner(self.0.clone(), kept)
    }

    pub fn count(&self) -> usize {
        self.0.load(Ordering::SeqCst)
    }

    /// A 3×2 tensor of 0..5 whose release is counted here.
    pub fn tensor(&self) -> Tensor {
        let mut values: Vec<i32> = (0..6).collect();
        let desc = Desc::new(values.as_mut_ptr().cast(), DType::INT32, &[3, 2]);
        // SAFETY: the owner keeps the vector.
        unsafe { Tensor::wrap(&desc, Some(24), self.owner(values)) }.unwrap()
    }
}

impl<T> Drop for Owner<T> {
    fn drop(&mut self) {
        self.0.fetch_add(1, Ordering::SeqCst);
    }
}

/// Another producer's header over `inner`, changed by `edit`, and imported.
pub fn import_foreign(
    inner: Tensor,
    edit: impl FnOnce(&mut DLManagedTensorVersioned),
) -> Result<Tensor> {
    unsafe extern "C" fn deleter(managed: *mut DLManagedTensorVersioned) {
        // SAFETY: it is the box made below, whose context is the inner handle.
        drop(unsafe { Tensor::import(Box::from_raw(managed).manager_ctx.cast()) });
    }
    let inner = inner.into_raw();
    // SAFETY: the copied header points into `inner`, which lives until the deleter runs.
    unsafe {
        let mut outer = Box::new(inner.read());
        outer.manager_ctx = inner.cast();
        outer.deleter = Some(deleter);
        edit(&mut outer);
        Tensor::import(Box::into_raw(outer))
    }
}

/// 0, 1, 2... as int32.
pub fn counting(shape: &[i64]) -> Tensor {
    Tensor::from_vec((0..shape.iter().product::<i64>() as i32).collect(), shape).unwrap()
}

/// Every index of a shape, in row-major order.
pub fn indices(shape: &[i64]) -> Vec<Vec<i64>> {
    shape.iter().fold(vec![vec![]], |prefixes, &extent| {
        let longer = |prefix: &Vec<i64>| {
            (0..extent)
                .map(|at| [&prefix[..], &[at]].concat())
                .collect::<Vec<_>>()
        };
        prefixes.iter().flat_map(longer).collect()
    })
}

pub fn values(tensor: &Tensor) -> Vec<i32> {
    indices(tensor.shape())
        .iter()
        .map(|index| tensor.get(index).unwrap())
        .collect()
}

#[track_caller]
pub fn assert_refused<T: std::fmt::Debug>(result: Result<T>, kind: ErrorKind, words: &str) {
    let error = result.unwrap_err();
    assert_eq!(error.kind(), kind, "{error}");
    assert!(error.message().contains(words), "{error:?} lacks {words:?}");
}
