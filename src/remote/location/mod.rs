//! Locations, and the pointers that sending to one or searching it gives.

mod argument;
mod bundle;
mod call;
mod client;
mod compute;
mod handle;
mod options;
mod pointer;
mod watcher;

pub use argument::{Argument, Operand};
pub(super) use client::Client;
pub use compute::{Arithmetic, Reduction};
pub use handle::Location;
pub use options::{LocationOptions, SendOptions};
pub use pointer::{Info, Pointer, State};

use super::{engine::contract::Descriptor, id::Id};
use crate::{
    Tensor, Tree,
    error::{Result, bail},
    heap,
    plan::{Plan, name},
};

impl Location {
    /// Copies a tensor to the location, under a new id.
    pub fn send(&self, tensor: &Tensor, options: &SendOptions) -> Result<Pointer> {
        let tags = name::tags(&options.tags)?;
        // SAFETY: until this call returns, the crate's rules for shared memory forbid a write.
        let data = unsafe { self.0.outgoing(tensor)? };
        Pointer::sent(
            &self.0,
            &data,
            Descriptor::of(data.tensor(), None),
            tags,
            options.keep,
            None,
        )
    }

    /// Sends a tree as one object, which [`Pointer::get_bundle`] gets. Its tensors are first gathered into
    /// one copy. A tree that is one tensor is sent as that.
    pub fn send_tree(&self, tree: &Tree, options: &SendOptions) -> Result<Pointer> {
        if let Tree::Tensor(tensor) = tree {
            return self.send(tensor, options);
        }
        let (tags, data) = (
            name::tags(&options.tags)?,
            bundle::encode(&tree.some_members()?)?,
        );
        let descriptor = Descriptor {
            is_bundle: true,
            ..Descriptor::of(data.tensor(), None)
        };
        Pointer::sent(&self.0, &data, descriptor, tags, options.keep, None)
    }

    /// Sends a plan with its state. The pointer has the plan's tags as well as those given.
    pub fn send_plan(&self, plan: &Plan, options: &SendOptions) -> Result<Pointer> {
        let tags = name::tags(plan.tags().iter().chain(&options.tags))?;
        let (model, signature) = (plan.model().bytes(), plan.model().signature());
        let descriptor = Descriptor::of(model.tensor(), Some(signature));
        Pointer::sent(&self.0, model, descriptor, tags, options.keep, None)
    }

    /// A pointer to the object with this id. It owns nothing, unless `garbage_collect` asks it to:
    /// see [`Pointer::set_garbage_collect`].
    pub fn pointer(&self, id: &str, garbage_collect: bool) -> Result<Pointer> {
        let client = &self.0;
        client.check_open()?;
        let Some(id) = Id::parse(id) else {
            let advice = "an id starts with tensor:, plan: or result:";
            bail!(NotFound, "{client} has no object {id:?}; {advice}");
        };
        let pointer = Pointer::found(client, client.record(&id)?);
        pointer.change_terms(garbage_collect)?;
        Ok(pointer)
    }

    /// Pointers to the objects that have all these tags, oldest first; with no tags, to every
    /// object. They own nothing.
    pub fn search(&self, tags: &[&str]) -> Result<Vec<Pointer>> {
        let client = &self.0;
        client.check_open()?;
        let tags = name::tags(tags)?;
        let deadline = &client.deadline(None);
        client.renewer.flush(deadline)?;
        let mut records = client.engine.search(&tags, deadline)?;
        records.sort_unstable_by(|a, b| a.id.digits().cmp(b.id.digits()));
        let found = |record| Pointer::found(client, record);
        heap::collect(records.into_iter().map(found))
    }
}
