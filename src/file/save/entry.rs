//! What is saved under one name: a tensor, or elements that arrive in pieces.

use std::fmt;

use crate::{
    DType, Tensor,
    error::Result,
    file::{
        encode::{Elements, Outgoing, Parts},
        reader::Reader,
    },
};

/// A named tensor to save. Its elements are read, a piece at a time, only when their turn comes.
pub struct Entry<'a>(pub(super) Outgoing<'a>);

impl<'a> Entry<'a> {
    /// A tensor of any strides.
    pub fn new(name: impl Into<String>, tensor: &Tensor) -> Self {
        Self(Outgoing::new(name, tensor))
    }

    /// A member of an open file, which is copied across in bounded memory.
    pub fn member(reader: &'a Reader, name: &str) -> Result<Self> {
        let (info, member) = (reader.describe(name)?, name.to_owned());
        let pieces = move |len| reader.pieces(&member, len);
        Ok(Self::lazy(name, info.dtype, &info.shape, pieces))
    }

    /// Elements that come from `pieces`, which is called with a good length for one piece. The
    /// pieces have `dtype` and any shapes; in row-major order, they make up `shape` exactly.
    pub fn lazy<I: IntoIterator<Item = Result<Tensor>> + 'a>(
        name: impl Into<String>,
        dtype: DType,
        shape: &[i64],
        pieces: impl FnOnce(usize) -> Result<I> + 'a,
    ) -> Self {
        let parts = |len| Ok(Box::new(pieces(len)?.into_iter()) as Parts<'a>);
        Self(Outgoing {
            name: name.into(),
            shape: shape.into(),
            given: dtype,
            dtype,
            elements: Elements::Lazy(Box::new(parts)),
        })
    }

    /// The same elements, cast to `dtype` as they are saved.
    #[must_use]
    pub fn cast(self, dtype: DType) -> Self {
        Self(Outgoing { dtype, ..self.0 })
    }

    /// The same elements under another name.
    #[must_use]
    pub fn renamed(self, name: impl Into<String>) -> Self {
        let name = name.into();
        Self(Outgoing { name, ..self.0 })
    }

    /// The name that it is saved under.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// The dtype that it is saved in.
    pub fn dtype(&self) -> DType {
        self.0.dtype
    }

    /// The extent of each axis.
    pub fn shape(&self) -> &[i64] {
        &self.0.shape
    }
}

impl<N: Into<String>> From<(N, &Tensor)> for Entry<'_> {
    fn from((name, tensor): (N, &Tensor)) -> Self {
        Self::new(name, tensor)
    }
}

impl<N: Into<String>> From<(N, Tensor)> for Entry<'_> {
    fn from((name, tensor): (N, Tensor)) -> Self {
        Self::new(name, &tensor)
    }
}

impl fmt::Debug for Entry<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (name, dtype, shape) = (self.name(), self.dtype(), self.shape());
        write!(f, "Entry({name:?}, {dtype} {shape:?})")
    }
}
