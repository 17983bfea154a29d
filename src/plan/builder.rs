//! Writing an ONNX graph from inputs, named state and operators.

use std::collections::{BTreeMap, HashSet};

use super::{
    handle::Plan,
    name,
    onnx::{
        Model,
        attributes::{self, Attribute},
        inline, ports,
        schema::{function, graph, model, node, opset},
        tensors::{self, element_type},
        wire::{Message, check_size, each, last},
    },
    signature::{Dim, Port, Signature},
};
use crate::{
    DType, Tensor,
    error::{Result, bail},
    heap::{self, Grow},
    tensor::layout,
};

/// The newest that ONNX Runtime 1.17, the oldest that we load, knows.
const DEFAULT_OPSET: i64 = 20;

/// Builds a [`Plan`]. Values have names, and each is defined once, before it is used. A step that
/// fails changes nothing. ONNX Runtime checks the operators themselves when the plan first runs.
#[derive(Debug, Clone)]
pub struct PlanBuilder {
    signature: Signature,
    /// The graph's nodes and initializers.
    body: Message,
    defined: HashSet<String>,
    opsets: BTreeMap<String, i64>,
    /// How many plans it has taken in, and their functions by domain and name.
    calls: usize,
    functions: BTreeMap<Vec<u8>, Vec<u8>>,
}

impl PlanBuilder {
    /// An empty plan. Its name shows in its signature and in workers' logs.
    pub fn new(name: &str) -> Result<Self> {
        name::check(name, "name")?;
        Ok(Self {
            signature: Signature {
                name: name.into(),
                ..Signature::default()
            },
            body: Message::default(),
            defined: HashSet::new(),
            opsets: BTreeMap::from([(String::new(), DEFAULT_OPSET)]),
            calls: 0,
            functions: BTreeMap::new(),
        })
    }

    /// Chooses the version of a domain's operators. The standard domain, `""`, has 20 unless this
    /// is called, and any other has 1.
    pub fn opset(&mut self, domain: &str, version: i64) -> Result<&mut Self> {
        if version < 1 {
            bail!(Invalid, "version is {version}; it must be at least 1");
        }
        let domain = heap::string(standard_as_empty(domain))?;
        heap::need(heap::ITEM)?;
        self.opsets.insert(domain, version);
        Ok(self)
    }

    /// Adds the next input.
    pub fn input(&mut self, name: &str, dtype: DType, shape: &[Dim]) -> Result<&mut Self> {
        let port = port(name, Some(dtype), Some(shape))?;
        self.signature.inputs.grow(1)?;
        self.define(&[name])?;
        self.signature.inputs.push(port);
        Ok(self)
    }

    /// Adds a named tensor that travels with the plan: a weight or a constant. It is copied.
    pub fn state(&mut self, name: &str, value: &Tensor) -> Result<&mut Self> {
        name::check(name, "name")?;
        check_size(value.nbytes() + self.body.0.len() as u64)?;
        let encoded = tensors::encode(name, value)?;
        self.body.reserve(encoded.0.len())?;
        self.define(&[name])?;
        self.body.bytes(graph::INITIALIZER, encoded)?;
        Ok(self)
    }

    /// Adds an ONNX operator, such as `Add`, or `ai.onnx.ml.Scaler` for one of another domain. An
    /// empty name leaves out an optional input or output.
    pub fn op(
        &mut self,
        operator: &str,
        inputs: &[&str],
        outputs: &[&str],
        attributes: &[(&str, Attribute<'_>)],
    ) -> Result<&mut Self> {
        name::check(operator, "operator")?;
        let (domain, operator) = operator.rsplit_once('.').unwrap_or(("", operator));
        let domain = standard_as_empty(domain);
        let mut message = Message::default();
        for input in inputs {
            if !input.is_empty() {
                self.check_defined(input)?;
            }
            message.bytes(node::INPUT, input)?;
        }
        for output in outputs {
            message.bytes(node::OUTPUT, output)?;
        }
        message
            .bytes(node::OP_TYPE, operator)?
            .bytes(node::DOMAIN, domain)?;
        for &(name, value) in attributes {
            message.bytes(node::ATTRIBUTE, attributes::encode(name, value)?)?;
        }
        let named = heap::collect(outputs.iter().copied().filter(|name| !name.is_empty()))?;
        if named.is_empty() {
            bail!(Invalid, "the operator {operator:?} has no output");
        }
        self.body.reserve(message.0.len())?;
        self.define(&named)?;
        self.opsets.entry(domain.into()).or_insert(1);
        self.body.bytes(graph::NODE, message)?;
        Ok(self)
    }

    /// Adds all that another plan does, with a copy of its state. `inputs` name the values for its inputs, and
    /// may go on to its optional ones. `outputs` are new names for its outputs. An empty name leaves out an
    /// optional input or an output. Its own names get the prefix `@0/` in the first such call, and so on.
    ///
    /// Whichever of the two has the earlier operator set is rewritten for the later one. A set below 20 that was
    /// chosen with [`Self::opset`] is not raised.
    pub fn call(&mut self, plan: &Plan, inputs: &[&str], outputs: &[&str]) -> Result<&mut Self> {
        let (signature, bytes) = (plan.signature(), plan.as_bytes());
        let given = heap::collect(inputs.iter().map(|name| (!name.is_empty()).then_some(name)))?;
        signature.check_given(&given)?;
        given
            .iter()
            .flatten()
            .try_for_each(|name| self.check_defined(name))?;
        if outputs.len() != signature.outputs.len() {
            bail!(
                Invalid,
                "the output count is {}, but the plan gives {}: {signature}",
                outputs.len(),
                signature.outputs.len()
            );
        }
        let (mut opsets, mut functions) = (inline::opsets(bytes)?, BTreeMap::new());
        let (ours, theirs) = (
            self.opsets[""],
            opsets.remove("").unwrap_or(self.opsets[""]),
        );
        for message in each(bytes, model::FUNCTIONS) {
            let message = message?;
            let key = heap::concat(&[
                last(message, function::DOMAIN)?,
                b".",
                last(message, function::NAME)?,
            ])?;
            if self
                .functions
                .get(&key)
                .is_some_and(|known| known != message)
            {
                bail!(
                    Invalid,
                    "two plans differ on the function {:?}",
                    String::from_utf8_lossy(&key)
                );
            }
            functions.insert(key, heap::copy(message)?);
        }
        let is_fixed = if theirs > ours {
            ours < DEFAULT_OPSET || !self.functions.is_empty()
        } else {
            !functions.is_empty()
        };
        if theirs != ours && is_fixed {
            bail!(
                Unsupported,
                "the plan {:?} needs operator set {theirs}, and this one has {ours}; choose that set first",
                signature.name
            );
        }
        let blame =
            |error: crate::Error| error.context(format_args!("the plan {:?}", signature.name));
        let body = inline::body(plan.model(), &format!("@{}/", self.calls), inputs, outputs)?;
        let body = inline::upgraded(&body.0, theirs, ours)
            .map_err(blame)?
            .unwrap_or(body);
        let mut raised = (theirs > ours)
            .then(|| inline::upgraded(&self.body.0, ours, theirs))
            .transpose()?
            .flatten();
        check_size((self.body.0.len() + body.0.len()) as u64)?;
        raised
            .as_mut()
            .unwrap_or(&mut self.body)
            .reserve(body.0.len())?;
        self.define(&heap::collect(
            outputs.iter().copied().filter(|name| !name.is_empty()),
        )?)?;
        if let Some(raised) = raised {
            self.body = raised;
        }
        self.body.append(&body.0)?;
        for (domain, version) in opsets.into_iter().chain([(String::new(), theirs)]) {
            self.opsets
                .entry(domain)
                .and_modify(|known| *known = version.max(*known))
                .or_insert(version);
        }
        self.functions.append(&mut functions);
        self.calls += 1;
        Ok(self)
    }

    /// Makes a value the next output. Its dtype, or its dtype and shape, may be declared, to show
    /// in the signature.
    pub fn output(
        &mut self,
        name: &str,
        dtype: Option<DType>,
        shape: Option<&[Dim]>,
    ) -> Result<&mut Self> {
        self.check_defined(name)?;
        if self.signature.outputs.iter().any(|port| port.name == name) {
            bail!(
                Invalid,
                "{name:?} is an output already; pass it through Identity to give it twice"
            );
        }
        let input = self.signature.inputs.iter().find(|port| port.name == name);
        let port = match input {
            Some(input) => port(name, input.dtype, input.shape.as_deref())?,
            None => port(name, dtype, shape)?,
        };
        self.signature.outputs.grow(1)?.push(port);
        Ok(self)
    }

    /// The plan so far.
    pub fn build(&self) -> Result<Plan> {
        if self.signature.outputs.is_empty() {
            bail!(Invalid, "the plan {:?} has no output", self.signature.name);
        }
        let mut message = Message::default();
        message.integer(model::IR_VERSION, ir_version(self.opsets[""]))?;
        message.bytes(model::PRODUCER_NAME, "dlferry")?;
        for (domain, &version) in &self.opsets {
            let mut entry = Message::of(opset::DOMAIN, domain)?;
            message.bytes(model::OPSET_IMPORT, entry.integer(opset::VERSION, version)?)?;
        }
        for function in self.functions.values() {
            message.bytes(model::FUNCTIONS, function)?;
        }
        let ports = ports::encode(&self.signature)?;
        message.open(model::GRAPH, self.body.0.len() + ports.len())?;
        message.0.extend_from_slice(&self.body.0);
        message.0.extend_from_slice(&ports);
        Model::from_vec(message.0).map(Plan::new)
    }

    fn check_defined(&self, name: &str) -> Result<()> {
        if !self.defined.contains(name) {
            bail!(
                Invalid,
                "no input, state or operator's output is named {name:?}"
            );
        }
        Ok(())
    }

    fn define(&mut self, names: &[&str]) -> Result<()> {
        let mut new = HashSet::new();
        for &name in names {
            name::check(name, "name")?;
            if self.defined.contains(name) || !new.grow(1)?.insert(name.to_owned()) {
                bail!(Invalid, "two values are named {name:?}");
            }
        }
        self.defined.grow(new.len())?.extend(new);
        Ok(())
    }
}

fn standard_as_empty(domain: &str) -> &str {
    if domain == "ai.onnx" { "" } else { domain }
}

/// The oldest version of the file format, from 9 on, that can hold an operator set.
fn ir_version(opset: i64) -> i64 {
    match opset {
        ..=20 => 9,
        21 | 22 => 10,
        23 => 11,
        24 => 12,
        _ => 13,
    }
}

fn port(name: &str, dtype: Option<DType>, shape: Option<&[Dim]>) -> Result<Port> {
    match (dtype, shape) {
        (Some(dtype), _) => _ = element_type(name, dtype)?,
        (None, Some(_)) => bail!(
            Invalid,
            "{name:?} has a shape but no dtype; ONNX needs both"
        ),
        (None, None) => {}
    }
    let dims = shape.unwrap_or_default();
    layout::check_rank(dims.len())?;
    for (axis, dim) in dims.iter().enumerate() {
        match dim {
            Dim::Fixed(extent @ ..0) => bail!(
                Invalid,
                "shape[{axis}] of {name:?} is {extent}; it must be at least 0, or -1 for any"
            ),
            Dim::Named(name) => name::check(name, "an axis's name")?,
            _ => {}
        }
    }
    Ok(Port {
        name: name.into(),
        dtype,
        shape: (shape.map(|dims| heap::collect(dims.iter().cloned()))).transpose()?,
    })
}
