//! Typed access to single elements.

use super::{DType, Tensor};
use crate::error::{Result, bail};

mod sealed {
    pub trait Sealed: Sized {
        /// What is read from memory, which another runtime may have filled with any bits.
        type Stored;
        fn from_stored(stored: Self::Stored) -> Self;
    }
}

/// A Rust type that is a tensor's element type.
pub trait Element: sealed::Sealed + Copy + Send + Sync + 'static {
    /// The matching dtype.
    const DTYPE: DType;
}

macro_rules! numbers {
    ($($type:ty => $dtype:ident),*) => {$(
        impl sealed::Sealed for $type {
            type Stored = Self;
            fn from_stored(stored: Self) -> Self {
                stored
            }
        }
        impl Element for $type {
            const DTYPE: DType = DType::$dtype;
        }
    )*};
}

numbers! {
    i8 => INT8, i16 => INT16, i32 => INT32, i64 => INT64,
    u8 => UINT8, u16 => UINT16, u32 => UINT32, u64 => UINT64,
    f32 => FLOAT32, f64 => FLOAT64, [f32; 2] => COMPLEX64, [f64; 2] => COMPLEX128
}

impl sealed::Sealed for bool {
    type Stored = u8;
    fn from_stored(stored: u8) -> Self {
        stored != 0
    }
}

impl Element for bool {
    const DTYPE: DType = DType::BOOL;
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

    fn address_of<T: Element>(&self, index: &[i64]) -> Result<*mut T> {
        self.check_element::<T>()?;
        let offset = self.strided().offset_of(index)?;
        Ok(self.data().cast::<T>().wrapping_offset(offset as isize))
    }

    /// The element at `index`, whose negative entries count from the end.
    pub fn get<T: Element>(&self, index: &[i64]) -> Result<T> {
        self.strided().check_readable("the tensor")?;
        let address = self.address_of::<T>(index)?;
        // SAFETY: the device, type and index were checked, and any bits are a valid `Stored`.
        Ok(T::from_stored(unsafe {
            address.cast::<T::Stored>().read_unaligned()
        }))
    }

    /// Writes the element at `index`, whose negative entries count from the end.
    pub fn set<T: Element>(&self, index: &[i64], value: T) -> Result<()> {
        self.strided().check_writable("the tensor")?;
        let address = self.address_of::<T>(index)?;
        // SAFETY: the device, the flags, the type and the index were checked.
        unsafe { address.write_unaligned(value) };
        Ok(())
    }
}
