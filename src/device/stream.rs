//! Streams, numbered as the array API numbers them, and which may use a tensor that is ready on one.

use super::id::Device;
use crate::error::{Result, bail};

/// A queue of work on a device.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Stream(i64);

impl Stream {
    /// The array API's `None`. No device has a stream of this number.
    pub const DEFAULT: Self = Self(i64::MIN);
    /// The stream of a consumer that does its own ordering.
    const UNORDERED: Self = Self(-1);

    #[inline]
    pub fn new(number: Option<i64>) -> Self {
        number.map_or(Self::DEFAULT, Self)
    }

    pub fn number(self) -> Option<i64> {
        (self != Self::DEFAULT).then_some(self.0)
    }

    /// This stream under its own number, on the devices whose default stream has one.
    fn resolved(self, device: Device) -> Self {
        match (self, device.kind) {
            (Self::DEFAULT, Device::CUDA | Device::CUDA_MANAGED) => Self(1),
            (Self::DEFAULT, Device::ROCM) => Self(0),
            _ => self,
        }
    }

    /// Refuses a `consumer` that may run ahead of this stream: ordering it needs the device's driver.
    #[cold]
    pub fn admit(self, consumer: Self, device: Device) -> Result<()> {
        if consumer != Self::UNORDERED && consumer.resolved(device) != self.resolved(device) {
            let name = |stream: Self| stream.number().map_or("None".into(), |n| n.to_string());
            let (theirs, ours) = (name(consumer), name(self));
            bail!(
                Unsupported,
                "stream is {theirs}, but the tensor on {device} was imported for stream {ours}; \
                 pass that, or -1 to order the work yourself"
            );
        }
        Ok(())
    }
}
