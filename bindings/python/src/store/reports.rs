//! What a store tells about itself, as read-only records.

use dlferry::{Scalar, store};
use pyo3::{prelude::*, types::PyTuple};

use crate::{bulk, dtype::PyDType};

/// A class with these read-only attributes, which its `repr` shows.
macro_rules! record {
    ($(#[$doc:meta])* $name:ident { $($(#[$field_doc:meta])* $field:ident: $type:ty,)* }) => {
        $(#[$doc])*
        #[pyclass(module = "dlferry.store", frozen, get_all)]
        pub struct $name {
            $($(#[$field_doc])* $field: $type,)*
        }

        #[pymethods]
        impl $name {
            fn __repr__(this: &Bound<'_, Self>) -> PyResult<String> {
                let show = |name| Ok(format!("{name}={}", this.getattr(name)?.repr()?));
                let fields = [$(stringify!($field)),*].into_iter().map(show);
                let fields = fields.collect::<PyResult<Vec<_>>>()?;
                Ok(format!("{}({})", stringify!($name), fields.join(", ")))
            }
        }
    };
}

record! {
    /// What is known about an object without getting it.
    Entry {
        key: String,
        /// "sealed", or among a client's pins also "unsealed" or "removed".
        state: &'static str,
        sequence: u64,
        /// None for a bundle.
        dtype: Option<Py<PyDType>>,
        /// None for a bundle.
        shape: Option<Py<PyTuple>>,
        /// A bundle's number of members; 0 for a tensor.
        members: usize,
        nbytes: u64,
        metadata_size: u64,
        evictable: bool,
        pinned: bool,
    }
}

record! {
    /// One opening of a store, and the objects that it keeps from being freed or evicted.
    Client {
        pid: u32,
        /// The inode number of the PID namespace in which `pid` counts.
        pid_namespace: u64,
        is_self: bool,
        pins: Py<PyTuple>,
    }
}

record! {
    /// A store's limits and use.
    Stats {
        capacity: u64,
        used_bytes: u64,
        /// The part of the capacity that is taken from the system.
        reserved_bytes: u64,
        /// The largest object that fits without an eviction.
        largest_free: u64,
        pinned_bytes: u64,
        evictable_bytes: u64,
        objects: u64,
        unsealed: u64,
        /// The objects that are removed but still being read.
        removed: u64,
        max_objects: u64,
        max_clients: u32,
        sequence: u64,
        evictions: u64,
        /// How often the store was repaired because a client died while it held the lock.
        recoveries: u64,
        temporary: bool,
        format_version: u32,
        clients: Py<PyTuple>,
    }
}

record! {
    /// A change to a store.
    Event {
        /// "sealed", "removed", "evicted", or "lagged" if events may have been missed.
        kind: &'static str,
        key: String,
        sequence: u64,
    }
}

pub fn entries(
    py: Python<'_>,
    entries: Vec<store::Entry>,
) -> impl Iterator<Item = PyResult<Entry>> {
    let convert = move |entry: store::Entry| {
        let extents = (entry.shape.into_iter()).filter_map(|it| bulk::number(py, Scalar::Int(it)));
        let shape = entry.dtype.map(|_| bulk::tuple(py, extents));
        Ok(Entry {
            key: entry.key,
            state: entry.state.name(),
            sequence: entry.sequence,
            dtype: entry
                .dtype
                .map(|dtype| Py::new(py, PyDType(dtype)))
                .transpose()?,
            shape: shape.transpose()?.map(Bound::unbind),
            members: entry.members,
            nbytes: entry.nbytes,
            metadata_size: entry.metadata_size,
            evictable: entry.evictable,
            pinned: entry.pinned,
        })
    };
    entries.into_iter().map(convert)
}

pub fn stats(py: Python<'_>, stats: store::Stats) -> PyResult<Stats> {
    let clients = stats.clients.into_iter().map(|client| {
        Ok(Client {
            pid: client.pid,
            pid_namespace: client.pid_namespace,
            is_self: client.is_self,
            pins: bulk::tuple(py, entries(py, client.pins))?.unbind(),
        })
    });
    Ok(Stats {
        capacity: stats.capacity,
        used_bytes: stats.used_bytes,
        reserved_bytes: stats.reserved_bytes,
        largest_free: stats.largest_free,
        pinned_bytes: stats.pinned_bytes,
        evictable_bytes: stats.evictable_bytes,
        objects: stats.objects,
        unsealed: stats.unsealed,
        removed: stats.removed,
        max_objects: stats.max_objects,
        max_clients: stats.max_clients,
        sequence: stats.sequence,
        evictions: stats.evictions,
        recoveries: stats.recoveries,
        temporary: stats.temporary,
        format_version: stats.format_version,
        clients: bulk::tuple(py, clients)?.unbind(),
    })
}

pub fn event(event: store::Event) -> Event {
    Event {
        kind: event.kind.name(),
        key: event.key,
        sequence: event.sequence,
    }
}
