//! A tensor's stream and device, which its storage keeps for every handle. These methods are for
//! this project's bindings, and may change.

use super::{
    desc::Desc,
    handle::{self, Tensor},
    storage::Storage,
};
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

    /// This tensor, known to be ready on `stream` if one is named. Other handles keep their own.
    pub fn ready_on(self, stream: Option<i64>) -> Result<Self> {
        let (storage, device) = (self.storage(), self.device());
        if stream.is_none() || device.is_cpu() || stream == self.stream() {
            return Ok(self);
        }
        let sole = match storage.is_unique() {
            true => self,
            false => self.in_new_storage(device)?,
        };
        // SAFETY: we own the only handle, so nothing else can reach the storage.
        unsafe { (*sole.storage_ptr().as_ptr()).stream = Stream::new(stream) };
        Ok(sole)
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
        let desc = Desc {
            device,
            ..self.desc()
        };
        let (bounds, size) = (self.storage_bounds(), handle::size(self.ndim()));
        let storage = Storage::owned_by(self.share()?, bounds, self.origin(), device, size)?;
        // SAFETY: the storage is new, and has the bounds in which this valid layout lies.
        Ok(unsafe { Self::first::<false>(storage, &desc, self.numel()) })
    }
}
