//! `dlferry remote`: the objects at a location on a Valkey or Redis server.

use std::path::PathBuf;

use clap::{Args, Subcommand};

use super::{
    destination::Destination,
    failure::{Failure, Result},
    input::Raw,
    json::{self, Object},
    metadata,
    object::{self, Source},
    parse::Limit,
    show, table,
    terminal::{self, Terminal},
    text,
};
use crate::{
    ErrorKind,
    file::Entry,
    remote::{Info, Kind, Location, LocationOptions, Pointer, SendOptions, State},
};

#[derive(Args)]
pub struct Address {
    /// The server: redis://, rediss://, valkey://, valkeys:// or unix://
    ///
    /// Give a URL that has a password through the environment: every user of a machine can read a
    /// command line.
    #[arg(long, env = "DLFERRY_URL", hide_env_values = true)]
    url: String,

    /// The location's name
    #[arg(long, value_name = "NAME", env = "DLFERRY_LOCATION")]
    location: String,

    /// The limit on connecting and on each exchange with the server
    #[arg(long, value_name = "TIME", default_value = "30s")]
    network_timeout: Limit,
}

impl Address {
    pub fn open(&self, options: LocationOptions) -> Result<Location> {
        let Limit(Some(limit)) = self.network_timeout else {
            return Err(Failure::new("--network-timeout must be a time, not none"));
        };
        let options = options.network_timeout(limit);
        let location = Location::open(Some(&self.url), &self.location, &options)?;
        if let Some(warning) = location.warning() {
            terminal::log(&format!("warning: {warning}"));
        }
        Ok(location)
    }
}

/// Inspect and manage the tensors, bundles and plans at a remote location
#[derive(Subcommand)]
#[command(after_help = "\
Examples:
  export DLFERRY_URL=redis://localhost:6379 DLFERRY_LOCATION=alice
  dlferry remote send images.npy --tag mnist
  dlferry remote ls --tag mnist
  dlferry remote get tensor:0661d2c3f1a2b49f0c1e7a55d3b8e4 images.npy
  dlferry remote rm tensor:0661d2c3f1a2b49f0c1e7a55d3b8e4")]
pub enum Command {
    Ls(List),
    Send(Upload),
    Get(Get),
    Rm(Remove),
}

impl Command {
    pub fn run(self, out: &mut Terminal) -> Result {
        match self {
            Self::Ls(command) => command.run(out),
            Self::Send(command) => command.run(out),
            Self::Get(command) => command.run(out),
            Self::Rm(command) => command.run(out),
        }
    }
}

/// List a location's objects, oldest first
#[derive(Args)]
pub struct List {
    #[command(flatten)]
    address: Address,

    /// Only the objects that have this tag; if it is repeated, all must match
    #[arg(long = "tag", value_name = "TAG")]
    tags: Vec<String>,

    /// Print JSON
    #[arg(long)]
    json: bool,
}

fn state(info: &Info) -> (&'static str, Option<&str>) {
    match &info.state {
        State::Pending => ("pending", None),
        State::Ready => ("ready", None),
        State::Failed(error) => ("failed", Some(error.message())),
    }
}

fn record((pointer, info): &(Pointer, Info)) -> Object {
    let (state, error) = state(info);
    Object::default()
        .field("id", pointer.id())
        .field("state", state)
        .field("bundle", pointer.is_bundle())
        .field("dtype", pointer.dtype().map(|dtype| dtype.to_string()))
        .field("shape", pointer.shape())
        .field("signature", pointer.signature().map(ToString::to_string))
        .field("bytes", info.nbytes)
        .field("tags", pointer.tags())
        .field("owner", &info.owner)
        .field("published", info.published)
        .field("holder", pointer.holder())
        .field("error", error)
}

fn row((pointer, info): &(Pointer, Info)) -> [String; 6] {
    let tensor = pointer.dtype().zip(pointer.shape());
    let contents = match (tensor, pointer.signature(), state(info)) {
        (.., (state, Some(error))) => format!("{state}: {error}"),
        (Some((dtype, shape)), ..) => text::title("", dtype, shape),
        (_, Some(signature), _) => signature.to_string(),
        _ if pointer.is_bundle() => "bundle".into(),
        (.., (state, None)) => state.into(),
    };
    let tags: Vec<_> = pointer.tags().iter().map(|tag| text::quoted(tag)).collect();
    let lifetime = match info.published {
        true => "published".into(),
        false if pointer.holder().is_some() => "held".into(),
        false => "leased".into(),
    };
    let (id, size) = (text::quoted(pointer.id()), text::size(info.nbytes));
    let (owner, contents) = (text::quoted(&info.owner), text::escaped(&contents));
    [id, size, owner, lifetime, tags.join(", "), contents]
}

impl List {
    fn run(self, out: &mut Terminal) -> Result {
        let tags: Vec<_> = self.tags.iter().map(String::as_str).collect();
        let mut objects = Vec::new();
        for pointer in self.address.open(LocationOptions::new())?.search(&tags)? {
            match pointer.info() {
                Ok(info) => objects.push((pointer, info)),
                // Its owner has freed it since the search.
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                Err(error) => return Err(error.into()),
            }
        }
        if self.json {
            return json::print_list(out, "objects", objects.iter().map(record));
        }
        let rows: Vec<_> = objects.iter().map(row).collect();
        table::print(
            out,
            "id | >size | owner | lifetime | tags | contents",
            &rows,
        )
    }
}

/// Publish a tensor, or a whole file's tensors as one bundle, and print its id
#[derive(Args)]
pub struct Upload {
    #[command(flatten)]
    address: Address,

    #[command(flatten)]
    source: Source,

    /// A tag to find it by; may be repeated
    #[arg(long = "tag", value_name = "TAG")]
    tags: Vec<String>,

    #[command(flatten)]
    raw: Raw,
}

impl Upload {
    fn run(self, out: &mut Terminal) -> Result {
        let input = self.raw.open(&self.source.file, false)?;
        let location = self.address.open(LocationOptions::new())?;
        let options = SendOptions::new().tags(self.tags).keep(true);
        let send = |tree: &_| Ok(location.send_tree(tree, &options)?);
        let pointer = self.source.copy(out, &input, send)?;
        if metadata::of_file(&input)?.is_some() {
            out.note("a location cannot hold metadata, so that was left out");
        }
        writeln!(out, "{}", pointer.id())
    }
}

/// Print an object, or save it: a tensor or a bundle as a tensor file, and a plan as ONNX
#[derive(Args)]
pub struct Get {
    #[command(flatten)]
    address: Address,

    /// The object's id, as `ls` shows it
    id: String,

    /// The file to write [default: print it]
    #[arg(value_name = "OUT")]
    output: Option<PathBuf>,

    /// A single tensor's name in a file that has names
    #[arg(long, default_value = "tensor")]
    name: String,

    /// How long to wait for a result: seconds, a time such as 500ms, or none for no limit
    #[arg(long, value_name = "TIME", default_value = "none")]
    timeout: Limit,

    #[command(flatten)]
    destination: Destination,
}

impl Get {
    fn run(self, out: &mut Terminal) -> Result {
        let location = self.address.open(LocationOptions::new())?;
        let pointer = location.pointer(&self.id, false)?;
        match (pointer.kind(), &self.output) {
            (Kind::Plan, None) => {
                let signature = pointer.fetch()?.signature().to_string();
                writeln!(out, "{}", text::escaped(&signature))
            }
            (Kind::Plan, Some(path)) => {
                let plan = pointer.fetch()?;
                (self.destination).save_as_is(out, path, plan.as_bytes(), "an ONNX model")
            }
            (_, None) if pointer.is_bundle() => {
                object::print_bundle(out, &pointer.get_bundle(self.timeout.0)?)
            }
            (_, Some(path)) if pointer.is_bundle() => {
                self.destination.format(path)?;
                let bundle = pointer.get_bundle(self.timeout.0)?;
                object::save_bundle(out, &self.destination, path, &bundle, None)
            }
            (_, None) => show::print(out, "", &pointer.get(self.timeout.0)?),
            (_, Some(path)) => {
                self.destination.format(path)?;
                let entry = Entry::new(&self.name, &pointer.get(self.timeout.0)?);
                self.destination.save(out, path, vec![entry], None, None)
            }
        }
    }
}

/// Delete objects, whoever owns them
#[derive(Args)]
pub struct Remove {
    #[command(flatten)]
    address: Address,

    /// The objects' ids
    #[arg(value_name = "ID", required = true)]
    ids: Vec<String>,
}

impl Remove {
    fn run(self, out: &mut Terminal) -> Result {
        let location = self.address.open(LocationOptions::new())?;
        for id in &self.ids {
            let pointer = location.pointer(id, false);
            match pointer.and_then(|pointer| pointer.delete()) {
                Err(error) if error.kind() == ErrorKind::Unavailable => return Err(error.into()),
                outcome => outcome.unwrap_or_else(|error| out.report(error)),
            }
        }
        Ok(())
    }
}
