//! A store's or a location's object: making one of a file, and printing or saving one.

use std::path::{Path, PathBuf};

use clap::Args;

use super::{
    destination::Destination,
    failure::Result,
    input::{Input, Patterns},
    notes, show,
    terminal::Terminal,
    tree,
};
use crate::{Bundle, Tree, file::Entry, tensor::bundle::SKELETON};

/// The part of a file that is to become an object.
#[derive(Args)]
pub struct Source {
    /// A tensor file, or a sharded checkpoint's index or folder
    pub file: PathBuf,

    /// One tensor of the file [default: all, as a bundle, if they have names]
    #[arg(conflicts_with_all = ["only", "exclude"])]
    name: Option<String>,

    #[command(flatten)]
    patterns: Patterns,
}

impl Source {
    /// Gives `keep` one tensor, or a dict of a bundle's members, and then says what was left out.
    pub fn copy<T>(
        &self,
        out: &mut Terminal,
        input: &Input,
        keep: impl FnOnce(&Tree) -> Result<T>,
    ) -> Result<T> {
        let filter = self.patterns.filter();
        let mut names = filter.select(input, self.name.as_deref())?;
        let is_whole = self.name.is_none() && tree::is_whole(input, &filter, &names);
        names.extend(is_whole.then_some(SKELETON));
        let tensor = |name| -> Result<Tree> { Ok(input.member(name)?.verified()?.into()) };
        let kept = keep(&if self.name.is_some() || names == [""] {
            tensor(names[0])?
        } else {
            let members = names.iter().map(|&name| Ok((name.into(), tensor(name)?)));
            Tree::Dict(members.collect::<Result<_>>()?)
        })?;
        if self.name.is_none() {
            notes::skipped(out, input, &filter);
            if input.is_tree() && !is_whole && !filter.gives_up(SKELETON) {
                out.note(&tree::left_out("not every tensor was chosen").text);
            }
        }
        Ok(kept)
    }
}

pub fn print_bundle(out: &mut Terminal, bundle: &Bundle) -> Result {
    for (position, name) in bundle.names().enumerate() {
        if position > 0 {
            writeln!(out)?;
        }
        show::print(out, name, &bundle.get(name)?)?;
    }
    show::print_tree(out, bundle)
}

pub fn save_bundle(
    out: &mut Terminal,
    destination: &Destination,
    path: &Path,
    bundle: &Bundle,
    metadata: Option<String>,
) -> Result {
    let entry = |name| Ok(Entry::new(name, &bundle.get(name)?));
    let entries = bundle.names().map(entry).collect::<Result<_>>()?;
    let skeleton = bundle.is_tree().then(|| entry(SKELETON)).transpose()?;
    destination.save(out, path, entries, skeleton, metadata)
}
