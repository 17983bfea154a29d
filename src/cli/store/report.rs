//! `dlferry store ls` and `dlferry store stats`.

use clap::Args;

use super::{manage::Name, queues, stores};
use crate::{
    cli::{
        failure::Result,
        json::{self, Object},
        table,
        terminal::Terminal,
        text,
    },
    store::{ClientInfo, Entry, Stats, Store},
    sys::process,
};

/// List a store's objects, oldest first, or with no STORE your stores
#[derive(Args)]
pub struct List {
    /// The store's name, or the path of its file if it has a /
    store: Option<String>,

    /// Only the keys that start with this
    prefix: Option<String>,

    /// List only the stores whose names start with this
    #[arg(long, value_name = "PREFIX", conflicts_with = "store")]
    stores: Option<String>,

    /// Print JSON
    #[arg(long)]
    json: bool,
}

fn record(entry: &Entry) -> Object {
    let record = Object::default().field("key", &entry.key);
    let record = match entry.dtype {
        Some(dtype) => record
            .field("kind", "tensor")
            .field("dtype", dtype.to_string())
            .field("shape", &entry.shape),
        None => record
            .field("kind", "bundle")
            .field("tensors", entry.members),
    };
    record
        .field("bytes", entry.nbytes)
        .field("metadata_bytes", entry.metadata_size)
        .field("state", entry.state.name())
        .field("sequence", entry.sequence)
        .field("evictable", entry.evictable)
        .field("pinned", entry.pinned)
}

fn row(entry: &Entry) -> [String; 6] {
    let (dtype, shape) = match entry.dtype {
        Some(dtype) => (dtype.to_string(), format!("{:?}", entry.shape)),
        None => (
            "bundle".into(),
            text::counted(entry.members as u64, "tensor"),
        ),
    };
    let marks = text::marks([(entry.pinned, "pinned"), (entry.evictable, "evictable")]);
    let (key, size) = (text::quoted(&entry.key), text::size(entry.nbytes));
    let sequence = entry.sequence.to_string();
    [key, dtype, shape, size, sequence, marks]
}

impl List {
    pub fn run(self, out: &mut Terminal) -> Result {
        let Some(store) = self.store else {
            return stores::list(out, &self.stores.unwrap_or_default(), self.json);
        };
        let entries = Name { store }
            .open()?
            .list(&self.prefix.unwrap_or_default())?;
        if self.json {
            return json::print_list(out, "objects", entries.iter().map(record));
        }
        let rows: Vec<_> = entries.iter().map(row).collect();
        table::print(out, "key | dtype | shape | >size | >sequence | ", &rows)
    }
}

/// Show how full a store is, which process pins what, and its queues
#[derive(Args)]
pub struct Usage {
    #[command(flatten)]
    name: Name,

    /// Print JSON
    #[arg(long)]
    json: bool,
}

/// A client other than this command.
struct Client<'a> {
    info: &'a ClientInfo,
    /// In another PID namespace, such as a container's, its number means another process here.
    foreign: bool,
}

impl Client<'_> {
    fn program(&self) -> Option<String> {
        process::program(self.info.pid).filter(|_| !self.foreign)
    }

    fn record(&self) -> Object {
        Object::default()
            .field("pid", self.info.pid)
            .field("pid_namespace", self.info.pid_namespace)
            .field("program", self.program())
            .list("pins", self.info.pins.iter().map(record))
    }

    fn rows(&self) -> Vec<Vec<String>> {
        let pid = self.info.pid.to_string();
        let program = match self.program() {
            Some(name) => text::quoted(&name),
            None if self.foreign => format!("(PID namespace {})", self.info.pid_namespace),
            None => "?".into(),
        };
        if self.info.pins.is_empty() {
            return vec![vec![pid, program, "(nothing)".into()]];
        }
        let row = |pin: &Entry| {
            let (key, size) = (text::quoted(&pin.key), text::size(pin.nbytes));
            let state = pin.state.name().into();
            vec![pid.clone(), program.clone(), key, size, state]
        };
        self.info.pins.iter().map(row).collect()
    }
}

impl Usage {
    pub fn run(self, out: &mut Terminal) -> Result {
        let store = self.name.open()?;
        let (stats, queues) = (store.stats()?, store.queues()?);
        let own = stats.clients.iter().find(|client| client.is_self);
        let clients: Vec<_> = (stats.clients.iter().filter(|client| !client.is_self))
            .map(|info| Client {
                info,
                foreign: own.is_some_and(|own| own.pid_namespace != info.pid_namespace),
            })
            .collect();
        match self.json {
            true => stores::usage_record(Object::default(), &store, &stats)
                .records("clients", clients.iter().map(Client::record))
                .records("queues", queues.iter().map(queues::record))
                .print(out),
            false => print_usage(out, &store, &stats, &clients)
                .and_then(|()| queues::print(out, &queues)),
        }
    }
}

fn print_usage(out: &mut Terminal, store: &Store, stats: &Stats, clients: &[Client<'_>]) -> Result {
    let temporary = if stats.temporary { " (temporary)" } else { "" };
    out.heading(&(text::path(store.path()) + temporary))?;
    let of =
        |count: u64, limit: u64| format!("{} of {}", text::grouped(count), text::grouped(limit));
    let percent = 100.0 * stats.used_bytes as f64 / stats.capacity as f64;
    let (used, capacity) = (text::size(stats.used_bytes), text::size(stats.capacity));
    let others = clients.len() as u64;
    let figures = [
        ("used", format!("{used} of {capacity} ({percent:.0}%)")),
        ("pinned", text::size(stats.pinned_bytes)),
        ("evictable", text::size(stats.evictable_bytes)),
        ("largest free block", text::size(stats.largest_free)),
        ("taken from the system", text::size(stats.reserved_bytes)),
        ("objects", of(stats.objects, stats.max_objects)),
        ("being filled", text::grouped(stats.unsealed)),
        ("removed, still read", text::grouped(stats.removed)),
        ("evictions", text::grouped(stats.evictions)),
        ("crash recoveries", text::grouped(stats.recoveries)),
        ("format version", stats.format_version.to_string()),
        ("other clients", of(others, stats.max_clients.into())),
    ];
    let rows = figures.map(|(label, value)| [label.into(), value]);
    table::print(out, " | ", &rows)?;
    let rows: Vec<_> = clients.iter().flat_map(Client::rows).collect();
    table::print_apart(out, ">pid | program | pins | >size | state", &rows)
}
