//! What is in a plan: its hash, its operators and its state.

use std::{ffi::c_char, ptr};

use super::graph::dlf_plan;
use crate::{
    capi::{
        args,
        desc::dlf_tensor,
        lent::{name_to_c, to_c},
        status::dlf_status,
        tensor::bundle::dlf_bundle,
    },
    heap,
};

/// The SHA-256 of the plan's bytes in hexadecimal, by which a worker that holds data knows it; NULL for NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dlf_plan_sha256(plan: *const dlf_plan) -> *const c_char {
    // SAFETY: the header's rules cover the pointer.
    unsafe { plan.as_ref() }.map_or(ptr::null(), |plan| {
        plan.sha256
            .get_or_init(|| name_to_c(plan.plan.sha256()))
            .as_ptr()
    })
}

/// The signature, the hash, the state and every operator, as lines for someone to review. The text is
/// valid until the plan is freed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dlf_plan_listing(
    plan: *const dlf_plan,
    out: *mut *const c_char,
) -> dlf_status {
    // SAFETY: the header's rules cover each pointer.
    unsafe {
        args::output_value(out, || {
            let plan = args::reference(plan, "plan")?;
            let text = to_c(&plan.plan.listing()?)?;
            Ok(plan.listing.get_or_init(|| text).as_ptr())
        })
    }
}

/// The plan's named tensors, which are read-only. Sparse ones are not among them, nor the constants of a trace.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dlf_plan_state(
    plan: *const dlf_plan,
    out: *mut *mut dlf_bundle,
) -> dlf_status {
    // SAFETY: the header's rules cover each pointer.
    unsafe {
        args::output_boxed(out, || {
            args::reference(plan, "plan")?.plan.state().map(dlf_bundle)
        })
    }
}

/// The same plan with copies of these in place of some of its state. Each has the shape of the one that it replaces,
/// and is cast to its dtype.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dlf_plan_with_state(
    plan: *const dlf_plan,
    count: usize,
    names: *const *const c_char,
    tensors: *const *const dlf_tensor,
    out: *mut *mut dlf_plan,
) -> dlf_status {
    // SAFETY: the header's rules cover each pointer.
    unsafe {
        args::output_boxed(out, || {
            let (names, tensors) = (
                args::each(names, count, "names", args::text)?,
                args::each(tensors, count, "tensors", args::borrow)?,
            );
            let state = heap::collect(
                names
                    .into_iter()
                    .zip(tensors.iter().map(|tensor| &**tensor)),
            )?;
            args::reference(plan, "plan")?
                .plan
                .with_state(&state)
                .and_then(dlf_plan::new)
        })
    }
}
