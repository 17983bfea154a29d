//! Getting, taking and moving an object. A take or a move reads all of it first, and only then claims
//! it, so one that fails or is given up has lost nothing.

use std::{slice, time::Duration};

use super::handle::Pointer;
use crate::{
    Tensor,
    copy::Compact,
    error::{Result, bail},
    plan::{Plan, onnx::Model},
    remote::{
        id::{Kind, unique},
        location::handle::Location,
    },
    sync::lock,
    wait::Deadline,
};

impl Pointer {
    /// A copy of the tensor, which stays at its location.
    pub fn get(&self, timeout: Option<Duration>) -> Result<Tensor> {
        if self.kind() == Kind::Plan {
            bail!(
                Invalid,
                "{} is a plan, not a tensor; fetch it instead",
                self.id
            );
        }
        let data = self.read(timeout)?;
        Ok(match self.client.engine.abilities().shares_memory {
            false => data.into_tensor(),
            true => Compact::copy(data.tensor())?.into_tensor(),
        })
    }

    /// Gets the tensor and deletes it at its location. Of several takers one succeeds, and after a
    /// failure the tensor is still there.
    pub fn take(&self, timeout: Option<Duration>) -> Result<Tensor> {
        let tensor = self.get(timeout)?;
        self.remove_exclusively(timeout)?;
        Ok(tensor)
    }

    /// A copy of the plan, with this pointer's tags. The plan stays at its location.
    pub fn fetch(&self) -> Result<Plan> {
        self.check_plan()?;
        let model = Model::new(self.read(None)?).map_err(|error| error.context(&self.id))?;
        Plan::new(model).with_tags(self.tags())
    }

    /// Moves the object, through this process, and gives its pointer at the other location, with a
    /// new id and the same tags and garbage-collect flag. After a failure it is where it was.
    pub fn move_to(&self, to: &Location, timeout: Option<Duration>) -> Result<Self> {
        to.0.check_open()?;
        let data = self.read(timeout)?;
        let signature = self
            .descriptor
            .get()
            .and_then(|known| known.signature.as_ref());
        let (tags, keep) = (self.tags().to_vec(), !self.garbage_collect());
        let moved = Self::sent(&to.0, &data, signature, tags, keep, timeout)?;
        self.remove_exclusively(timeout)
            .inspect_err(|_| to.0.renewer.discard(&moved.id))?;
        Ok(moved)
    }

    /// The whole object, which may be the engine's own memory.
    fn read(&self, timeout: Option<Duration>) -> Result<Compact> {
        let (client, content) = (&self.client, self.content(timeout, true)?);
        let deadline = Deadline::for_transfer(timeout, client.cancel.as_ref());
        let data = client.engine.read(&self.id, content, &deadline)?;
        data.ok_or_else(|| client.missing(&self.id))
    }

    /// Once the claim is won the caller has the only copy, so nothing after it may fail.
    fn remove_exclusively(&self, timeout: Option<Duration>) -> Result<()> {
        let (client, id) = (&self.client, &self.id);
        let token = lock(&self.waiting).claim.take().unwrap_or_else(unique);
        let won = client.engine.claim(id, &token, &client.deadline(timeout));
        if !won.inspect_err(|_| lock(&self.waiting).claim = Some(token))? {
            return Err(client.missing(id));
        }
        let briefly = Deadline::new(Some(Duration::ZERO), None);
        match client.engine.delete(slice::from_ref(id), &briefly) {
            Ok(_) => client.renewer.disown(id),
            Err(_) => client.renewer.discard(id),
        }
        Ok(())
    }
}
