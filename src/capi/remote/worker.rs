//! Workers.

use std::{
    ffi::{CString, c_char, c_void},
    io::{self, Write},
    ptr,
    sync::Mutex,
    time::Duration,
};

use super::{
    location::{dlf_location, limit},
    pointer::{dlf_pointer, pointer_of},
};
use crate::{
    capi::{
        args,
        desc::dlf_tensor,
        gate::dlf_log_fn,
        lent::{name_to_c, to_c},
        plan::graph::dlf_plan,
        status::{catch, dlf_status, guard},
        tensor::create::{Callback, dlf_release_fn},
    },
    error::{Result, bail},
    heap,
    remote::{Allowance, Event, Worker, WorkerOptions},
    sync::lock,
};

/// Runs a location's calls, one at a time, on a thread of this process. Any number may serve one
/// location, and each outlasts outages of its server.
pub struct dlf_worker {
    worker: Worker,
    name: CString,
}

/// Write the log to standard error.
pub const DLF_WORKER_LOG: u32 = 1;

#[repr(C)]
#[derive(Clone, Copy)]
pub struct dlf_worker_options {
    pub struct_size: u32,
    /// DLF_WORKER_LOG.
    pub flags: u32,
    /// A call that takes longer fails. The default is ten minutes; DLF_FOREVER has no limit.
    pub time_limit_ms: i64,
    /// The threads that one call may use. The default is one for each core.
    pub threads: u32,
    /// How many of the most recently used plans stay loaded. The default is 16.
    pub cached_plans: u32,
    /// May be called until the worker has stopped, and must not stop or free it.
    pub log: dlf_log_fn,
    pub log_context: *mut c_void,
    /// Is given `log_context` once, on any thread: after the last line, or when dlf_worker_start
    /// fails for any reason but a `struct_size` or a byte that it does not know.
    pub log_release: dlf_release_fn,
}

struct Logger {
    options: dlf_worker_options,
    _release: Callback,
}

// SAFETY: the header says that the callback is given its context on the worker's thread.
unsafe impl Send for Logger {}

impl Logger {
    fn write(&self, event: &Event<'_>) {
        if self.options.flags & DLF_WORKER_LOG != 0 {
            let line = heap::text(format_args!("dlferry: {event}\n"));
            let _ = io::stderr().write_all(line.unwrap_or_default().as_bytes());
        }
        if let Some(log) = self.options.log
            && let Ok(line) = heap::text(event).and_then(|line| to_c(&line))
        {
            // SAFETY: the caller vouched for the callback, and the line outlives the call.
            unsafe { log(self.options.log_context, line.as_ptr()) };
        }
    }
}

/// Starts serving a location, which may then be closed. If the worker dies, its call goes to
/// another after the location's lease, or 10 s if that is shorter.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dlf_worker_start(
    location: *mut dlf_location,
    options: *const dlf_worker_options,
    out: *mut *mut dlf_worker,
) -> dlf_status {
    // SAFETY: the header's rules cover each pointer. The logger comes first, so that its context is
    // released even when `out` is NULL.
    unsafe {
        let logger = catch(|| {
            let options = args::sized(options)?;
            let _release = Callback::new(options.log_release, options.log_context);
            Ok(Logger { options, _release })
        });
        args::output_boxed(out, || {
            let logger = logger?;
            let given = logger.options;
            args::known_flags(given.flags, DLF_WORKER_LOG, "options->flags")?;
            let mut options = WorkerOptions::new().threads(given.threads);
            if let Some(limit) = limit(given.time_limit_ms, "options->time_limit_ms")? {
                options = options.time_limit(Some(limit).filter(|&limit| limit != Duration::MAX));
            }
            if given.cached_plans != 0 {
                options = options.cached_plans(given.cached_plans as usize);
            }
            let logger = Mutex::new(logger);
            options = options.log(move |event| lock(&logger).write(event));
            let worker = Worker::start(&args::reference(location, "location")?.location, &options)?;
            Ok(dlf_worker {
                name: name_to_c(worker.name()),
                worker,
            })
        })
    }
}

/// The name that the worker has in the errors of its calls, valid until it is freed; NULL for NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dlf_worker_name(worker: *const dlf_worker) -> *const c_char {
    // SAFETY: the header's rules cover the pointer.
    unsafe { worker.as_ref() }.map_or(ptr::null(), |worker| worker.name.as_ptr())
}

/// How many calls the worker has run, failed ones included; 0 for NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dlf_worker_calls(worker: *const dlf_worker) -> u64 {
    // SAFETY: the header's rules cover the pointer.
    unsafe { worker.as_ref() }.map_or(0, |worker| worker.worker.calls())
}

/// Any number of calls.
pub const DLF_NO_LIMIT: i64 = -1;

/// Leave for one plan to take a held tensor as one of its inputs.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct dlf_allowance {
    pub plan: *const dlf_plan,
    /// The input's name, or NULL for the first.
    pub input: *const c_char,
    /// At least 1, or DLF_NO_LIMIT. It has no default. A call that fails while it runs counts too.
    pub max_calls: i64,
}

impl dlf_allowance {
    unsafe fn read(&self) -> Result<Allowance> {
        // SAFETY: the caller vouches for both pointers.
        let (plan, input) = unsafe {
            (
                &args::reference(self.plan, "plan")?.plan,
                args::optional_text(self.input, "input")?,
            )
        };
        let allowance = input
            .into_iter()
            .fold(Allowance::new(plan), Allowance::input);
        match self.max_calls {
            DLF_NO_LIMIT => Ok(allowance),
            count @ 1.. => Ok(allowance.max_calls(count as u64)),
            count => bail!(
                Invalid,
                "max_calls is {count}; it must be at least 1, or DLF_NO_LIMIT"
            ),
        }
    }
}

/// Keeps a share of a tensor, which must be ours, for the plans that are allowed to run on it. The location gets only
/// its tags, dtype and shape. It stays until it is withdrawn or the worker stops, and must not be written during a call
/// on it. From then on the worker runs only allowed plans. WHAT THOSE GIVE MAY REVEAL THE DATA. The location that the
/// worker was started on must still be open.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dlf_worker_hold(
    worker: *mut dlf_worker,
    t: *const dlf_tensor,
    tag_count: usize,
    tags: *const *const c_char,
    allowance_count: usize,
    allowances: *const dlf_allowance,
    out: *mut *mut dlf_pointer,
) -> dlf_status {
    // SAFETY: the header's rules cover each pointer.
    unsafe {
        args::output_boxed(out, || {
            let allowed = heap::try_collect(
                args::array(allowances, allowance_count, "allowances")?
                    .iter()
                    .map(|one| one.read()),
            )?;
            let (t, tags) = (
                args::ours(t, "t")?,
                args::each(tags, tag_count, "tags", args::text)?,
            );
            args::reference(worker, "worker")?
                .worker
                .hold(&t, &tags, &allowed)
                .and_then(dlf_pointer::new)
        })
    }
}

/// Allows one more plan on a held tensor, in place of any allowance for the same plan and input.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dlf_worker_allow(
    worker: *mut dlf_worker,
    held: *const dlf_pointer,
    allowance: *const dlf_allowance,
) -> dlf_status {
    // SAFETY: the header's rules cover each pointer.
    guard(|| unsafe {
        args::reference(worker, "worker")?.worker.allow(
            pointer_of(held, "held")?,
            &args::reference(allowance, "allowance")?.read()?,
        )
    })
}

/// Ends every allowance of a plan on a held tensor. A call that is running goes on.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dlf_worker_revoke(
    worker: *mut dlf_worker,
    held: *const dlf_pointer,
    plan: *const dlf_plan,
) -> dlf_status {
    // SAFETY: the header's rules cover each pointer.
    guard(|| unsafe {
        args::reference(worker, "worker")?.worker.revoke(
            pointer_of(held, "held")?,
            &args::reference(plan, "plan")?.plan,
        )
    })
}

/// Stops holding a tensor. The calls that wait for it fail.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dlf_worker_withdraw(
    worker: *mut dlf_worker,
    held: *const dlf_pointer,
) -> dlf_status {
    // SAFETY: the header's rules cover each pointer.
    guard(|| unsafe {
        args::reference(worker, "worker")?
            .worker
            .withdraw(pointer_of(held, "held")?)
    })
}

/// Asks the worker to stop after its current call, and waits for that. After DLF_E_TIMEOUT or
/// DLF_E_CANCELLED it is still stopping, and this may be repeated.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dlf_worker_stop(worker: *mut dlf_worker, timeout_ms: i64) -> dlf_status {
    guard(|| {
        // SAFETY: the header's rules cover the pointer.
        let worker = &unsafe { args::reference(worker, "worker") }?.worker;
        if !worker.try_stop(args::timeout(timeout_ms, "timeout_ms")?)? {
            bail!(
                Timeout,
                "{} has not stopped after {timeout_ms} ms",
                worker.name()
            );
        }
        Ok(())
    })
}

/// Stops the worker, waits for its current call, and frees it. Neither this nor dlf_worker_stop
/// waits for a run that goes on after its call has failed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dlf_worker_free(worker: *mut dlf_worker) {
    // SAFETY: the header's rules cover the pointer.
    unsafe { args::close(worker) }
}

/// Frees the handle and never waits, as a finalizer must not. The worker stops after its current
/// call, and may log until then.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dlf_worker_release(worker: *mut dlf_worker) {
    // SAFETY: the header's rules cover the pointer.
    unsafe { args::close_with(worker, |handle| handle.worker.release()) }
}
