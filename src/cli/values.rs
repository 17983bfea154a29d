//! Elements of any numeric dtype, widened without loss, a block at a time.

use crate::{DType, Needs, Result, Tensor};

/// The elements that are widened at once: few enough to stay in the cache.
const BLOCK: usize = 4096;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// Booleans too.
    Integer,
    Real,
    Complex,
}

impl Kind {
    pub fn of(dtype: DType) -> Self {
        let like = |other: DType| dtype.code() == other.code();
        if like(DType::INT8) || like(DType::UINT8) || like(DType::BOOL) {
            Self::Integer
        } else if like(DType::COMPLEX64) {
            Self::Complex
        } else {
            Self::Real
        }
    }
}

#[derive(Clone, Copy)]
pub enum Number {
    Integer(i128),
    Real(f64),
    Complex(f64, f64),
}

impl Number {
    /// The shortest text that reads back as this element of `dtype`.
    pub fn text(self, dtype: DType) -> Result<String> {
        let wide = match self {
            Self::Integer(value) if dtype == DType::BOOL => return Ok((value != 0).to_string()),
            Self::Integer(value) => return Ok(value.to_string()),
            Self::Real(value) => Tensor::from_vec(vec![value], &[1])?,
            Self::Complex(re, im) => {
                Tensor::from_vec(vec![re, im], &[2])?.bitcast(DType::COMPLEX128)?
            }
        };
        Ok(wide
            .reshape(&[])?
            .require(Needs::NONE, Some(dtype))?
            .to_string())
    }

    /// The same, in the widest dtype of its kind.
    pub fn wide_text(self) -> Result<String> {
        self.text(match self {
            Self::Complex(..) => DType::COMPLEX128,
            _ => DType::FLOAT64,
        })
    }
}

pub enum Block {
    Integers(Vec<i128>),
    Reals(Vec<f64>),
    /// Each real part is followed by its imaginary part.
    Complex(Vec<f64>),
}

impl Block {
    pub fn new(elements: &Tensor) -> Result<Self> {
        fn widen<T: Into<i128>>(values: Vec<T>) -> Block {
            Block::Integers(values.into_iter().map(Into::into).collect())
        }
        let cast = |dtype| elements.require(Needs::CONTIGUOUS, Some(dtype));
        Ok(match Kind::of(elements.dtype()) {
            _ if elements.dtype() == DType::UINT64 => widen(elements.to_vec::<u64>()?),
            Kind::Integer => widen(cast(DType::INT64)?.to_vec::<i64>()?),
            Kind::Real => Self::Reals(cast(DType::FLOAT64)?.to_vec()?),
            Kind::Complex => {
                Self::Complex(cast(DType::COMPLEX128)?.bitcast(DType::FLOAT64)?.to_vec()?)
            }
        })
    }

    #[inline]
    pub fn get(&self, at: usize) -> Number {
        match self {
            Self::Integers(values) => Number::Integer(values[at]),
            Self::Reals(values) => Number::Real(values[at]),
            Self::Complex(parts) => Number::Complex(parts[2 * at], parts[2 * at + 1]),
        }
    }
}

/// A tensor of one axis, as views that are each the size of a [`Block`].
pub fn parts(piece: &Tensor) -> impl Iterator<Item = Result<Tensor>> {
    let starts = (0..piece.numel()).step_by(BLOCK);
    starts.map(|start| piece.slice(0, start, start + BLOCK as i64, 1))
}
