//! Putting objects: reserve under the lock, fill without it, and seal under it again.

use std::{collections::HashSet, mem, time::Duration};

use super::{
    PutOptions, Store,
    client::{Client, Pin},
    extent::{self, Blueprint},
    fault,
    format::{ALIGN, UNSEALED},
    stored::{Hold, Stored},
};
use crate::{
    DType, Device, Flags, Tensor,
    error::{Error, Result, bail, error},
    tensor::{Strided, layout},
    wait::Deadline,
};

/// The largest tensor that is copied without a plan.
const SMALL: usize = 64 << 10;

/// The pin of a put in progress. Its client does not count it, so that a child which another thread
/// forks does not inherit a pin that nothing there would release.
struct Reservation<'a> {
    client: &'a Client,
    ticket: u64,
    seat: u32,
    slot: u32,
    offset: u64,
}

impl Drop for Reservation<'_> {
    fn drop(&mut self) {
        if self.client.ticket() == self.ticket {
            self.client.clear_bit(self.slot, self.seat);
            self.client.after_unpin(self.slot);
        }
    }
}

fn inherited(key: &str) -> Error {
    error!(
        Invalid,
        "{key:?} was created before this process was forked; only its creator can seal it"
    )
}

/// Copies a tensor's elements, in row-major order.
///
/// # Safety
/// `start` is writable for `source.nbytes()`, and nothing else uses that memory.
#[inline]
unsafe fn write(start: *mut u8, source: &Strided<'_>) -> Result<()> {
    // Planning a copy costs more than a small one does.
    let nbytes = source.nbytes() as usize;
    if (1..=SMALL).contains(&nbytes) && layout::is_contiguous(source.shape, source.strides) {
        // SAFETY: the source is compact and readable, and the caller gave room for it elsewhere.
        unsafe { start.copy_from_nonoverlapping(source.first, nbytes) };
        return Ok(());
    }
    let strides = layout::row_major(source.shape);
    let target = Strided {
        first: start,
        device: Device::CPU,
        flags: source.flags.without(Flags::READ_ONLY),
        strides: &strides,
        ..*source
    };
    if source.numel != 0 && !source.element_bits().is_multiple_of(8) {
        // Packed elements may leave bits of the last byte alone.
        // SAFETY: the caller gave room for it.
        unsafe { start.add(nbytes - 1).write(0) };
    }
    crate::copy::copy_strided(&target, source)
}

impl Store {
    /// Copies a tensor into the store, once, whatever its strides. When this returns it is visible
    /// to every client, and until then to none.
    #[inline]
    pub fn put(&self, key: &str, tensor: &Tensor, options: &PutOptions<'_>) -> Result<()> {
        self.put_strided(key, &tensor.strided(), options)
    }

    pub(crate) fn put_strided(
        &self,
        key: &str,
        source: &Strided<'_>,
        options: &PutOptions<'_>,
    ) -> Result<()> {
        let key = self.client.region.hashed(key)?;
        source.check_readable("the tensor")?;
        let Strided {
            dtype,
            flags,
            shape,
            ..
        } = *source;
        let blueprint = Blueprint::tensor(key, dtype, flags, shape, source.nbytes(), options);
        // SAFETY: the extent starts with room for these elements.
        self.put_with(&blueprint, options, |start| unsafe { write(start, source) })
    }

    /// Copies named tensors into the store as one object.
    pub fn put_bundle(
        &self,
        key: &str,
        members: &[(&str, &Tensor)],
        options: &PutOptions<'_>,
    ) -> Result<()> {
        let key = self.client.region.hashed(key)?;
        let Ok(count @ 1..) = u32::try_from(members.len()) else {
            bail!(
                Invalid,
                "{:?} has {} members; a bundle needs at least 1",
                key.text,
                members.len()
            );
        };
        let (mut names, mut offsets, mut directory) = (HashSet::new(), Vec::new(), Vec::new());
        let (mut end, mut nbytes) = (0u64, 0u64);
        for &(name, tensor) in members {
            if name.contains('\0') {
                bail!(Invalid, "the member name {name:?} contains a NUL");
            }
            if !names.insert(name) {
                bail!(Invalid, "two members are named {name:?}");
            }
            (tensor.strided().check_readable("the tensor"))
                .map_err(|error| error.context(format_args!("member {name:?}")))?;
            let offset = end.checked_next_multiple_of(ALIGN).unwrap_or(u64::MAX);
            let (dtype, flags) = (tensor.dtype(), tensor.flags());
            extent::encode(&mut directory, name, offset, dtype, flags, tensor.shape());
            offsets.push(offset);
            end = offset.saturating_add(tensor.nbytes());
            nbytes = nbytes.saturating_add(tensor.nbytes());
        }
        let blueprint = Blueprint::bundle(key, count, nbytes, end, directory, options);
        self.put_with(&blueprint, options, |start| {
            members
                .iter()
                .zip(offsets)
                .try_for_each(|((_, tensor), offset)| {
                    // SAFETY: the extent has room for each member at its offset.
                    unsafe { write(start.add(offset as usize), &tensor.strided()) }
                })
        })
    }

    #[inline]
    fn put_with(
        &self,
        blueprint: &Blueprint<'_>,
        options: &PutOptions<'_>,
        fill: impl FnOnce(*mut u8) -> Result<()>,
    ) -> Result<()> {
        let client: &Client = &self.client;
        let deadline = Deadline::new(options.timeout, self.interrupt.as_ref());
        let reserved = client.reserve(blueprint, options.replace, &deadline, |table, slot| {
            let (seat, offset) = (client.seat()?, table.record(slot)?.offset.get());
            client.set_bit(slot, seat);
            let ticket = client.ticket();
            Ok(Reservation {
                client,
                ticket,
                seat,
                slot,
                offset,
            })
        })?;
        let start = self.prepare(blueprint, reserved.offset);
        fill(start)?;
        fault::point();

        let table = client.lock(&deadline)?;
        if client.ticket() != reserved.ticket {
            return Err(inherited(blueprint.key.text));
        }
        table.seal(reserved.slot, options.replace)?;
        // Under the lock, since another thread's get would share this bit.
        client.clear_bit(reserved.slot, reserved.seat);
        mem::forget(reserved);
        Ok(())
    }

    /// Writes all but the data of an extent that was just reserved, and returns its address.
    #[inline]
    fn prepare(&self, blueprint: &Blueprint<'_>, offset: u64) -> *mut u8 {
        self.client.populate(offset, blueprint.size);
        let start = self.client.region.for_writing(offset);
        // SAFETY: the extent is backed, has the blueprint's size, and is pinned and unsealed.
        unsafe { blueprint.write_trailer(start) };
        start
    }

    /// A writable row-major tensor inside the store, whose contents are unspecified. Nobody else
    /// sees it until [`Self::seal`]. If it is dropped first, or its process dies, it never appears.
    pub fn create(
        &self,
        key: &str,
        dtype: DType,
        shape: &[i64],
        options: &PutOptions<'_>,
    ) -> Result<Tensor> {
        let key = self.client.region.hashed(key)?;
        dtype.validate()?;
        let nbytes = layout::measure(shape, None, dtype.element_bits(false))?.end as u64;
        let blueprint = Blueprint::tensor(key, dtype, Flags::NONE, shape, nbytes, options);
        let deadline = Deadline::new(options.timeout, self.interrupt.as_ref());
        let replace = options.replace;
        let (extent, pin) =
            (self.client).reserve(&blueprint, replace, &deadline, |table, slot| {
                let extent = table.extent(table.record(slot)?)?;
                Ok((extent, Pin::new(&self.client, table, slot)?))
            })?;
        let start = self.prepare(&blueprint, extent.offset);
        let ticket = self.client.ticket();
        Stored::created(
            start,
            extent,
            Hold::Created {
                pin,
                ticket,
                replace,
            },
            dtype,
            shape,
        )
    }

    /// Makes a tensor from [`Self::create`] visible. Its handles become read-only, and what was
    /// exported from it must no longer be written.
    ///
    /// A key is not reserved meanwhile: if another client sealed it first, this is
    /// [`Exists`](crate::ErrorKind::Exists), unless the tensor was created to replace.
    pub fn seal(&self, tensor: &Tensor) -> Result<()> {
        let Some(
            stored @ Stored {
                hold:
                    Hold::Created {
                        pin,
                        ticket,
                        replace,
                    },
                ..
            },
        ) = Stored::of(tensor)
        else {
            bail!(
                Invalid,
                "the tensor cannot be sealed: a store did not create it"
            );
        };
        let client = &pin.client;
        if client.region.identity != self.client.region.identity {
            bail!(
                Invalid,
                "{:?} was created in store {:?}, not in {:?}",
                stored.key(),
                client.place.name,
                self.name()
            );
        }
        let table = client.lock(&Deadline::new(
            Some(Duration::ZERO),
            self.interrupt.as_ref(),
        ))?;
        if client.ticket() != *ticket {
            return Err(inherited(stored.key()));
        }
        if pin.record().state() != UNSEALED {
            bail!(Invalid, "{:?} is sealed already", stored.key());
        }
        table.seal(pin.slot, *replace)?;
        tensor.freeze();
        Ok(())
    }
}
