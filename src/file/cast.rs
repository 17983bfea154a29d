//! Which tensors a dtype that is asked of a whole file applies to.

use crate::DType;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    /// Booleans too.
    Integer,
    Real,
    Complex,
}

impl Kind {
    pub fn of(dtype: DType) -> Self {
        match dtype.code() {
            DType::CODE_INT | DType::CODE_UINT => Self::Integer,
            DType::CODE_COMPLEX => Self::Complex,
            code if code == DType::BOOL.code() => Self::Integer,
            _ => Self::Real,
        }
    }
}

/// As in PyTorch, a floating-point dtype leaves the indices and masks beside floating-point tensors alone.
#[derive(Clone, Copy)]
pub(super) struct Cast {
    wanted: Option<DType>,
    only_reals: bool,
}

impl Cast {
    /// `all` applies it to every tensor. `given` are the dtypes of the tensors.
    pub fn new(wanted: Option<DType>, all: bool, mut given: impl Iterator<Item = DType>) -> Self {
        let is_real = |dtype| Kind::of(dtype) == Kind::Real;
        let only_reals = !all && wanted.is_some_and(is_real) && given.any(is_real);
        Self { wanted, only_reals }
    }

    pub fn spares(self, given: DType) -> bool {
        self.only_reals && Kind::of(given) != Kind::Real
    }

    pub fn of(self, given: DType) -> DType {
        self.wanted.filter(|_| !self.spares(given)).unwrap_or(given)
    }
}
