//! Copies that scale and shift, and that join tensors or choose rows.

use std::mem::offset_of;

use crate::{
    Factor, Output, Result, Scaling, Tensor,
    capi::{
        args,
        desc::{dlf_dtype, dlf_tensor},
        status::{dlf_status, guard},
    },
    error::bail,
};

/// An integer destination gets the nearest integer, ties to even, and not the truncated one.
pub const DLF_SCALING_ROUND: u32 = 1;

/// `element * scale + shift`. The multiply and the add are each rounded, in float32, or in float64 if the source
/// or the destination is that or is an integer of more than 16 bits. The result is then cast, and so an integer
/// saturates. Where a pointer to one is NULL, the elements are only cast.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct dlf_scaling {
    pub struct_size: u32,
    /// `DLF_SCALING_*` flags.
    pub flags: u32,
    /// It has no default: set it to 1 for none.
    pub scale: f64,
    /// A shift of -0.0 changes nothing, and one of 0 only a zero's sign.
    pub shift: f64,
    /// Unless it is NULL, it takes the place of `scale`: real numbers that broadcast to the destination.
    pub scales: *const dlf_tensor,
    /// The same for `shift`.
    pub shifts: *const dlf_tensor,
}

unsafe fn with_scaling<T>(
    given: *const dlf_scaling,
    call: impl FnOnce(Option<&Scaling<'_>>) -> Result<T>,
) -> Result<T> {
    if given.is_null() {
        return call(None);
    }
    // SAFETY: zeros are a valid scaling, and the header's rules cover each pointer.
    unsafe {
        let given =
            args::options(given, DLF_SCALING_ROUND).map_err(|error| error.context("scaling"))?;
        // What a short struct leaves out reads as zero, and that is no default for a scale.
        if (given.struct_size as usize) < offset_of!(dlf_scaling, shift) {
            bail!(
                Invalid,
                "scaling->struct_size is {}; set it to sizeof(*scaling)",
                given.struct_size
            );
        }
        let borrow =
            |t: *const dlf_tensor, name| (!t.is_null()).then(|| args::borrow(t, name)).transpose();
        let (scales, shifts) = (
            borrow(given.scales, "scaling->scales")?,
            borrow(given.shifts, "scaling->shifts")?,
        );
        let scaling = Scaling::new()
            .scale(scales.as_deref().map_or(given.scale.into(), Factor::Tensor))
            .shift(shifts.as_deref().map_or(given.shift.into(), Factor::Tensor));
        call(Some(&scaling.round(given.flags != 0)))
    }
}

/// As `dlf_copy`, and writes `src * scale + shift`, in the same one pass. A tensor that is both `dst` and `src`
/// is changed in place, with no temporary copy.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dlf_copy_scaled(
    dst: *const dlf_tensor,
    src: *const dlf_tensor,
    scaling: *const dlf_scaling,
) -> dlf_status {
    // SAFETY: the header's rules cover each pointer.
    guard(|| unsafe {
        let (dst, src) = (args::borrow(dst, "dst")?, args::borrow(src, "src")?);
        with_scaling(scaling, |scaling| match scaling {
            Some(scaling) => crate::copy_scaled(&dst, &src, scaling),
            None => crate::copy(&dst, &src),
        })
    })
}

/// A new row-major tensor of `t * scale + shift`, in `dtype`. If that is 0 it has the dtype of `t`, except that
/// booleans, and integers that are not rounded, give the float that the arithmetic is done in.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dlf_scaled(
    t: *const dlf_tensor,
    scaling: *const dlf_scaling,
    dtype: dlf_dtype,
    out: *mut *mut dlf_tensor,
) -> dlf_status {
    // SAFETY: the header's rules cover each pointer.
    unsafe {
        args::output_tensor(out, || {
            let (t, dtype) = (args::borrow(t, "t")?, args::optional_dtype(dtype)?);
            with_scaling(scaling, |scaling| match scaling {
                Some(scaling) => t.scaled(scaling, dtype),
                None => t.require(crate::Needs::COPY, dtype),
            })
        })
    }
}

/// Where the result of a call goes.
#[derive(Clone, Copy)]
enum Place {
    Into(*const dlf_tensor),
    New(dlf_dtype, *mut *mut dlf_tensor),
}

impl Place {
    unsafe fn fill(
        self,
        scaling: *const dlf_scaling,
        call: impl FnOnce(Output<'_>, Option<&Scaling<'_>>) -> Result<Tensor>,
    ) -> dlf_status {
        // SAFETY: the header's rules cover each pointer, and no share of a borrowed tensor is kept.
        unsafe {
            match self {
                Self::Into(dst) => guard(|| {
                    let dst = args::borrow(dst, "dst")?;
                    with_scaling(scaling, |scaling| {
                        call(Output::Into(&dst), scaling).map(drop)
                    })
                }),
                Self::New(dtype, out) => args::output_tensor(out, || {
                    let output = args::optional_dtype(dtype)?.map_or(Output::New, Output::Cast);
                    with_scaling(scaling, |scaling| call(output, scaling))
                }),
            }
        }
    }

    unsafe fn join(
        self,
        count: usize,
        parts: *const *const dlf_tensor,
        axis: i32,
        stacks: bool,
        scaling: *const dlf_scaling,
    ) -> dlf_status {
        // SAFETY: the header's rules cover each pointer.
        unsafe {
            self.fill(scaling, |output, scaling| {
                let parts = args::each(parts, count, "parts", args::borrow)?;
                match stacks {
                    true => crate::stack(&parts, axis, output, scaling),
                    false => crate::concat(&parts, axis, output, scaling),
                }
            })
        }
    }

    unsafe fn gather(
        self,
        src: *const dlf_tensor,
        indices: *const dlf_tensor,
        scaling: *const dlf_scaling,
    ) -> dlf_status {
        // SAFETY: the header's rules cover each pointer.
        unsafe {
            self.fill(scaling, |output, scaling| {
                crate::gather(
                    &*args::borrow(src, "src")?,
                    &*args::borrow(indices, "indices")?,
                    output,
                    scaling,
                )
            })
        }
    }
}

/// Copies any producer's tensors of one shape into a new one that has a new `axis`, with a position along it
/// for each. The factors of `scaling` broadcast to the result. `dtype` is as in `dlf_scaled`, and is needed if
/// the parts have several.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dlf_stack(
    count: usize,
    parts: *const *const dlf_tensor,
    axis: i32,
    scaling: *const dlf_scaling,
    dtype: dlf_dtype,
    out: *mut *mut dlf_tensor,
) -> dlf_status {
    // SAFETY: the header's rules cover each pointer.
    unsafe { Place::New(dtype, out).join(count, parts, axis, true, scaling) }
}

/// As `dlf_stack`, into a tensor of the result's shape, with any dtype and strides. It may overlap a source, and is
/// unchanged after a failure.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dlf_stack_into(
    dst: *const dlf_tensor,
    count: usize,
    parts: *const *const dlf_tensor,
    axis: i32,
    scaling: *const dlf_scaling,
) -> dlf_status {
    // SAFETY: the header's rules cover each pointer.
    unsafe { Place::Into(dst).join(count, parts, axis, true, scaling) }
}

/// As `dlf_stack`, along an axis that the parts have. Their other extents must be equal.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dlf_concat(
    count: usize,
    parts: *const *const dlf_tensor,
    axis: i32,
    scaling: *const dlf_scaling,
    dtype: dlf_dtype,
    out: *mut *mut dlf_tensor,
) -> dlf_status {
    // SAFETY: the header's rules cover each pointer.
    unsafe { Place::New(dtype, out).join(count, parts, axis, false, scaling) }
}

/// As `dlf_concat`, into a tensor of the result's shape, with any dtype and strides. It may overlap a source, and is
/// unchanged after a failure.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dlf_concat_into(
    dst: *const dlf_tensor,
    count: usize,
    parts: *const *const dlf_tensor,
    axis: i32,
    scaling: *const dlf_scaling,
) -> dlf_status {
    // SAFETY: the header's rules cover each pointer.
    unsafe { Place::Into(dst).join(count, parts, axis, false, scaling) }
}

/// Copies the rows of `src` that `indices` name, as `numpy.take` does along axis 0. Those are integers of any
/// shape, and a negative one counts from the end. The rest is as in `dlf_stack`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dlf_gather(
    src: *const dlf_tensor,
    indices: *const dlf_tensor,
    scaling: *const dlf_scaling,
    dtype: dlf_dtype,
    out: *mut *mut dlf_tensor,
) -> dlf_status {
    // SAFETY: the header's rules cover each pointer.
    unsafe { Place::New(dtype, out).gather(src, indices, scaling) }
}

/// As `dlf_gather`, into a tensor of the result's shape, with any dtype and strides. It may overlap a source, and is
/// unchanged after a failure.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dlf_gather_into(
    dst: *const dlf_tensor,
    src: *const dlf_tensor,
    indices: *const dlf_tensor,
    scaling: *const dlf_scaling,
) -> dlf_status {
    // SAFETY: the header's rules cover each pointer.
    unsafe { Place::Into(dst).gather(src, indices, scaling) }
}
