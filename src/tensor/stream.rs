//! A tensor's stream and device, which its storage keeps for every handle. These methods are for
//! this project's bindings, and may change.

use super::handle::Tensor;
use crate::{
    device::{Device, Stream},
    error::{Result, bail},
};

#[doc(hidden)]
impl Tensor {
    /// The stream on which the elements are ready. `None` is the default one.
    pub fn stream(&self) -> Option<i64> {
        self.storage().stream.number()
    }

    /// Refuses a consumer's stream that may run before the elements are ready.
    #[inline]
    pub fn check_stream(&self, consumer: Option<i64>) -> Result<()> {
        let (storage, consumer) = (self.storage(), Stream::new(consumer));
        match consumer == storage.stream {
            true => Ok(()),
            false => storage.stream.admit(consumer, storage.device),
        }
    }

    /// This tensor, known to be ready on `stream`. Other handles keep their own.
    #[inline]
    pub fn ready_on(mut self, stream: Option<i64>) -> Result<Self> {
        let stream = Stream::new(stream);
        if stream != self.storage().stream && !self.device().is_cpu() {
            if !self.storage().is_unique() {
                self = self.in_new_storage(self.device())?;
            }
            // SAFETY: we own the only handle, so nothing else can reach the storage.
            unsafe { (*self.storage_ptr().as_ptr()).stream = stream };
        }
        Ok(self)
    }

    /// Pinned memory as ordinary memory, the one change of device that needs no driver.
    pub fn viewed_on(&self, device: Device) -> Result<Self> {
        let own = self.device();
        if device != Device::CPU || !own.is_host() {
            bail!(
                Unsupported,
                "the tensor is on {own}, and cannot be moved to {device}"
            );
        }
        self.in_new_storage(device)
    }

    /// The same elements, in a storage on `device` that keeps this one alive.
    fn in_new_storage(&self, device: Device) -> Result<Self> {
        let mut desc = self.desc();
        desc.device = device;
        // SAFETY: the share keeps all of these bounds alive, and the new storage has one handle.
        unsafe {
            let tensor = Self::adopt(&desc, None, self.origin(), self.share()?)?;
            (*tensor.storage_ptr().as_ptr()).bounds = self.storage_bounds();
            Ok(tensor)
        }
    }
}
