//! A small copy allocates nothing.

use std::{
    alloc::{GlobalAlloc, Layout, System},
    cell::Cell,
};

use dlferry::{DType, Scaling, Tensor, copy, copy_scaled};

use crate::{counting, reversed};

thread_local! {
    static ALLOCATIONS: Cell<usize> = const { Cell::new(0) };
}

struct Counted;

// SAFETY: it is the system's allocator, with a count.
unsafe impl GlobalAlloc for Counted {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: the conditions are the caller's.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: the conditions are the caller's.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counted = Counted;

#[test]
fn a_small_copy_allocates_nothing() {
    let mut copies = Vec::new();
    for shape in [[3, 2], [200, 200], [10_000, 3]] {
        let src = counting(&shape);
        for src in [src.transpose(0, 1).unwrap(), reversed(&src, 1), src] {
            for dtype in [DType::INT32, DType::BFLOAT16, DType::INT4] {
                copies.push((Tensor::empty(dtype, src.shape()).unwrap(), src.clone()));
            }
        }
    }
    let square = counting(&[30, 30]);
    copies.push((square.transpose(0, 1).unwrap(), square.clone()));
    copies.push((
        square.as_strided(&[3, 2], &[2, 3], 0).unwrap(),
        counting(&[2]),
    ));

    let (large, row) = (counting(&[200, 200]), counting(&[200]));
    let before = ALLOCATIONS.get();
    assert_ne!(before, 0);
    copies.iter().for_each(|(dst, src)| copy(dst, src).unwrap());
    copy_scaled(&large, &large, &Scaling::new().scale(0.5).shift(&row)).unwrap();
    assert_eq!(ALLOCATIONS.get(), before);
}
