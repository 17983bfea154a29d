//! Opening, creating and destroying stores.
//!
//! A store gets its name only once it is whole and its creator is a client, so no opener sees half
//! of one, and a creator that is killed leaves nothing.

use std::{
    fs::{self, File},
    io,
    mem::offset_of,
    sync::{Arc, atomic::Ordering},
    thread,
    time::{Duration, Instant},
};

use super::{
    OpenOptions, Store, fault,
    fork::Attachment,
    format::{ALIGN, FIRST_SLOTS, Geometry, Header, Seat},
    place::{self, Place},
    preamble::{MAX_CAPACITY, MAX_CLIENTS, MAX_OBJECTS, Preamble},
    region::Region,
};
use crate::{
    error::{Error, Result, bail, error},
    sys::{atomic_file::AtomicFile, file, process, space},
    wait::Deadline,
};

impl Store {
    /// Opens the store with a plain name, which is in the system's shared memory, or at a path,
    /// which is any name that has a `/`.
    pub fn open(name: &str, options: &OpenOptions) -> Result<Self> {
        Place::new(name)
            .and_then(|place| Self::open_at(&place, options))
            .map_err(|error| error.context(format_args!("store {name:?}")))
    }

    /// Creates a store with a unique name, which goes away with its last client.
    pub fn temporary(options: &OpenOptions) -> Result<Self> {
        let options = options.clone().create(true).temporary(true);
        Place::unique()
            .and_then(|place| Self::open_at(&place, &options))
            .map_err(|error| error.context("a temporary store"))
    }

    /// Deletes a store's name. Its clients keep working, and its memory goes with the last of them.
    /// A file that is not a store is left alone.
    pub fn destroy(name: &str) -> Result<()> {
        let destroy = || {
            let place = Place::new(name)?;
            place.open()?.ok_or_else(|| missing(&place))?;
            fs::remove_file(&place.path).map_err(|cause| Error::io("cannot delete it", &cause))
        };
        destroy().map_err(|error| error.context(format_args!("store {name:?}")))
    }

    fn open_at(place: &Place, options: &OpenOptions) -> Result<Self> {
        let wanted = preamble(options)?;
        // A fuzzer opens stores without pause, and must leave those of other processes alone.
        if !cfg!(fuzzing) {
            place::sweep();
        }
        let deadline = Deadline::new(Some(Duration::ZERO), options.interrupt.as_ref());
        let (started, creates) = (Instant::now(), options.create || options.create_new);
        loop {
            let client = match place.open()? {
                Some((file, start)) => {
                    let found = Preamble::decode(&start)?;
                    let stale = found.boot_id != wanted.boot_id;
                    if stale && !creates {
                        bail!(
                            Format,
                            "it is left from before the machine last started, and a store is not \
                             durable; create it again"
                        );
                    }
                    match is_in_force(place, &file, found, stale)? {
                        false => None,
                        true if options.create_new => bail!(Exists, "it already exists"),
                        true => join(place, file, found, &deadline)?,
                    }
                }
                None if creates => create(place, wanted, options.permissions, &deadline)?,
                None => return Err(missing(place)),
            };
            if let Some(client) = client {
                return Ok(Self {
                    client: Arc::new(client),
                    interrupt: options.interrupt.clone(),
                });
            }
            if started.elapsed() > super::wait::lock_limit(&deadline) {
                bail!(Timeout, "another process keeps {:?} locked", place.path);
            }
            deadline.ask(false)?;
            thread::sleep(Duration::from_micros(200));
        }
    }
}

fn missing(place: &Place) -> Error {
    error!(NotFound, "it does not exist: there is no {:?}", place.path)
}

/// The preamble of a store made with these options.
fn preamble(options: &OpenOptions) -> Result<Preamble> {
    for (name, value, limit) in [
        ("capacity", options.capacity, MAX_CAPACITY),
        ("max_objects", options.max_objects, MAX_OBJECTS),
        (
            "max_clients",
            options.max_clients.into(),
            MAX_CLIENTS.into(),
        ),
    ] {
        match value {
            0 => bail!(Invalid, "{name} is 0; it must be at least 1"),
            _ if value > limit => bail!(Limit, "{name} is {value}; the limit is {limit}"),
            _ => {}
        }
    }
    if options.permissions & !0o177 != 0o600 {
        bail!(
            Invalid,
            "permissions is {:#o}; it must include 0o600 and be at most 0o777",
            options.permissions
        );
    }
    Ok(Preamble {
        temporary: options.temporary,
        boot_id: process::boot_id()
            .map_err(|cause| error!(Unsupported, "cannot read the boot id: {cause}"))?,
        max_clients: options.max_clients,
        capacity: options.capacity.next_multiple_of(ALIGN),
        max_objects: options.max_objects,
        seed: process::random().map_err(|cause| Error::io("cannot draw a seed", &cause))?,
    })
}

fn refuse_network(file: &File) -> Result<()> {
    match file::network_file_system(file) {
        Ok(None) => Ok(()),
        Ok(Some(name)) => bail!(
            Unsupported,
            "it is on {name}; a store needs a local file system"
        ),
        Err(cause) => Err(Error::io("cannot identify its file system", &cause)),
    }
}

fn attach(place: &Place, region: Region, deadline: &Deadline<'_>) -> Result<Option<Attachment>> {
    let Some(client) = Attachment::new(place.clone(), region)? else {
        return Ok(None);
    };
    let seat = client.claim_seat(client.ticket(), deadline)?;
    client.seat.store(seat, Ordering::Relaxed);
    Ok(Some(client))
}

/// Whether an existing file can be joined. One that is stale or abandoned is deleted instead.
fn is_in_force(place: &Place, file: &File, found: Preamble, stale: bool) -> Result<bool> {
    refuse_network(file)?;
    let gone = (stale || found.temporary)
        && (place.discard(file))
            .map_err(|cause| Error::io("cannot delete the abandoned store", &cause))?;
    Ok(!gone && !stale)
}

/// Becomes a client of an existing file. `None` if it went away, and the caller should look again.
fn join(
    place: &Place,
    file: File,
    found: Preamble,
    deadline: &Deadline<'_>,
) -> Result<Option<Attachment>> {
    let client = attach(place, Region::map(file, found)?, deadline)?;
    Ok(client.filter(|client| file::is_linked(&client.region.file)))
}

/// Makes a store and becomes its client. `None` if another process got there first.
fn create(
    place: &Place,
    preamble: Preamble,
    permissions: u32,
    deadline: &Deadline<'_>,
) -> Result<Option<Attachment>> {
    let failed = |cause| Error::io(format_args!("cannot create {:?}", place.path), &cause);
    let geometry = Geometry::new(&preamble);
    let mut new = AtomicFile::sparse(place.folder(), geometry.len, permissions).map_err(failed)?;
    refuse_network(new.file())?;
    initialise(&new, &preamble, &geometry).map_err(failed)?;
    let region = Region::map(new.file().try_clone().map_err(failed)?, preamble)?;
    let Some(client) = attach(place, region, deadline)? else {
        return Ok(None);
    };
    fault::point();
    match new.publish(&place.path, false) {
        Ok(()) => {
            fault::point();
            Ok(Some(client))
        }
        Err(cause) if cause.kind() == io::ErrorKind::AlreadyExists => Ok(None),
        Err(cause) => Err(failed(cause)),
    }
}

/// Zeros are an empty store, but for the preamble and the counts of records.
fn initialise(new: &AtomicFile, preamble: &Preamble, geometry: &Geometry) -> io::Result<()> {
    let file = new.file();
    let slots = FIRST_SLOTS.min(geometry.max_slots);
    let seats = u64::from(preamble.max_clients) * size_of::<Seat>() as u64;
    space::reserve(file, 0..geometry.seats_at + seats)?;
    for range in geometry.table_ranges(0, slots) {
        fault::point();
        space::reserve(file, range)?;
    }
    new.write_at(&preamble.encode(), 0)?;
    for (field, count) in [
        (offset_of!(Header, slots_backed), slots),
        (offset_of!(Header, slots_used), 1),
    ] {
        fault::point();
        new.write_at(&count.to_le_bytes(), (Preamble::SIZE + field) as u64)?;
    }
    Ok(())
}
