//! What is done to each element as it is copied.

use super::cast::{steps::is_integer, working_type};
use crate::{DType, Tensor};

/// A scale or a shift.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub enum Factor<'a> {
    /// The same for every element.
    Number(f64),
    /// Real numbers that broadcast to the destination, such as one for each channel.
    Tensor(&'a Tensor),
}

impl From<f64> for Factor<'_> {
    fn from(number: f64) -> Self {
        Self::Number(number)
    }
}

impl<'a> From<&'a Tensor> for Factor<'a> {
    fn from(tensor: &'a Tensor) -> Self {
        Self::Tensor(tensor)
    }
}

/// `element * scale + shift`, for [`copy_scaled`](crate::copy_scaled) and the calls that join tensors.
///
/// The multiply and the add are each rounded, in float32, or in float64 if the source or the destination is that
/// or is an integer of more than 16 bits. The factors are first rounded to that type. The result is then cast,
/// and so an integer saturates.
#[derive(Debug, Clone, Copy)]
#[must_use]
pub struct Scaling<'a> {
    pub(super) factors: [Factor<'a>; 2],
    pub(super) round: bool,
}

impl Default for Scaling<'_> {
    fn default() -> Self {
        Self::new()
    }
}

impl<'a> Scaling<'a> {
    /// A scale of 1, and a shift that changes nothing.
    pub fn new() -> Self {
        Self {
            factors: [Factor::Number(1.0), Factor::Number(-0.0)],
            round: false,
        }
    }

    /// What each element is multiplied by.
    pub fn scale(mut self, scale: impl Into<Factor<'a>>) -> Self {
        self.factors[0] = scale.into();
        self
    }

    /// What is then added.
    pub fn shift(mut self, shift: impl Into<Factor<'a>>) -> Self {
        self.factors[1] = shift.into();
        self
    }

    /// Whether an integer destination gets the nearest integer, ties to even, and not the truncated one.
    pub fn round(self, round: bool) -> Self {
        Self { round, ..self }
    }

    /// The dtype of a new result for which none is given. Integers that are not rounded become floats.
    pub(super) fn result(&self, from: DType) -> DType {
        match from == DType::BOOL || is_integer(from) && !self.round {
            true => working_type(from, from),
            false => from,
        }
    }
}
