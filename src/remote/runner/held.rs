//! The tensors that a worker holds, and what may run on them. None of this is on the server, and nothing that comes
//! from there is believed: a plan is known by the hash of the bytes that this worker has read.

use std::{collections::HashMap, sync::Arc};

use crate::{
    Tensor,
    error::{Result, bail, error},
    heap::{self, Grow},
    plan::{Plan, Signature},
    remote::{engine::contract::Notice, id::Id},
};

/// Leave for one plan to take a held tensor as one of its inputs.
#[derive(Debug, Clone)]
#[must_use]
pub struct Allowance {
    sha256: String,
    signature: Arc<Signature>,
    input: Option<String>,
    max_calls: Option<u64>,
}

impl Allowance {
    /// As the plan's first input, any number of times.
    pub fn new(plan: &Plan) -> Self {
        Self {
            sha256: plan.sha256().into(),
            signature: plan.model().signature().clone(),
            input: None,
            max_calls: None,
        }
    }

    /// As the input of this name instead.
    pub fn input(self, name: impl Into<String>) -> Self {
        Self {
            input: Some(name.into()),
            ..self
        }
    }

    /// For this many calls, at least 1. One that fails while it runs counts too.
    pub fn max_calls(self, count: u64) -> Self {
        Self {
            max_calls: Some(count),
            ..self
        }
    }
}

/// A plan's hash and the position of one of its inputs.
type Use = (String, usize);

pub(in crate::remote) struct Held {
    pub notice: Arc<Notice>,
    tensor: Tensor,
    /// The calls that each has left.
    allowed: HashMap<Use, u64>,
}

impl Held {
    pub fn new(notice: Notice, tensor: Tensor) -> Self {
        Self {
            notice: notice.into(),
            tensor,
            allowed: HashMap::new(),
        }
    }

    /// It takes the place of any allowance for the same plan and input.
    pub fn allow(&mut self, allowance: &Allowance) -> Result<()> {
        let Allowance {
            sha256,
            signature,
            input,
            max_calls,
        } = allowance;
        if *max_calls == Some(0) {
            bail!(Invalid, "max_calls is 0; it must be at least 1");
        }
        let position = signature
            .all_inputs()
            .position(|port| input.as_ref().is_none_or(|name| port.name == *name));
        let position = position.ok_or_else(|| {
            error!(
                Invalid,
                "the plan has no input {:?}: {signature}",
                input.as_deref().unwrap_or_default()
            )
        })?;
        signature.check_input(position, self.tensor.dtype(), self.tensor.shape())?;
        self.allowed
            .grow(1)?
            .insert((sha256.clone(), position), max_calls.unwrap_or(u64::MAX));
        Ok(())
    }

    pub fn revoke(&mut self, plan: &Plan) -> Result<()> {
        if self
            .allowed
            .extract_if(|(sha256, _), _| sha256 == plan.sha256())
            .count()
            == 0
        {
            bail!(
                NotFound,
                "{} does not allow the plan {}",
                self.notice.id,
                plan.sha256()
            );
        }
        Ok(())
    }
}

#[derive(Default)]
pub(in crate::remote) struct HeldTensors(pub HashMap<Id, Held>);

impl HeldTensors {
    pub fn notices(&self) -> Result<Vec<Arc<Notice>>> {
        heap::collect(self.0.values().map(|held| held.notice.clone()))
    }

    /// Refuses a call of a plan that is not allowed on these inputs.
    pub fn check(&self, sha256: &str, inputs: &[Id]) -> Result<()> {
        let mut is_allowed = false;
        for (position, id) in inputs.iter().enumerate() {
            match self
                .0
                .get(id)
                .map(|held| held.allowed.get(&(sha256.into(), position)))
            {
                None => {}
                Some(None) => bail!(
                    Denied,
                    "refused: the owner of {id} has not allowed the plan {sha256} to take it as inputs[{position}]"
                ),
                Some(Some(0)) => bail!(
                    Denied,
                    "refused: the plan {sha256} has had all the calls that the owner of {id} allowed"
                ),
                Some(Some(_)) => is_allowed = true,
            }
        }
        if !is_allowed
            && !self
                .0
                .values()
                .flat_map(|held| held.allowed.keys())
                .any(|(allowed, _)| allowed == sha256)
        {
            bail!(
                Denied,
                "refused: this worker holds data, and so runs only the plans that are allowed; the plan {sha256} needs one that holds none"
            );
        }
        Ok(())
    }

    /// Counts a call that is allowed, and gives those of its inputs that are held.
    pub fn admit(&mut self, sha256: &str, inputs: &[Id]) -> Result<Vec<Option<Tensor>>> {
        self.check(sha256, inputs)?;
        heap::try_collect(inputs.iter().enumerate().map(|(position, id)| {
            let Some(held) = self.0.get_mut(id) else {
                return Ok(None);
            };
            held.allowed
                .entry((sha256.into(), position))
                .and_modify(|left| *left -= 1);
            held.tensor.share().map(Some)
        }))
    }
}
