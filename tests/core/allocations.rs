//! What making a handle costs, counted by the allocator.

use std::{
    alloc::{GlobalAlloc, Layout, System},
    cell::Cell,
};

use dlferry::{DType, Desc, Tensor};

thread_local! {
    static CALLS: Cell<(usize, usize)> = const { Cell::new((0, 0)) };
}

/// What a new block starts with, in place of what its last user left there.
const STALE: u8 = 0xAB;

struct Counting;

// SAFETY: every call goes to the system's allocator, and a new block may hold anything.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        CALLS.set((CALLS.get().0 + 1, CALLS.get().1));
        // SAFETY: the conditions are the caller's, and the block has that size.
        unsafe {
            let block = System.alloc(layout);
            if !block.is_null() {
                block.write_bytes(STALE, layout.size().min(1 << 16));
            }
            block
        }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        CALLS.set((CALLS.get().0, CALLS.get().1 + 1));
        // SAFETY: the conditions are the caller's.
        unsafe { System.dealloc(block, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

#[test]
fn each_handle_is_one_allocation_and_one_free() {
    let base = Tensor::zeros(DType::INT32, &[3, 2]).unwrap();
    let desc = Desc::new(base.data().cast(), DType::INT32, &[6]);
    let makers: [&dyn Fn() -> dlferry::Result<Tensor>; 6] = [
        &|| Tensor::empty(DType::FLOAT64, &[3, 2]),
        // SAFETY: `base` outlives the wrapper.
        &|| unsafe { Tensor::wrap(&desc, None, 7u64) },
        &|| base.share(),
        &|| base.select(0, 1),
        &|| base.transpose(0, 1),
        &|| base.reshape(&[-1]),
    ];
    for make in makers {
        CALLS.set((0, 0));
        drop(make().unwrap());
        assert_eq!(CALLS.get(), (1, 1));
    }
}

#[test]
fn allocations_are_aligned_and_zeros_are_zero() {
    for extent in [0, 1, 63, 4096, 5 << 20] {
        let tensor = Tensor::zeros(DType::UINT8, &[extent]).unwrap();
        assert_eq!(tensor.data().addr() % 64, 0);
        assert_eq!(tensor.to_vec::<u8>().unwrap(), vec![0; extent as usize]);
    }
}

#[test]
fn an_empty_tensor_never_shows_what_its_memory_held() {
    for extent in [1, 63, 4096, 5 << 20] {
        let tensor = Tensor::empty(DType::UINT8, &[extent]).unwrap();
        assert!(!tensor.to_vec::<u8>().unwrap().contains(&STALE));
    }
}

#[test]
fn an_import_of_rank_four_reuses_the_block_of_the_last() {
    let base = Tensor::zeros(DType::INT32, &[2, 3, 4, 5]).unwrap();
    let import = || {
        // SAFETY: `base` outlives the copied header, which has no deleter, and that the import.
        unsafe {
            let mut foreign = base.as_raw().read();
            foreign.deleter = None;
            drop(Tensor::import(&raw mut foreign).unwrap());
        }
    };
    import();
    CALLS.set((0, 0));
    import();
    assert_eq!(CALLS.get(), (0, 0));
}
