//! Descriptions of elements in memory: reading them from DLPack's structs, and validating them.

use std::{ffi::c_void, ops::Range, ptr::NonNull, slice};

use dlpark::ffi::{DLManagedTensorVersioned, DLPACK_MAJOR_VERSION, DLTensor};

use super::{
    dtype::DType,
    flags::Flags,
    layout::{self, Span},
};
use crate::{
    device::Device,
    error::{Result, bail},
};

/// A description of elements in memory, not yet validated.
#[derive(Debug, Clone, Copy)]
pub struct Desc<'a> {
    /// The start of the memory, or a device's handle to it.
    pub data: *mut c_void,
    /// The bytes from `data` to the first element.
    pub byte_offset: u64,
    /// Where the memory lives.
    pub device: Device,
    /// The element type.
    pub dtype: DType,
    /// The extent of each axis.
    pub shape: &'a [i64],
    /// The step along each axis, in elements. `None` is row-major.
    pub strides: Option<&'a [i64]>,
    /// Whether the elements are read-only, and whether they are padded.
    pub flags: Flags,
}

impl<'a> Desc<'a> {
    /// Writable row-major elements in ordinary memory.
    #[inline]
    pub fn new(data: *mut c_void, dtype: DType, shape: &'a [i64]) -> Self {
        Self {
            data,
            byte_offset: 0,
            device: Device::CPU,
            dtype,
            shape,
            strides: None,
            flags: Flags::NONE,
        }
    }

    #[inline]
    pub(crate) fn first(&self) -> *mut u8 {
        self.data
            .wrapping_byte_add(self.byte_offset as usize)
            .cast()
    }

    #[inline]
    pub(crate) fn element_bits(&self) -> u32 {
        self.dtype
            .element_bits(self.flags.contains(Flags::SUBBYTE_PADDED))
    }

    /// Checks all that can be checked without knowing the size of the memory. Returns the number
    /// of elements and the addresses that they span.
    #[inline(always)]
    pub(crate) fn validate(&self) -> Result<(i64, Range<usize>)> {
        self.validate_ordinary()
            .map_or_else(|| self.validate_any(), Ok)
    }

    /// The same answer, quickly, for nearly every real tensor: whole bytes, at least one element,
    /// no negative stride, and nothing near a limit. `None` decides nothing.
    #[inline(always)]
    pub(super) fn validate_ordinary(&self) -> Option<(i64, Range<usize>)> {
        if self.device.kind < 1 || self.data.is_null() {
            return None;
        }
        let size = self.dtype.ordinary_size()?;
        let (numel, reach) = layout::measure_ordinary(self.shape, self.strides)?;
        let start = self.data.addr().checked_add(self.byte_offset as usize)?;
        Some((numel, start..start.checked_add(reach as usize * size)?))
    }

    #[inline(never)]
    fn validate_any(&self) -> Result<(i64, Range<usize>)> {
        self.dtype.validate()?;
        let kind = self.device.kind;
        if kind < 1 {
            bail!(
                Invalid,
                "device type is {kind}; DLPack's start at 1, the CPU"
            );
        }
        let Span { numel, start, end } =
            layout::measure(self.shape, self.strides, self.element_bits())?;
        if self.data.is_null() && numel != 0 {
            bail!(Invalid, "data is NULL, but the tensor has {numel} elements");
        }
        let first = self.data.addr().checked_add(self.byte_offset as usize);
        let at = |offset: i64| first?.checked_add_signed(offset as isize);
        match (at(start), at(end)) {
            (Some(start), Some(end)) => Ok((numel, start..end)),
            _ => bail!(
                Invalid,
                "byte_offset {} and strides {:?} overflow the address space from data {:p}",
                self.byte_offset,
                self.strides.unwrap_or_default(),
                self.data
            ),
        }
    }

    /// Reads a `DLTensor`, checking only what is needed to borrow its arrays.
    ///
    /// # Safety
    /// Its shape and strides are NULL, or point to `ndim` values that outlive `'a`.
    #[doc(hidden)]
    #[inline(always)]
    pub unsafe fn from_dlpack(tensor: &DLTensor, flags: Flags) -> Result<Self> {
        let ndim = layout::rank(tensor.ndim)?;
        let DLTensor { shape, strides, .. } = *tensor;
        if ndim == 0 {
            return Ok(Self::with_arrays(tensor, flags, &[], None));
        } else if shape.is_null() {
            bail!(Invalid, "shape is NULL, but ndim is {}", tensor.ndim);
        } else if !shape.is_aligned() || !strides.is_aligned() {
            bail!(
                Invalid,
                "shape {:p} or strides {:p} is not aligned to 8 bytes",
                tensor.shape,
                tensor.strides
            );
        }
        // SAFETY: it is neither NULL nor misaligned, and the caller vouches for its length.
        let array = |start: *mut i64| unsafe { slice::from_raw_parts(start, ndim) };
        let strides = (!strides.is_null()).then(|| array(strides));
        Ok(Self::with_arrays(tensor, flags, array(shape), strides))
    }

    #[inline(always)]
    pub(super) fn with_arrays(
        tensor: &DLTensor,
        flags: Flags,
        shape: &'a [i64],
        strides: Option<&'a [i64]>,
    ) -> Self {
        Self {
            data: tensor.data,
            byte_offset: tensor.byte_offset,
            device: Device {
                kind: tensor.device.device_type.0.cast_signed(),
                id: tensor.device.device_id,
            },
            dtype: DType::new(tensor.dtype.code.0, tensor.dtype.bits, tensor.dtype.lanes),
            shape,
            strides,
            flags,
        }
    }

    /// Reads any producer's versioned tensor.
    ///
    /// # Safety
    /// `managed` points to a DLPack tensor of any version, which outlives `'a`.
    #[inline(always)]
    pub(crate) unsafe fn from_versioned(
        managed: NonNull<DLManagedTensorVersioned>,
    ) -> Result<Self> {
        // SAFETY: DLPack keeps the version in its place in every version.
        let version = unsafe { (*managed.as_ptr()).version };
        if version.major != DLPACK_MAJOR_VERSION {
            let (major, minor) = (version.major, version.minor);
            bail!(
                Unsupported,
                "the tensor has DLPack version {major}.{minor}; only major version {DLPACK_MAJOR_VERSION} is supported"
            );
        }
        // SAFETY: the major version is ours, so the rest of the struct is as we declare it.
        let managed = unsafe { managed.as_ref() };
        let flags = Flags::from_bits_truncate(managed.flags.bits());
        // SAFETY: a DLPack tensor's arrays live as long as it does.
        unsafe { Self::from_dlpack(&managed.dl_tensor, flags) }
    }
}
