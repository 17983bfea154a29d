//! Views.

use crate::{
    DType, Result, Tensor,
    capi::{
        args,
        desc::{dlf_dtype, dlf_tensor},
        status::dlf_status,
    },
};

#[inline(always)]
unsafe fn view(
    t: *const dlf_tensor,
    out: *mut *mut dlf_tensor,
    make: impl FnOnce(&Tensor) -> Result<Tensor>,
) -> dlf_status {
    // SAFETY: the C caller vouches for each pointer.
    unsafe { args::output_tensor(out, || make(&*args::ours(t, "t")?)) }
}

/// A range along one axis, as in a Python slice. `INT64_MIN` and `INT64_MAX` are past either end.
/// Like every view, it never copies, works on any device and inherits read-only. A view of packed
/// elements that would start inside a byte is `DLF_E_NEEDS_COPY`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dlf_slice(
    t: *const dlf_tensor,
    axis: i32,
    start: i64,
    stop: i64,
    step: i64,
    out: *mut *mut dlf_tensor,
) -> dlf_status {
    // SAFETY: the header's rules cover each pointer.
    unsafe { view(t, out, |t| t.slice(axis, start, stop, step)) }
}

/// One position along an axis, which the result no longer has.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dlf_select(
    t: *const dlf_tensor,
    axis: i32,
    index: i64,
    out: *mut *mut dlf_tensor,
) -> dlf_status {
    // SAFETY: the header's rules cover each pointer.
    unsafe { view(t, out, |t| t.select(axis, index)) }
}

/// The axes in another order: axis `i` of the result is axis `axes[i]` of `t`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dlf_permute(
    t: *const dlf_tensor,
    ndim: i32,
    axes: *const i32,
    out: *mut *mut dlf_tensor,
) -> dlf_status {
    // SAFETY: the header's rules cover each pointer.
    unsafe { view(t, out, |t| t.permute(args::per_axis(axes, ndim, "axes")?)) }
}

/// Two axes swapped.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dlf_transpose(
    t: *const dlf_tensor,
    first: i32,
    second: i32,
    out: *mut *mut dlf_tensor,
) -> dlf_status {
    // SAFETY: the header's rules cover each pointer.
    unsafe { view(t, out, |t| t.transpose(first, second)) }
}

/// An axis in reverse order.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dlf_flip(
    t: *const dlf_tensor,
    axis: i32,
    out: *mut *mut dlf_tensor,
) -> dlf_status {
    // SAFETY: the header's rules cover each pointer.
    unsafe { view(t, out, |t| t.flip(axis)) }
}

/// The same elements without an axis whose extent is 1.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dlf_squeeze(
    t: *const dlf_tensor,
    axis: i32,
    out: *mut *mut dlf_tensor,
) -> dlf_status {
    // SAFETY: the header's rules cover each pointer.
    unsafe { view(t, out, |t| t.squeeze(axis)) }
}

/// The same elements without any axis whose extent is 1.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dlf_squeeze_all(
    t: *const dlf_tensor,
    out: *mut *mut dlf_tensor,
) -> dlf_status {
    // SAFETY: the header's rules cover each pointer.
    unsafe { view(t, out, Tensor::squeeze_all) }
}

/// The same elements with a new axis of extent 1, which is `axis` of the result.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dlf_unsqueeze(
    t: *const dlf_tensor,
    axis: i32,
    out: *mut *mut dlf_tensor,
) -> dlf_status {
    // SAFETY: the header's rules cover each pointer.
    unsafe { view(t, out, |t| t.unsqueeze(axis)) }
}

/// The same elements under another shape. One extent may be -1. It is `DLF_E_NEEDS_COPY` exactly
/// where NumPy's reshape would copy.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dlf_reshape(
    t: *const dlf_tensor,
    ndim: i32,
    shape: *const i64,
    out: *mut *mut dlf_tensor,
) -> dlf_status {
    // SAFETY: the header's rules cover each pointer.
    unsafe { view(t, out, |t| t.reshape(args::per_axis(shape, ndim, "shape")?)) }
}

/// The elements repeated to fill a shape, by NumPy's rules. The result is read-only.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dlf_broadcast(
    t: *const dlf_tensor,
    ndim: i32,
    shape: *const i64,
    out: *mut *mut dlf_tensor,
) -> dlf_status {
    // SAFETY: the header's rules cover each pointer.
    unsafe {
        view(t, out, |t| {
            t.broadcast(args::per_axis(shape, ndim, "shape")?)
        })
    }
}

/// The same bytes as another type, as NumPy's `ndarray.view` does.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dlf_bitcast(
    t: *const dlf_tensor,
    dtype: dlf_dtype,
    out: *mut *mut dlf_tensor,
) -> dlf_status {
    // SAFETY: the header's rules cover each pointer.
    unsafe { view(t, out, |t| t.bitcast(DType::from_raw(dtype))) }
}

/// Any layout that stays inside `t`'s storage, `offset` elements from `t`'s first element.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dlf_as_strided(
    t: *const dlf_tensor,
    ndim: i32,
    shape: *const i64,
    strides: *const i64,
    offset: i64,
    out: *mut *mut dlf_tensor,
) -> dlf_status {
    // SAFETY: the header's rules cover each pointer.
    unsafe {
        view(t, out, |t| {
            t.as_strided(
                args::per_axis(shape, ndim, "shape")?,
                args::per_axis(strides, ndim, "strides")?,
                offset,
            )
        })
    }
}

/// The same elements, flagged read-only.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dlf_read_only(
    t: *const dlf_tensor,
    out: *mut *mut dlf_tensor,
) -> dlf_status {
    // SAFETY: the header's rules cover each pointer.
    unsafe { view(t, out, Tensor::read_only) }
}
