//! Numbers in shared memory, each write to which is a crash point.

use std::{
    iter,
    num::NonZero,
    sync::atomic::{AtomicU32, AtomicU64, Ordering},
};

use crate::store::fault;

macro_rules! field {
    ($name:ident, $atomic:ty, $plain:ty) => {
        /// A number that the store's lock guards. It is atomic because other processes map it.
        #[repr(transparent)]
        pub(crate) struct $name($atomic);

        impl $name {
            #[inline]
            pub fn get(&self) -> $plain {
                self.0.load(Ordering::Relaxed)
            }

            #[inline]
            pub fn set(&self, value: $plain) {
                fault::point();
                self.0.store(value, Ordering::Relaxed);
            }

            /// Adds, and returns the sum.
            #[inline]
            pub fn add(&self, amount: i32) -> $plain {
                let sum = self.get().wrapping_add_signed(amount.into());
                self.set(sum);
                sum
            }
        }
    };
}
field!(U32, AtomicU32, u32);
field!(U64, AtomicU64, u64);

/// The positions of a word's set bits, lowest first.
#[inline]
pub(crate) fn ones(mut word: u64) -> impl Iterator<Item = usize> {
    iter::from_fn(move || {
        let lowest = NonZero::new(word)?.trailing_zeros();
        word &= word - 1;
        Some(lowest as usize)
    })
}
