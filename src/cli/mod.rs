//! The command line, and the exit status that each outcome has.
//!
//! The binary and the Python package both call [`run`]. It is no part of the library's interface.

mod convert;
mod destination;
mod diff;
mod failure;
#[cfg(feature = "remote")]
mod held;
mod info;
mod input;
mod json;
mod notes;
mod object;
#[cfg(not(fuzzing))]
mod parse;
#[cfg(fuzzing)]
#[allow(missing_docs, reason = "only the fuzzer sees it")]
pub mod parse;
#[cfg(feature = "remote")]
mod plan;
mod progress;
#[cfg(feature = "remote")]
mod remote;
mod show;
mod stats;
mod store;
mod table;
mod terminal;
#[cfg(feature = "remote")]
mod worker;

use std::ffi::OsString;

use clap::{Parser, Subcommand};
use failure::{Failure, Result};
use terminal::{Status, Terminal};

use crate::file::jobs::{metadata, text, tree, values};

/// Look inside, compare and convert tensor files, and manage shared stores and remote locations.
///
/// Reads .npy, .npz, safetensors, PyTorch, GGUF, Torch7 .t7 and raw files, whole or sharded. A format
/// is recognised by content, and nothing in a file is ever run. A file may be a pipe, and - stands for
/// the standard input or output.
#[derive(Parser)]
#[command(
    name = "dlferry",
    bin_name = "dlferry",
    version = crate::VERSION,
    max_term_width = 100,
    after_help = "\
Examples:
  dlferry info model.safetensors
  dlferry show batch.npz images --slice 0,:4,:4
  dlferry diff before.npz after.safetensors --rtol 1e-5
  dlferry convert model.pt model.safetensors --dtype bfloat16

The exit status is 0 on success, 1 if `diff` finds a difference, and 2 on any error."
)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Info(info::Info),
    Show(show::Show),
    Stats(stats::Stats),
    Diff(diff::Diff),
    Convert(convert::Convert),
    #[command(subcommand)]
    Store(store::Command),
    #[cfg(feature = "remote")]
    #[command(subcommand)]
    Remote(remote::Command),
    #[cfg(feature = "remote")]
    Worker(worker::Serve),
    #[cfg(feature = "remote")]
    #[command(subcommand)]
    Plan(plan::Command),
}

impl Command {
    fn run(self, out: &mut Terminal) -> Result {
        match self {
            Self::Info(command) => command.run(out),
            Self::Show(command) => command.run(out),
            Self::Stats(command) => command.run(out),
            Self::Diff(command) => command.run(out),
            Self::Convert(command) => command.run(out),
            Self::Store(command) => command.run(out),
            #[cfg(feature = "remote")]
            Self::Remote(command) => command.run(out),
            #[cfg(feature = "remote")]
            Self::Worker(command) => command.run(out),
            #[cfg(feature = "remote")]
            Self::Plan(command) => command.run(out),
        }
    }
}

/// Runs a command line, whose first word is the program's name, and gives the exit status.
pub fn run(arguments: impl IntoIterator<Item = OsString>) -> u8 {
    let arguments: Vec<_> = arguments.into_iter().collect();
    let mut out = Terminal::new(&arguments);
    let outcome = match Arguments::try_parse_from(&arguments) {
        Ok(parsed) => parsed.command.run(&mut out),
        Err(help) if !help.use_stderr() => help.print().map_err(Failure::from),
        Err(mistake) => {
            out.usage(&mistake.to_string());
            return Status::Trouble as u8;
        }
    };
    if let Err(failure) = outcome.and_then(|()| out.flush()) {
        out.report(failure);
    }
    out.status() as u8
}
