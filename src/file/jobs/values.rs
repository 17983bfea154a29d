//! Elements of any numeric dtype, widened without loss, a block at a time.

pub(crate) use crate::file::cast::Kind;
use crate::{DType, Needs, Result, Scalar, Tensor, error::bail};

/// The elements that are widened at once: few enough to stay in the cache.
const BLOCK: usize = 4096;

#[derive(Clone, Copy)]
pub(crate) enum Number {
    Integer(i128),
    Real(f64),
    Complex(f64, f64),
}

impl From<Number> for Scalar {
    fn from(number: Number) -> Self {
        match number {
            Number::Integer(value) => {
                i64::try_from(value).map_or(Self::UInt(value as u64), Self::Int)
            }
            Number::Real(value) => Self::Float(value),
            Number::Complex(re, im) => Self::Complex(re, im),
        }
    }
}

impl From<Scalar> for Number {
    fn from(scalar: Scalar) -> Self {
        match scalar {
            Scalar::Bool(value) => Self::Integer(value.into()),
            Scalar::Int(value) => Self::Integer(value.into()),
            Scalar::UInt(value) => Self::Integer(value.into()),
            Scalar::Float(value) => Self::Real(value),
            Scalar::Complex(re, im) => Self::Complex(re, im),
        }
    }
}

impl Number {
    /// The nearest float. A complex number counts as its magnitude.
    pub fn real(self) -> f64 {
        match self {
            Self::Integer(value) => value as f64,
            Self::Real(value) => value,
            Self::Complex(re, im) => re.hypot(im),
        }
    }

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
        Ok(cast(&wide.reshape(&[])?, dtype)?.to_string())
    }

    /// The same, in the widest dtype of its kind.
    pub fn wide_text(self) -> Result<String> {
        self.text(match self {
            Self::Complex(..) => DType::COMPLEX128,
            _ => DType::FLOAT64,
        })
    }
}

/// Elements of the [`Kind::Integer`].
pub fn integers(elements: &Tensor) -> Result<Vec<i128>> {
    fn widen<T: Into<i128>>(values: Vec<T>) -> Vec<i128> {
        values.into_iter().map(Into::into).collect()
    }
    match elements.dtype() {
        DType::UINT64 => elements.to_vec::<u64>().map(widen),
        _ => cast(elements, DType::INT64)?.to_vec::<i64>().map(widen),
    }
}

/// Elements of the other kinds. A complex one's real part is followed by its imaginary part.
pub fn floats(elements: &Tensor) -> Result<Vec<f64>> {
    match Kind::of(elements.dtype()) {
        Kind::Complex => floats(&cast(elements, DType::COMPLEX128)?.bitcast(DType::FLOAT64)?),
        _ => cast(elements, DType::FLOAT64)?.to_vec(),
    }
}

fn cast(elements: &Tensor, dtype: DType) -> Result<Tensor> {
    if elements.dtype() == DType::FLOAT4_E2M1FN_X2 {
        bail!(
            Unsupported,
            "an element of float4_e2m1fn_x2 is two numbers; --dtype float4_e2m1fn reads the same \
             bytes as one number each, with twice the last extent"
        );
    }
    elements.require(Needs::CONTIGUOUS, Some(dtype))
}

pub enum Numbers {
    Integers(Vec<i128>),
    Reals(Vec<f64>),
    Complex(Vec<f64>),
}

impl Numbers {
    pub fn new(elements: &Tensor) -> Result<Self> {
        match Kind::of(elements.dtype()) {
            Kind::Integer => integers(elements).map(Self::Integers),
            Kind::Real => floats(elements).map(Self::Reals),
            Kind::Complex => floats(elements).map(Self::Complex),
        }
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

/// A tensor of one axis, as views that each fill one [`Numbers`].
pub fn parts(piece: &Tensor) -> impl Iterator<Item = Result<Tensor>> {
    let starts = (0..piece.numel()).step_by(BLOCK);
    starts.map(|start| piece.slice(0, start, start + BLOCK as i64, 1))
}
