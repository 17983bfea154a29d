//! Calling a plan at a location. Whatever is known to be wrong with a call is refused before it is queued.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use super::{
    argument::{Argument, Operand},
    client::Client,
    handle::Location,
    pointer::Pointer,
};
use crate::{
    Tensor,
    copy::Compact,
    error::{Error, ErrorKind, Result, bail, error},
    heap::{self, Grow},
    plan::{Plan, Signature, onnx::onnx_element_type, runtime::load_runtime},
    remote::{
        engine::contract::{Call, Called, Descriptor, MOST_GIVEN, Parcel, SLICE},
        id::{Id, Kind},
    },
    sync::lock,
};

/// The most plans that a client keeps at its location for [`Location::call`].
const KEPT_PLANS: usize = 256;

/// Whether a plan takes or gives an element type that 0.1.0 lacks.
fn has_new_types(signature: &Signature) -> bool {
    let ports = signature.inputs.iter().chain(&signature.outputs);
    (ports.filter_map(|port| onnx_element_type(port.dtype?))).any(|code| code > 23)
}

impl Location {
    /// As [`Pointer::call_with`], for a plan that is here. It is sent on its first call, and the last 256 such plans
    /// stay until the location is closed.
    pub fn call(&self, plan: &Plan, arguments: &[Argument<'_>]) -> Result<Vec<Pointer>> {
        self.call_with_gaps(plan, &Argument::arrange(arguments, plan.signature())?)
    }

    /// As [`Self::call`], with an entry for each input. This is for this project's bindings, and may change.
    #[doc(hidden)]
    pub fn call_with_gaps(
        &self,
        plan: &Plan,
        inputs: &[Option<Operand<'_>>],
    ) -> Result<Vec<Pointer>> {
        let kept = self.kept(plan)?;
        match kept.call_with_gaps(inputs, false) {
            Err(error) if error.kind() == ErrorKind::NotFound && kept.info().is_err() => {
                lock(&self.0.plans).retain(|(_, id, _)| *id != kept.id);
                self.0.renewer.release(&kept.id);
                self.kept(plan)?.call_with_gaps(inputs, false)
            }
            outcome => outcome,
        }
    }

    fn kept(&self, plan: &Plan) -> Result<Pointer> {
        let client = &self.0;
        client.check_open()?;
        let mut plans = lock(&client.plans);
        let found = plans
            .iter()
            .rposition(|(sha256, ..)| sha256 == plan.sha256());
        let entry = match found {
            Some(position) => plans.remove(position),
            None => {
                drop(plans);
                let (data, signature) = (plan.model().bytes(), plan.model().signature());
                let parcel = Parcel {
                    descriptor: Descriptor::of(data.tensor(), Some(signature)).into(),
                    data,
                    tags: Vec::new(),
                };
                let id = client.put(&parcel, false, None)?;
                client
                    .renewer
                    .own(&id)
                    .inspect_err(|_| client.renewer.discard(&id))?;
                plans = lock(&client.plans);
                (plan.sha256().into(), id, parcel.descriptor)
            }
        };
        plans.push(entry.clone());
        if plans.len() > KEPT_PLANS {
            client.renewer.release(&plans.remove(0).1);
        }
        Ok(Pointer::described(client, entry.1, Vec::new(), entry.2))
    }
}

/// A call's inputs, as they reach the engine.
#[derive(Default)]
struct Operands {
    ids: Vec<Id>,
    holder: Option<Arc<str>>,
    /// The small tensors, which go with the call, and their bytes in all.
    given: Vec<(Id, Compact)>,
    given_bytes: u64,
    /// The others, which go when the call no longer needs them.
    sent: Vec<Pointer>,
}

impl Operands {
    fn add_tensor(&mut self, client: &Arc<Client>, tensor: &Tensor) -> Result<Id> {
        // SAFETY: the call has returned before the tensor may be written again.
        let data = unsafe { client.outgoing(tensor)? };
        if self.given_bytes + tensor.nbytes() <= MOST_GIVEN {
            // Whoever may call may write results.
            let id = Id::new(Kind::Result);
            self.given_bytes += tensor.nbytes();
            self.given.grow(1)?.push((id.clone(), data));
            return Ok(id);
        }
        let sent = Pointer::sent(
            client,
            &data,
            Descriptor::of(data.tensor(), None),
            Vec::new(),
            false,
            None,
        )?;
        let id = sent.id.clone();
        self.sent.grow(1)?.push(sent);
        Ok(id)
    }
}

impl Pointer {
    /// Queues a call of this plan, and returns at once with a collecting pointer to each output.
    /// Inputs may be results that are not ready yet, and may be dropped straight away.
    /// [Optional inputs](Signature::optional_inputs) may follow the others.
    pub fn call(&self, inputs: &[&Self]) -> Result<Vec<Self>> {
        self.call_with_gaps(
            &heap::collect(inputs.iter().map(|&input| Some(input.into())))?,
            false,
        )
    }

    /// As [`Self::call`], with tensors, numbers and trees too, in order or by name.
    pub fn call_with(&self, arguments: &[Argument<'_>]) -> Result<Vec<Self>> {
        self.call_with_gaps(
            &Argument::arrange(arguments, self.plan_signature()?)?,
            false,
        )
    }

    /// Calls this plan and gets its outputs, which leaves nothing at the location. With small arguments and one small
    /// output, that is one round trip. After `timeout` the call is dropped.
    pub fn run(
        &self,
        arguments: &[Argument<'_>],
        timeout: Option<Duration>,
    ) -> Result<Vec<Tensor>> {
        self.run_with_gaps(
            &Argument::arrange(arguments, self.plan_signature()?)?,
            timeout,
        )
    }

    /// As [`Self::run`], with an entry for each input. This is for this project's bindings, and may change.
    #[doc(hidden)]
    pub fn run_with_gaps(
        &self,
        inputs: &[Option<Operand<'_>>],
        timeout: Option<Duration>,
    ) -> Result<Vec<Tensor>> {
        let waits = timeout.is_none_or(|timeout| timeout >= SLICE);
        let (start, results) = (Instant::now(), self.call_with_gaps(inputs, waits)?);
        heap::try_collect(
            results
                .iter()
                .map(|result| result.get(timeout.map(|all| all.saturating_sub(start.elapsed())))),
        )
    }

    fn plan_signature(&self) -> Result<&Arc<Signature>> {
        self.client.check_present(&self.id)?;
        self.check_plan()?;
        if self.signature().is_none() {
            self.wait(None)?;
        }
        let signature = self
            .descriptor
            .get()
            .and_then(|known| known.signature.as_ref());
        signature.ok_or_else(|| error!(Format, "{} has no signature", self.id))
    }

    /// As [`Self::call_with`], with an entry for each input. If it `waits`, its one exchange also waits briefly for
    /// the first result. This is for this project's bindings, and may change.
    #[doc(hidden)]
    pub fn call_with_gaps(&self, inputs: &[Option<Operand<'_>>], waits: bool) -> Result<Vec<Self>> {
        let (client, signature, mut operands) =
            (&self.client, self.plan_signature()?, Operands::default());
        signature.check_given(inputs)?;
        let mut numbers = Vec::new();
        for (index, input) in inputs.iter().enumerate() {
            match *input {
                Some(Operand::Pointer(input)) => {
                    self.check_input(index, input, signature, &mut operands.holder)?
                }
                Some(Operand::Tensor(tensor)) => {
                    signature.check_input(index, tensor.dtype(), tensor.shape())?
                }
                Some(Operand::Number(number)) => {
                    numbers.grow(1)?.push(signature.number(index, number)?)
                }
                None => {}
            }
        }
        if !client.engine.abilities().has_outside_workers {
            load_runtime(None)?;
            client.ensure_served()?;
        }
        let mut numbers = numbers.iter();
        operands.ids.grow(1 + inputs.len())?.push(self.id.clone());
        for (index, input) in inputs.iter().enumerate() {
            let blame = |error: Error| error.context(format_args!("inputs[{index}]"));
            let id = match (
                *input,
                matches!(input, Some(Operand::Number(_)))
                    .then(|| numbers.next())
                    .flatten(),
            ) {
                (Some(Operand::Pointer(input)), _) => input.id.clone(),
                (Some(Operand::Tensor(tensor)), _) | (_, Some(tensor)) => {
                    operands.add_tensor(client, tensor).map_err(blame)?
                }
                _ => self.id.clone(),
            };
            operands.ids.push(id);
        }
        let call = Call {
            operands: operands.ids,
            results: heap::collect(signature.outputs.iter().map(|_| Id::new(Kind::Result)))?,
            is_new_kind: inputs.len() > signature.inputs.len() || has_new_types(signature),
            holder: operands.holder,
        };
        // A failure drops these. That deletes a call that arrived, with only the answer lost.
        let pointer = |id: &Id| Self::collecting(client, id.clone(), Vec::new());
        let mut results = heap::try_collect(call.results.iter().map(pointer))?;
        let (terms, deadline) = (&client.terms(false), &client.deadline(None));
        let record = || {
            client
                .engine
                .call(&call, &operands.given, terms, waits, deadline)
        };
        let mut announced = match client.making_room(deadline, record)? {
            Called::Recorded(announced) => announced,
            Called::Missing(position) => {
                return Err(
                    match position.checked_sub(1).map(|index| (index, inputs[index])) {
                        Some((index, Some(Operand::Pointer(input)))) => {
                            self.absent_input(index, input)
                        }
                        _ => client.missing(&call.operands[position]),
                    },
                );
            }
        };
        let called = Some(Instant::now());
        for (index, result) in results.iter_mut().enumerate() {
            result.source = Some((signature.clone(), index));
            let mut waiting = lock(&result.waiting);
            (waiting.called, waiting.announced) = (called, announced.take());
        }
        Ok(results)
    }

    /// Notes the worker that holds the input, if one does.
    fn check_input(
        &self,
        index: usize,
        input: &Self,
        signature: &Signature,
        holder: &mut Option<Arc<str>>,
    ) -> Result<()> {
        if input.kind() == Kind::Plan {
            bail!(Invalid, "inputs[{index}] is a plan, not a tensor");
        } else if input.is_bundle() {
            bail!(Invalid, "inputs[{index}] is a bundle, not a tensor");
        }
        // Two URLs may lead to one server, so only the engine can tell those apart.
        let (ours, theirs) = (&self.client, &input.client);
        if ours.name != theirs.name {
            return Err(self.absent_input(index, input));
        }
        let check = |client: &Client| client.check_present(&input.id);
        (check(theirs).and_then(|()| check(ours)))
            .map_err(|error| error.context(format_args!("inputs[{index}]")))?;
        let Some(known) = input.tensor() else {
            return Ok(());
        };
        if let Some(own) = &known.holder
            && let Some(other) = holder.replace(own.clone()).filter(|other| other != own)
        {
            bail!(
                Invalid,
                "inputs[{index}] is held by {own}, and an earlier input by {other}; a call runs on one worker"
            );
        }
        signature.check_input(index, known.dtype, &known.shape)
    }

    fn absent_input(&self, index: usize, input: &Self) -> Error {
        let (ours, theirs) = (&self.client, &input.client);
        if ours.name == theirs.name && ours.engine.url() == theirs.engine.url() {
            return (ours.missing(&input.id)).context(format_args!("inputs[{index}]"));
        }
        error!(
            Invalid,
            "inputs[{index}] is at {theirs}, but the plan is at {ours}; move one of them first"
        )
    }
}
