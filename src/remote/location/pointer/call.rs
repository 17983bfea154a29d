//! Calling a plan through its pointer. Whatever is known to be wrong is refused before it is queued.

use std::{iter, time::Instant};

use super::handle::Pointer;
use crate::{
    error::{Error, Result, bail, error},
    plan::runtime::load_runtime,
    remote::id::{Id, Kind},
    sync::lock,
};

impl Pointer {
    /// Queues a call of this plan, and returns at once with a collecting pointer to each output.
    /// Inputs may be results that are not ready yet, and may be dropped straight away.
    pub fn call(&self, inputs: &[&Self]) -> Result<Vec<Self>> {
        let client = &self.client;
        client.check_present(&self.id)?;
        self.check_plan()?;
        if self.signature().is_none() {
            self.wait(None)?;
        }
        let signature = self
            .signature()
            .ok_or_else(|| error!(Format, "{} has no signature", self.id))?;
        signature.check_count(inputs.len())?;
        for (index, input) in inputs.iter().enumerate() {
            self.check_input(index, input)?;
            if let Some(known) = input.tensor() {
                signature.check_input(index, known.dtype, &known.shape)?;
            }
        }
        if !client.engine.abilities().has_outside_workers {
            load_runtime(None)?;
            client.ensure_served()?;
        }
        let operands: Vec<_> = iter::once(&self)
            .chain(inputs)
            .map(|operand| operand.id.clone())
            .collect();
        let results: Vec<_> = signature
            .outputs
            .iter()
            .map(|_| Id::new(Kind::Result))
            .collect();
        let (terms, deadline) = (&client.terms(false), &client.deadline(None));
        match client.making_room(deadline, || {
            client.engine.call(&operands, &results, terms, deadline)
        }) {
            Ok(None) => {}
            Ok(Some(0)) => return Err(client.missing(&self.id)),
            Ok(Some(position)) => return Err(self.absent_input(position - 1, inputs[position - 1])),
            Err(error) => {
                // The call may have arrived, with only the answer lost.
                results.iter().for_each(|id| client.renewer.discard(id));
                return Err(error);
            }
        }
        let called = Some(Instant::now());
        let pointer = |id| {
            let result = Self::made(client, id, Vec::new(), None, true);
            lock(&result.waiting).called = called;
            result
        };
        Ok(results.into_iter().map(pointer).collect())
    }

    fn check_input(&self, index: usize, input: &Self) -> Result<()> {
        if input.kind() == Kind::Plan {
            bail!(Invalid, "inputs[{index}] is a plan, not a tensor");
        }
        // Two URLs may lead to one server, so only the engine can tell those apart.
        let (ours, theirs) = (&self.client, &input.client);
        if ours.name != theirs.name {
            return Err(self.absent_input(index, input));
        }
        (theirs
            .check_present(&input.id)
            .and_then(|()| ours.check_present(&input.id)))
        .map_err(|error| error.context(format_args!("inputs[{index}]")))
    }

    fn absent_input(&self, index: usize, input: &Self) -> Error {
        let (ours, theirs) = (&self.client, &input.client);
        if ours.name == theirs.name && ours.engine.url() == theirs.engine.url() {
            return ours
                .missing(&input.id)
                .context(format_args!("inputs[{index}]"));
        }
        error!(
            Invalid,
            "inputs[{index}] is at {theirs}, but the plan is at {ours}; move one of them first"
        )
    }
}
