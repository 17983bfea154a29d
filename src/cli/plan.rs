//! `dlferry plan`: looking inside an ONNX file.

use std::path::PathBuf;

use clap::Subcommand;

use super::{failure::Result, terminal::Terminal};
use crate::remote::Plan;

/// Review a plan before allowing it
#[derive(Subcommand)]
#[command(after_help = "\
Examples:
  dlferry remote get plan:0661d2c3f1a2b49f0c1e7a55d3b8e4 step.onnx
  dlferry plan show step.onnx")]
pub enum Command {
    /// Print a plan's signature, SHA-256, state and operators
    Show {
        /// An ONNX file
        file: PathBuf,
    },
}

impl Command {
    pub fn run(self, out: &mut Terminal) -> Result {
        let Self::Show { file } = self;
        write!(out, "{}", Plan::load(file)?.listing()?)
    }
}
