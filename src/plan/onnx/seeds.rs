//! Giving random operators seeds from the system. ONNX Runtime's own default is fixed for a process, so a plan that
//! was loaded again would repeat its draws.

use ring::rand::{SystemRandom, generate};

use super::{
    attributes::{self, Attribute},
    model::Model,
    schema::node,
    walk::{self, Part},
    wire::each,
};
use crate::error::{Result, error};

/// Which operators get a new seed.
#[derive(Clone, Copy, PartialEq)]
pub enum Reseed {
    /// Those for which the plan gives none.
    Unseeded,
    /// Every one, so that the plan's author cannot foresee a draw.
    All,
}

const DRAWING: [&str; 6] = [
    "Bernoulli",
    "Multinomial",
    "RandomNormal",
    "RandomNormalLike",
    "RandomUniform",
    "RandomUniformLike",
];

/// The model with new seeds, or `None` if it needs none.
pub fn reseeded(model: &Model, which: Reseed) -> Result<Option<Model>> {
    let changed = walk::rewrite(model.bytes().bytes(), Part::Model, &mut |part, message| {
        let Some(kind) = (part == Part::Node)
            .then(|| attributes::standard_kind(message))
            .transpose()?
            .flatten()
        else {
            return Ok(None);
        };
        // The third input turns training on.
        let drops = kind == b"Dropout" && each(message, node::INPUT).count() > 2;
        let is_kept = || which == Reseed::Unseeded && attributes::named(message, "seed").is_some();
        if !drops && !DRAWING.iter().any(|name| name.as_bytes() == kind) || is_kept() {
            return Ok(None);
        }
        let drawn = generate(&SystemRandom::new())
            .map_err(|_| error!(Io, "the system gives no random numbers"))?;
        let seed = u32::from_le_bytes(drawn.expose()) >> 1;
        let seed = if drops {
            Attribute::Int(seed.into())
        } else {
            Attribute::Float(seed as f32)
        };
        let mut seeded = attributes::without(message, "seed")?;
        seeded.bytes(node::ATTRIBUTE, attributes::encode("seed", seed)?)?;
        Ok(Some(vec![seeded]))
    })?;
    changed
        .map(|message| Model::from_vec(message.0))
        .transpose()
}
