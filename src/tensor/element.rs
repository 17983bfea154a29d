//! Typed access to single elements.

use std::mem;

use super::{atomic, dtype::DType, handle::Tensor};
use crate::error::{Result, bail};

mod sealed {
    /// A type of at most 16 bytes, with no padding. But for `bool`, any bits are a value of it.
    pub trait Sealed {}
}

/// A Rust type that is a tensor's element type.
pub trait Element: sealed::Sealed + Copy + Send + Sync + 'static {
    /// The matching dtype.
    const DTYPE: DType;
}

macro_rules! elements {
    ($($type:ty => $dtype:ident),*) => {$(
        impl sealed::Sealed for $type {}
        impl Element for $type {
            const DTYPE: DType = DType::$dtype;
        }
    )*};
}

elements! {
    bool => BOOL, i8 => INT8, i16 => INT16, i32 => INT32, i64 => INT64,
    u8 => UINT8, u16 => UINT16, u32 => UINT32, u64 => UINT64,
    f32 => FLOAT32, f64 => FLOAT64, [f32; 2] => COMPLEX64, [f64; 2] => COMPLEX128
}

impl Tensor {
    /// Refuses a Rust type that is not this tensor's element type.
    pub(crate) fn check_element<T: Element>(&self) -> Result<()> {
        if self.dtype() != T::DTYPE {
            bail!(
                Invalid,
                "the tensor holds {}, not {}",
                self.dtype(),
                T::DTYPE
            );
        }
        Ok(())
    }

    fn address_of<T: Element>(&self, index: &[i64]) -> Result<*mut u8> {
        self.check_element::<T>()?;
        let offset = self.strided().offset_of(index)?;
        Ok(self
            .data()
            .cast::<T>()
            .wrapping_offset(offset as isize)
            .cast())
    }

    /// The element at `index`, whose negative entries count from the end.
    pub fn get<T: Element>(&self, index: &[i64]) -> Result<T> {
        self.strided().check_readable("the tensor")?;
        let address = self.address_of::<T>(index)?;
        // SAFETY: the device, the type and the index were checked.
        let bits = unsafe { atomic::load(address, size_of::<T>()) };
        // Another runtime may have put any byte in a boolean.
        let bits = if T::DTYPE == DType::BOOL {
            bits.min(1)
        } else {
            bits
        };
        // SAFETY: the low bytes come first, and are now a `T`.
        Ok(unsafe { mem::transmute_copy(&bits) })
    }

    /// Writes the element at `index`, whose negative entries count from the end.
    pub fn set<T: Element>(&self, index: &[i64], value: T) -> Result<()> {
        self.strided().check_writable("the tensor")?;
        let address = self.address_of::<T>(index)?;
        let mut bits = 0u128;
        // SAFETY: a `T` fits in the bits. The device, the flags, the type and the index were checked.
        unsafe {
            (&raw mut bits).cast::<T>().write(value);
            atomic::store(address, size_of::<T>(), bits);
        }
        Ok(())
    }
}
