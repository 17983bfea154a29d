//! Reading and writing one element, which other threads may be reading and writing too.
//!
//! An element is cut into the widest aligned words that its address and size allow, so all accesses
//! to it agree on their widths. Relaxed loads of these sizes work on read-only memory as well.

use std::sync::atomic::{AtomicU8, AtomicU16, AtomicU32, AtomicU64, Ordering::Relaxed};

/// Calls `visit` with the address, width and first bit of each word.
#[inline(always)]
fn each_word(start: *mut u8, len: usize, mut visit: impl FnMut(*mut u8, usize, usize)) {
    let shift = (start.addr() | len | 8).trailing_zeros();
    if len == 1 << shift {
        return visit(start, len, 0);
    }
    for at in (0..len >> shift).map(|word| word << shift) {
        visit(start.wrapping_add(at), 1 << shift, 8 * at);
    }
}

/// # Safety
/// The `len` bytes at `start`, at most 16, are initialised and can be read.
#[inline]
pub(super) unsafe fn load(start: *mut u8, len: usize) -> u128 {
    let mut bits = 0;
    // SAFETY: each word is aligned to its width, and lies in those bytes.
    each_word(start, len, |word, width, first| unsafe {
        let value: u128 = match width {
            8 => (*word.cast::<AtomicU64>()).load(Relaxed).into(),
            4 => (*word.cast::<AtomicU32>()).load(Relaxed).into(),
            2 => (*word.cast::<AtomicU16>()).load(Relaxed).into(),
            _ => (*word.cast::<AtomicU8>()).load(Relaxed).into(),
        };
        bits |= value << first;
    });
    bits
}

/// # Safety
/// The `len` bytes at `start`, at most 16, can be written.
#[inline]
pub(super) unsafe fn store(start: *mut u8, len: usize, bits: u128) {
    // SAFETY: each word is aligned to its width, and lies in those bytes.
    each_word(start, len, |word, width, first| unsafe {
        let value = bits >> first;
        match width {
            8 => AtomicU64::from_ptr(word.cast()).store(value as u64, Relaxed),
            4 => AtomicU32::from_ptr(word.cast()).store(value as u32, Relaxed),
            2 => AtomicU16::from_ptr(word.cast()).store(value as u16, Relaxed),
            _ => AtomicU8::from_ptr(word).store(value as u8, Relaxed),
        }
    });
}
