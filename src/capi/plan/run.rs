//! Running a plan in this process.

use std::ptr;

use super::graph::{dlf_plan, dlf_signature};
use crate::{
    capi::{args, cancel, desc::dlf_tensor, status::dlf_status},
    error::Result,
    heap,
    plan::RunOptions,
};

#[repr(C)]
#[derive(Clone, Copy)]
pub struct dlf_run_options {
    pub struct_size: u32,
    pub flags: u32,
    /// A run that takes longer ends with DLF_E_TIMEOUT, after its current operator. By default there is no limit.
    pub timeout_ms: i64,
    /// NULL, or for each output NULL or any producer's tensor of its shape, with any strides and dtype. The output goes
    /// there, and its entry of `outputs` is NULL. One that is compact and of the declared dtype is written directly,
    /// and so may be partly written after a failure.
    pub into: *const *const dlf_tensor,
    /// The threads that the run may use. The default is one for each core.
    pub threads: u32,
}

/// Runs the plan in this process, on ONNX Runtime. Compact inputs are not copied, and nor are the
/// outputs. `output_count` must be that of the plan's signature. Values for the state that a model
/// lists among its inputs may follow the signature's inputs, here and in dlf_pointer_call.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dlf_plan_run(
    plan: *const dlf_plan,
    input_count: usize,
    inputs: *const *const dlf_tensor,
    output_count: usize,
    outputs: *mut *mut dlf_tensor,
) -> dlf_status {
    // SAFETY: the header's rules cover each pointer.
    unsafe {
        args::output_each(outputs, output_count, || {
            run(
                plan,
                (inputs, input_count),
                output_count,
                ptr::null(),
                RunOptions::new(),
            )
        })
    }
}

/// As dlf_plan_run, with options, which may be NULL. A dlf_cancel flag ends it after its current operator.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dlf_plan_run_with(
    plan: *const dlf_plan,
    input_count: usize,
    inputs: *const *const dlf_tensor,
    options: *const dlf_run_options,
    output_count: usize,
    outputs: *mut *mut dlf_tensor,
) -> dlf_status {
    // SAFETY: the header's rules cover each pointer.
    unsafe {
        args::output_each(outputs, output_count, || {
            let given = args::options(options, 0)?;
            let timeout = args::timeout(given.timeout_ms, "options->timeout_ms")?
                .filter(|limit| !limit.is_zero());
            let mut options = RunOptions::new().threads(given.threads).timeout(timeout);
            if cancel::is_bound() {
                options = options.interrupt(cancel::is_triggered);
            }
            run(
                plan,
                (inputs, input_count),
                output_count,
                given.into,
                options,
            )
        })
    }
}

unsafe fn run(
    plan: *const dlf_plan,
    (inputs, input_count): (*const *const dlf_tensor, usize),
    output_count: usize,
    into: *const *const dlf_tensor,
    options: RunOptions<'static>,
) -> Result<Vec<*mut dlf_tensor>> {
    // SAFETY: the caller vouches for each pointer, and no output that is kept shares a borrowed tensor's memory.
    unsafe {
        let plan = &args::reference(plan, "plan")?.plan;
        dlf_signature::check_output_count(plan.signature(), output_count)?;
        let inputs = args::each(inputs, input_count, "inputs", args::borrow)?;
        let into = args::array(
            into,
            if into.is_null() { 0 } else { output_count },
            "options->into",
        )?;
        let into = heap::try_collect(into.iter().map(|&t| {
            (!t.is_null())
                .then(|| args::borrow(t, "options->into"))
                .transpose()
        }))?;
        let (inputs, into) = (
            heap::collect(inputs.iter().map(|input| &**input))?,
            heap::collect(into.iter().map(Option::as_deref))?,
        );
        let outputs = plan
            .run_with(&inputs, &options.out(&into))?
            .into_iter()
            .enumerate();
        Ok(outputs
            .map(|(at, output)| {
                if let Some(Some(_)) = into.get(at) {
                    ptr::null_mut()
                } else {
                    output.into_raw()
                }
            })
            .collect())
    }
}
