//! What is saved under one name: a tensor, or elements that arrive in pieces.

use std::{fmt, slice};

use crate::{
    DType, Error, Needs, Tensor, copy,
    error::{Result, bail},
    file::{Pieces, Reader},
    tensor::layout,
};

/// The bytes of a piece. Gathering a transposed file takes a pass over it for each one.
const PIECE: usize = 32 << 20;

type Supply<'a> = Box<dyn Iterator<Item = Result<Tensor>> + 'a>;

enum Elements<'a> {
    Tensor(Tensor),
    /// Called with the length that a piece should have.
    Lazy(Box<dyn FnOnce(usize) -> Result<Supply<'a>> + 'a>),
}

/// A named tensor to save. Its elements are read, a piece at a time, only when their turn comes.
pub struct Entry<'a> {
    name: String,
    shape: Vec<i64>,
    /// The dtype that the elements come in.
    given: DType,
    /// The dtype that they are saved in.
    dtype: DType,
    elements: Elements<'a>,
}

/// Counts the bytes that were written, and tells the caller.
pub(in crate::file) struct Progress<'r> {
    done: u64,
    total: u64,
    report: &'r mut dyn FnMut(u64, u64) -> Result<()>,
}

impl<'r> Progress<'r> {
    pub fn new(total: u64, report: &'r mut dyn FnMut(u64, u64) -> Result<()>) -> Self {
        Self {
            done: 0,
            total,
            report,
        }
    }

    pub fn total(&self) -> u64 {
        self.total
    }

    /// Corrects the total, for a format that stores shared elements once.
    pub fn set_total(&mut self, total: u64) {
        self.total = total;
    }
}

impl<'a> Entry<'a> {
    /// A tensor of any strides.
    pub fn new(name: impl Into<String>, tensor: &Tensor) -> Self {
        Self {
            name: name.into(),
            shape: tensor.shape().into(),
            given: tensor.dtype(),
            dtype: tensor.dtype(),
            elements: Elements::Tensor(tensor.clone()),
        }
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
        let supply = |len| Ok(Box::new(pieces(len)?.into_iter()) as Supply<'a>);
        Self {
            name: name.into(),
            shape: shape.into(),
            given: dtype,
            dtype,
            elements: Elements::Lazy(Box::new(supply)),
        }
    }

    /// The same elements, cast to `dtype` as they are saved.
    #[must_use]
    pub fn cast(self, dtype: DType) -> Self {
        Self { dtype, ..self }
    }

    /// The same elements under another name.
    #[must_use]
    pub fn renamed(self, name: impl Into<String>) -> Self {
        let name = name.into();
        Self { name, ..self }
    }

    /// The name that it is saved under.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The dtype that it is saved in.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The extent of each axis.
    pub fn shape(&self) -> &[i64] {
        &self.shape
    }

    /// The tensor, if it is saved as it is.
    pub(in crate::file) fn tensor(&self) -> Option<&Tensor> {
        match &self.elements {
            Elements::Tensor(tensor) if self.given == self.dtype => Some(tensor),
            _ => None,
        }
    }

    pub(in crate::file) fn blame(&self, error: Error) -> Error {
        match &*self.name {
            "" => error,
            name => error.context(format_args!("tensor {name:?}")),
        }
    }

    pub(in crate::file) fn check(&self) -> Result<()> {
        self.dtype.validate()?;
        layout::count(&self.shape, self.dtype.element_bits(false))?;
        if let Elements::Tensor(tensor) = &self.elements {
            tensor.strided().check_readable("it")?;
        }
        if self.given != self.dtype {
            if [self.given, self.dtype].contains(&DType::FLOAT4_E2M1FN_X2) {
                bail!(
                    Unsupported,
                    "cannot cast {} to {} while saving, since that changes the shape; use \
                     float4_e2m1fn, which has the same bytes",
                    self.given,
                    self.dtype
                );
            }
            // Copying nothing refuses a cast that does not exist.
            let nothing = |dtype| Tensor::empty(dtype, &[0]);
            copy(&nothing(self.dtype)?, &nothing(self.given)?)?;
        }
        Ok(())
    }

    /// The number of elements, once [`Self::check`] has passed.
    pub(in crate::file) fn numel(&self) -> i64 {
        self.shape.iter().product()
    }

    /// The bytes that the elements take in a file, once [`Self::check`] has passed.
    pub(in crate::file) fn nbytes(&self) -> u64 {
        (self.numel() as u128 * u128::from(self.dtype.element_bits(false))).div_ceil(8) as u64
    }

    /// Gives `sink` the bytes of the elements, in row-major order.
    pub(in crate::file) fn write(
        self,
        progress: &mut Progress<'_>,
        mut sink: impl FnMut(&[u8]) -> Result<()>,
    ) -> Result<()> {
        let (name, given, dtype, mut left) = (&self.name, self.given, self.dtype, self.numel());
        let len = (PIECE / given.size().max(dtype.size())).next_multiple_of(8);
        let supply = match self.elements {
            Elements::Tensor(tensor) => Box::new([Ok(tensor)].into_iter()),
            Elements::Lazy(supply) => supply(len)?,
        };
        for part in supply {
            let part = part?;
            if part.dtype() != given || part.numel() > left {
                bail!(
                    Invalid,
                    "tensor {name:?} needs {left} more of {given}, but its next piece is {} of {}",
                    part.numel(),
                    part.dtype()
                );
            }
            left -= part.numel();
            if left != 0 && part.numel() % 8 * i64::from(dtype.element_bits(false)) % 8 != 0 {
                bail!(Invalid, "a piece of tensor {name:?} ends inside a byte");
            }
            for piece in Pieces::new(&part, len)? {
                let piece = piece?.require(Needs::NONE, Some(dtype))?;
                // SAFETY: a piece is contiguous, not empty, and in memory that the CPU can reach.
                sink(unsafe { slice::from_raw_parts(piece.data(), piece.nbytes() as usize) })?;
                progress.done += piece.nbytes();
                (progress.report)(progress.done, progress.total)?;
            }
        }
        if left != 0 {
            bail!(
                Invalid,
                "the pieces of tensor {name:?} end {left} elements early"
            );
        }
        Ok(())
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
        write!(f, "Entry({:?}, {} {:?})", self.name, self.dtype, self.shape)
    }
}
