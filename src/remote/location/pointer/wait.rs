//! Waiting for an object. A wait is made of short ones, between which the object is looked up, so
//! that a deleted result, a lost input, a missing worker and a closed location all come to light.

use std::time::{Duration, Instant};

use super::handle::Pointer;
use crate::{
    error::{Result, bail},
    remote::engine::contract::{Content, Progress},
    sync::lock,
};

/// For this long after its call, a result is waited for without first being looked up.
const FRESH: Duration = Duration::from_secs(1);

impl Pointer {
    /// Waits until the object is ready, and gives its call's failure, without getting it.
    pub fn wait(&self, timeout: Option<Duration>) -> Result<()> {
        self.content(timeout, false).map(drop)
    }

    pub(super) fn content(&self, timeout: Option<Duration>, with_data: bool) -> Result<Content> {
        let (client, id) = (&self.client, &self.id);
        client.check_present(id)?;
        let deadline = &client.deadline(timeout);
        let mut expected = lock(&self.waiting)
            .called
            .take()
            .is_some_and(|at| at.elapsed() < FRESH);
        loop {
            let announced = match expected && !deadline.remaining().is_zero() {
                true => client.engine.wait(id, deadline)?,
                false => None,
            };
            let progress = match announced {
                Some(progress) => Some(progress),
                None => client
                    .engine
                    .look_up(id, with_data, deadline)?
                    .map(|record| record.progress),
            };
            match progress {
                Some(Progress::Ready(content)) => {
                    self.descriptor.get_or_init(|| content.descriptor.clone());
                    return Ok(content);
                }
                Some(Progress::Failed(error)) => return Err(error),
                Some(Progress::Pending { served }) => {
                    self.keep_waiting(served, deadline.remaining().is_zero())?;
                    if expected {
                        deadline.ask(true)?;
                    }
                }
                None => return client.check_open().and(Err(client.missing(id))),
            }
            expected = true;
        }
    }

    fn keep_waiting(&self, served: bool, out_of_time: bool) -> Result<()> {
        let (client, id) = (&self.client, &self.id);
        client.check_open()?;
        client.ensure_served()?;
        let mut waiting = lock(&self.waiting);
        if served {
            waiting.unserved_since = None;
            if out_of_time {
                bail!(
                    Timeout,
                    "{id} is not ready: its call at {client} has not finished"
                );
            }
            return Ok(());
        }
        let advice = "start one with `dlferry worker --url URL --location NAME`";
        if waiting
            .unserved_since
            .get_or_insert_with(Instant::now)
            .elapsed()
            >= client.network
        {
            waiting.unserved_since = None;
            bail!(
                Unavailable,
                "no worker has served {client} for {:?}, so {id} is still queued; {advice}",
                client.network
            );
        }
        if out_of_time {
            bail!(
                Timeout,
                "{id} is not ready: no worker serves {client}; {advice}"
            );
        }
        Ok(())
    }
}
