//! What `dlferry worker` holds, and the plans that it allows.

use std::path::{Path, PathBuf};

use clap::Args;

use super::{
    failure::{Failure, Result},
    text,
};
use crate::{
    Tensor, file,
    remote::{Allowance, Plan, Worker},
};

#[derive(Args)]
#[command(next_help_heading = "Held data")]
pub struct Holding {
    /// Keep a file's tensors here, for allowed plans only; may be repeated
    ///
    /// Each is mapped, and is found by a tag: its name, or the file's stem if it has none. The worker then runs only
    /// the allowed plans. What those give may reveal the data, so review each with `dlferry plan show`.
    #[arg(long, value_name = "FILE")]
    hold: Vec<PathBuf>,

    /// Read those files into memory, and do not map them
    ///
    /// Without this, a program that saves over one in place changes what is held, and can crash the worker.
    #[arg(long, requires = "hold")]
    read: bool,

    /// An ONNX file that may run on them; may be repeated
    ///
    /// A tensor may fill the input that has its name. If no tensor has one, each may fill the first input.
    #[arg(long, value_name = "PLAN", requires = "hold")]
    allow: Vec<PathBuf>,

    /// How many calls each plan may make on each tensor [default: no limit]
    #[arg(long, value_name = "N", requires = "allow")]
    pub max_calls: Option<u64>,

    /// One more tag for all of them; may be repeated
    #[arg(long = "tag", value_name = "TAG", requires = "hold")]
    tags: Vec<String>,
}

/// A tensor, its name, and what may run on it.
pub struct Held(Tensor, String, Vec<Allowance>);

fn members(path: &Path, read: bool) -> Result<Vec<Held>> {
    let mut bundle = file::open(path, file::Mode::default())?;
    if read {
        bundle = bundle.read_all(None)?;
    }
    let stem = path.file_stem().unwrap_or_default().to_string_lossy();
    let held = |name: &str| {
        Ok(Held(
            bundle.get(name)?,
            if name.is_empty() { &stem } else { name }.into(),
            Vec::new(),
        ))
    };
    if bundle.is_empty() {
        return Err(Failure::new(format!("{path:?} has no tensor to hold")));
    }
    bundle.names().map(held).collect()
}

impl Holding {
    pub fn open(&self) -> Result<Vec<Held>> {
        let mut all = Vec::new();
        for path in &self.hold {
            all.extend(members(path, self.read)?);
        }
        for path in &self.allow {
            let plan = Plan::load(path)?;
            let (signature, mut fits) = (plan.signature(), false);
            let is_input = |name: &str| signature.all_inputs().any(|port| port.name == name);
            let by_name = all.iter().any(|Held(_, name, _)| is_input(name));
            let takes_first = |tensor: &Tensor| {
                let (dtype, shape) = (tensor.dtype(), tensor.shape());
                !signature.inputs.is_empty() && signature.check_input(0, dtype, shape).is_ok()
            };
            let any = self
                .max_calls
                .into_iter()
                .fold(Allowance::new(&plan), Allowance::max_calls);
            for Held(tensor, name, allowed) in &mut all {
                if is_input(name) {
                    allowed.push(any.clone().input(&*name));
                } else if !by_name && takes_first(tensor) {
                    allowed.push(any.clone());
                } else {
                    continue;
                }
                fits = true;
            }
            if !fits {
                return Err(Failure::new(format!(
                    "no held tensor fits {path:?}, which is {signature}"
                )));
            }
        }
        Ok(all)
    }

    /// Has a worker hold them all, and tells `log` of each.
    pub fn start(&self, all: &[Held], worker: &Worker, log: impl Fn(String)) -> Result {
        for Held(tensor, name, allowed) in all {
            let tags = Vec::from_iter(self.tags.iter().chain([name]).map(String::as_str));
            let (title, plans) = (
                text::title(name, tensor.dtype(), tensor.shape()),
                text::counted(allowed.len() as u64, "plan"),
            );
            let pointer = worker
                .hold(tensor, &tags, allowed)
                .map_err(|error| error.context(&title))?;
            log(format!("{} is {title}, held for {plans}", pointer.id()));
        }
        Ok(())
    }
}
