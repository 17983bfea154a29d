//! Ending a run from another thread.

use std::sync::{Arc, Mutex};

use ort_sys::{OrtApi, OrtRunOptions};

use super::{
    Runtime,
    api::{Owned, QUIET, ort},
    exit::Pass,
};
use crate::{error::Result, sync::lock};

/// The runs in progress, for an exit to cut short.
static RUNNING: Mutex<Vec<Halt>> = Mutex::new(Vec::new());

pub(super) fn all() {
    lock(&RUNNING).iter().for_each(Halt::send);
}

/// Ends one run, as soon as its current operator is done.
#[derive(Clone)]
pub(crate) struct Halt {
    api: &'static OrtApi,
    options: Arc<Owned<OrtRunOptions>>,
}

impl Halt {
    pub fn new() -> Result<Self> {
        let api = Runtime::get(None)?.api;
        let _pass = Pass::get()?;
        let mut options = Owned::null(api.ReleaseRunOptions);
        // SAFETY: the options are made before they are used.
        unsafe {
            ort!(api, NoMemory, CreateRunOptions(&raw mut options.raw))?;
            let raw = options.raw;
            ort!(api, Internal, RunOptionsSetRunLogSeverityLevel(raw, QUIET))?;
        }
        let options = Arc::new(options);
        Ok(Self { api, options })
    }

    pub fn send(&self) {
        // SAFETY: the options are live, and this call only sets a flag that a run polls.
        let _ = unsafe { ort!(self.api, Internal, RunOptionsSetTerminate(self.options.raw)) };
    }

    /// Gives a run the options through which it can be ended.
    pub(super) fn during<T>(&self, run: impl FnOnce(*mut OrtRunOptions) -> T) -> T {
        lock(&RUNNING).push(self.clone());
        let outcome = run(self.options.raw);
        lock(&RUNNING).retain(|other| !Arc::ptr_eq(&other.options, &self.options));
        outcome
    }
}
