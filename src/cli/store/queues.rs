//! The queues that have a depth, an end or readers: setting them up, and showing them.

use clap::Args;

use super::manage::Name;
use crate::{
    cli::{failure::Result, json::Object, table, terminal::Terminal, text},
    error::error,
    store::{QueueInfo, ReaderInfo, ReaderOptions},
};

#[derive(Args)]
pub struct Queue {
    #[command(flatten)]
    name: Name,

    /// What the queue's keys start with
    prefix: String,
}

impl Queue {
    pub fn end(self) -> Result {
        Ok(self.name.open()?.end_queue(&self.prefix)?)
    }
}

/// Set how many items a queue may hold, and undo its end
#[derive(Args)]
pub struct StartQueue {
    #[command(flatten)]
    queue: Queue,

    /// The most items; a put beyond that waits, as for room [default: no limit]
    #[arg(long, value_name = "N")]
    depth: Option<u32>,
}

impl StartQueue {
    pub fn run(self) -> Result {
        let Queue { name, prefix } = self.queue;
        Ok(name.open()?.start_queue(&prefix, self.depth)?)
    }
}

/// Give up the position of a named reader that is not open, so that nothing is kept for it
#[derive(Args)]
pub struct Leave {
    #[command(flatten)]
    queue: Queue,

    /// The reader's name
    reader: String,
}

impl Leave {
    pub fn run(self) -> Result {
        let (store, prefix, name) = (self.queue.name.open()?, self.queue.prefix, self.reader);
        let has_it = |queue: &QueueInfo| {
            queue.prefix == prefix && queue.readers.iter().any(|reader| reader.name == name)
        };
        if name.is_empty() || !store.queues()?.iter().any(has_it) {
            let cause = error!(NotFound, "the queue {prefix:?} has no reader {name:?}");
            return Err(cause.into());
        }
        Ok((store.reader(&prefix, &ReaderOptions::new().name(&name))?).leave()?)
    }
}

pub fn record(queue: &QueueInfo) -> Object {
    let reader = |reader: &ReaderInfo| {
        Object::default()
            .field("name", Some(&reader.name).filter(|name| !name.is_empty()))
            .field("open", reader.is_open)
            .field("skip", reader.skips)
            .field("sequence", reader.done)
            .field("skipped", reader.skipped)
    };
    Object::default()
        .field("prefix", &queue.prefix)
        .field("items", queue.items)
        .field("depth", queue.depth)
        .field("ended", queue.has_ended)
        .list("readers", queue.readers.iter().map(reader))
}

pub fn print(out: &mut Terminal, queues: &[QueueInfo]) -> Result {
    let rows = Vec::from_iter(queues.iter().map(|queue| {
        let depth = queue.depth.map_or("none".into(), |depth| depth.to_string());
        let (prefix, items) = (text::quoted(&queue.prefix), queue.items.to_string());
        [
            prefix,
            items,
            depth,
            text::marks([(queue.has_ended, "ended")]),
        ]
    }));
    table::print_apart(out, "queue | >items | >depth | ", &rows)?;
    let rows = Vec::from_iter(queues.iter().flat_map(|queue| {
        queue.readers.iter().map(|reader| {
            let name = match reader.name.as_str() {
                "" => "(no name)".into(),
                name => text::quoted(name),
            };
            let (done, skipped) = (reader.done.to_string(), reader.skipped.to_string());
            let marks = text::marks([(reader.skips, "skips"), (!reader.is_open, "not open")]);
            [name, text::quoted(&queue.prefix), done, skipped, marks]
        })
    }));
    table::print_apart(out, "reader | queue | >done up to | >skipped | ", &rows)
}
