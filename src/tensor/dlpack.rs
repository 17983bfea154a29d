//! DLPack in and out. Imports are liberal (NULL strides, offsets, no deleter); exports are strict.

use std::{
    alloc::{self, Layout},
    mem::ManuallyDrop,
    ptr::{self, NonNull},
    slice,
};

use dlpark::{
    DlpackFlags, Managed, ManagedTensorBase,
    ffi::{DLManagedTensor, DLManagedTensorVersioned, DLPACK_MAJOR_VERSION, DLTensor},
};

use super::{
    desc::Desc,
    flags::Flags,
    handle::{self, Tensor},
    storage::{Origin, Storage},
};
use crate::error::{Result, bail, error};

/// A legacy header, and the handle whose shape and strides it points to.
#[repr(C)]
struct LegacyExport(DLManagedTensor, Tensor);

#[inline(never)]
unsafe extern "C" fn legacy_deleter(managed: *mut DLManagedTensor) {
    if !managed.is_null() {
        // SAFETY: `into_legacy` allocated it as a box would, and a deleter is called once.
        drop(unsafe { Box::from_raw(managed.cast::<LegacyExport>()) });
    }
}

impl Tensor {
    /// Takes over any producer's tensor, after validating it. One of ours comes back as it is.
    ///
    /// # Safety
    /// `managed` is NULL, or a DLPack tensor that the caller owns and whose deleter may be called on
    /// any thread. Until then its memory is as [`Tensor::wrap`] asks. It is consumed even on failure.
    #[inline]
    pub unsafe fn import(managed: *mut DLManagedTensorVersioned) -> Result<Self> {
        // SAFETY: the conditions are the caller's. The rank is read only in a version that we know.
        unsafe {
            if managed.is_null() || (*managed).version.major != DLPACK_MAJOR_VERSION {
                return Self::import_any(managed);
            }
            match (*managed).dl_tensor.ndim {
                1 => Self::import_ordinary::<1>(managed),
                2 => Self::import_ordinary::<2>(managed),
                3 => Self::import_ordinary::<3>(managed),
                4 => Self::import_ordinary::<4>(managed),
                _ => Self::import_any(managed),
            }
        }
    }

    /// An import with its loops unrolled and no errors to describe, which is several times shorter.
    /// It leaves anything unusual to [`Self::import_any`].
    ///
    /// # Safety
    /// As for [`Tensor::import`], and the tensor has our major version and rank `N`.
    #[inline(never)]
    unsafe fn import_ordinary<const N: usize>(
        managed: *mut DLManagedTensorVersioned,
    ) -> Result<Self> {
        // SAFETY: the caller hands over a live tensor, whose arrays are read only once they are
        // known to be there. `owner` keeps them alive, and calls the deleter once on every path.
        unsafe {
            let present = |array: *mut i64| !array.is_null() && array.is_aligned();
            let DLTensor { shape, strides, .. } = (*managed).dl_tensor;
            if !present(shape) || !present(strides) || Self::recognise(managed).is_some() {
                return Self::import_any(managed);
            }
            // Reading it again after the allocation is cheaper than keeping it in registers.
            let desc = || {
                let tensor = &(*managed).dl_tensor;
                Desc::with_arrays(
                    tensor,
                    Flags::from_bits_truncate((*managed).flags.bits()),
                    slice::from_raw_parts(tensor.shape, N),
                    Some(slice::from_raw_parts(tensor.strides, N)),
                )
            };
            let Some((numel, bounds)) = desc().validate_ordinary() else {
                return Self::import_any(managed);
            };
            let owner = Managed::from_raw(managed).unwrap_unchecked();
            let (origin, device) = (Origin::Imported, desc().device);
            let storage = Storage::owned_by(owner, bounds, origin, device, handle::size(N))?;
            Ok(Self::first::<true>(storage, &desc(), numel))
        }
    }

    /// # Safety
    /// As for [`Tensor::import`].
    #[inline(never)]
    unsafe fn import_any(managed: *mut DLManagedTensorVersioned) -> Result<Self> {
        let Some(pointer) = NonNull::new(managed) else {
            bail!(Invalid, "the tensor to import is NULL");
        };
        // SAFETY: the caller hands over a live tensor, so nobody else reads its flags. `owner` keeps
        // the description and the memory alive, and calls the deleter once on every path.
        unsafe {
            if let Some(ours) = Self::recognise(managed) {
                (*managed).flags.remove(DlpackFlags::IS_COPIED);
                return Ok(ManuallyDrop::into_inner(ours));
            }
            let desc = Desc::from_versioned(pointer);
            // dlpark refuses only another major version, which `desc` names. It calls the deleter.
            let owner = Managed::from_raw(managed);
            let desc = desc?;
            let owner = owner.map_err(|cause| error!(Unsupported, "{cause}"))?;
            Self::adopt(&desc, None, Origin::Imported, owner)
        }
    }

    /// Takes over a tensor in the struct from before DLPack 1.0. It has no flags, so it is writable.
    ///
    /// # Safety
    /// As for [`Tensor::import`].
    pub unsafe fn import_legacy(managed: *mut DLManagedTensor) -> Result<Self> {
        // SAFETY: the caller hands over a live tensor. `owner` keeps the description and the memory
        // alive, and calls the deleter once on every path.
        unsafe {
            let owner = Managed::from_raw(managed)
                .map_err(|_| error!(Invalid, "the tensor to import is NULL"))?;
            let desc = Desc::from_dlpack(owner.tensor(), Flags::NONE)?;
            Self::adopt(&desc, None, Origin::Imported, owner)
        }
    }

    /// Hands the tensor to a consumer of the struct from before DLPack 1.0, which must call its
    /// deleter once. That struct has no flags, so padded elements are refused, and so is a
    /// read-only tensor unless `drop_read_only` is set.
    pub fn into_legacy(self, drop_read_only: bool) -> Result<*mut DLManagedTensor> {
        if self.flags().contains(Flags::SUBBYTE_PADDED) {
            bail!(
                Unsupported,
                "the {} elements are padded, which legacy DLPack cannot say",
                self.dtype()
            );
        }
        if self.is_read_only() && !drop_read_only {
            bail!(
                ReadOnly,
                "the tensor is read-only, which legacy DLPack cannot say"
            );
        }
        // SAFETY: the size is not zero. `Box::new` would abort where this reports.
        let place = unsafe { alloc::alloc(Layout::new::<LegacyExport>()) }.cast::<LegacyExport>();
        if place.is_null() {
            bail!(NoMemory, "cannot allocate a tensor handle");
        }
        let mut dl_tensor = self.header().dl_tensor;
        if self.numel() == 0 {
            (dl_tensor.data, dl_tensor.byte_offset) = (ptr::null_mut(), 0);
        }
        let managed = DLManagedTensor::from_parts(dl_tensor, place.cast(), Some(legacy_deleter));
        // SAFETY: the allocation is new, and has this type's layout.
        unsafe { place.write(LegacyExport(managed, self)) };
        Ok(place.cast())
    }
}
