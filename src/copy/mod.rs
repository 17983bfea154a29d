//! Copies between any two layouts, with casts.

mod naive;
mod overlap;
mod require;
mod threads;

pub use require::Needs;
pub use threads::set_threads;

use crate::{
    Tensor,
    error::Result,
    tensor::{Strided, layout},
};

/// Copies `src` into `dst`, broadcasting it to `dst`'s shape and casting it to `dst`'s dtype.
///
/// If the two overlap, the result is as if `src` were read first. A destination that overlaps
/// itself is refused. After a failure, `dst` is unchanged.
pub fn copy(dst: &Tensor, src: &Tensor) -> Result<()> {
    copy_strided(&dst.strided(), &src.strided())
}

/// [`copy`] for any validated elements.
pub(crate) fn copy_strided(dst: &Strided<'_>, src: &Strided<'_>) -> Result<()> {
    dst.check_writable("dst")?;
    src.check_readable("src")?;
    naive::check_cast(dst.dtype, src.dtype)?;
    let strides =
        layout::broadcast(src.shape, src.strides, dst.shape).map_err(|e| e.context("src"))?;
    if dst.numel == 0 {
        return Ok(());
    }
    overlap::check_distinct(dst)?;
    if overlap::may_share(dst, src) {
        let saved = Tensor::allocate(
            src.dtype,
            src.shape,
            src.flags.without(crate::Flags::READ_ONLY),
            false,
        )?;
        copy_strided(&saved.strided(), src)?;
        return copy_strided(dst, &saved.strided());
    }
    let src = Strided {
        shape: dst.shape,
        strides: &strides,
        numel: dst.numel,
        ..*src
    };
    // SAFETY: both are valid, reachable and of one shape, and the cast was checked.
    unsafe { naive::copy(dst, &src) };
    Ok(())
}
