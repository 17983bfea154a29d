//! Lending the threads and the instruction set of a copy to one whose bytes come from elsewhere, such
//! as a file.

use std::{mem::MaybeUninit, sync::Mutex};

use super::{
    arch::Isa,
    cast::Rounding,
    kernels::lanewise::{Lanewise, Step},
    run::pool,
    settings::Settings,
};
use crate::{DType, error::Result, sync::lock, sys::map::HUGE_PAGE};

/// Has `fill` write `target`, in parts that it is given with their positions.
pub(crate) fn fill_in_parts(
    target: &mut [MaybeUninit<u8>],
    fill: impl Fn(usize, &mut [MaybeUninit<u8>]) -> Result<()> + Sync,
) -> Result<()> {
    let threads = pool::threads_for(2 * target.len(), &Settings::current()?);
    if threads == 1 {
        return fill(0, target);
    }
    // Two threads that fault on one huge page would each clear one.
    let size = (target.len() / threads).min(HUGE_PAGE);
    let parts = Mutex::new(Ok(target.chunks_mut(size).enumerate()));
    let next = || lock(&parts).as_mut().ok()?.next();
    pool::share(threads, threads, &|_| {
        while let Some((number, part)) = next() {
            if let Err(error) = fill(number * size, part) {
                *lock(&parts) = Err(error);
            }
        }
    });
    lock(&parts).as_ref().map(drop).map_err(Clone::clone)
}

/// Fails once a long task should be given up.
#[cfg(feature = "files")]
pub(crate) type GoOn<'a> = &'a dyn Fn() -> Result<()>;

/// Shares out tasks, until one fails, that may spend their time waiting for a disk or a network. Unless the
/// threads are limited, more run at once than a small machine has cores. Only this thread asks `cancel`.
#[cfg(feature = "files")]
pub(crate) fn for_each_waiting<T: Sync>(
    tasks: &[T],
    cancel: Option<&crate::wait::Cancel>,
    work: impl Fn(&T, GoOn<'_>) -> Result<()> + Sync,
) -> Result<()> {
    use std::{sync::RwLock, thread, time::Duration};
    const IN_FLIGHT: usize = 8;
    let settings = Settings::current()?;
    let threads = match settings.threads {
        0 => pool::threads_for(usize::MAX, &settings).max(IN_FLIGHT),
        limit => limit,
    };
    let (caller, outcome, busy) = (thread::current().id(), Mutex::new(Ok(())), RwLock::new(()));
    let go_on = || {
        if thread::current().id() == caller
            && let Err(error) = crate::wait::ask_when_due(cancel)
        {
            *lock(&outcome) = Err(error);
        }
        lock(&outcome).clone()
    };
    let (tasks, threads) = (Mutex::new(tasks.iter()), threads.min(tasks.len()).max(1));
    let next = || go_on().ok().and_then(|()| lock(&tasks).next());
    pool::share(threads, threads, &|_| {
        let working = busy.read();
        while let Some(task) = next() {
            if let Err(error) = work(task, &go_on) {
                *lock(&outcome) = Err(error);
            }
        }
        drop(working);
        while thread::current().id() == caller && busy.try_write().is_err() && go_on().is_ok() {
            thread::sleep(Duration::from_micros(100));
        }
    });
    lock(&outcome).clone()
}

/// A [`Lanewise`] function over bytes, compiled for each instruction set.
#[derive(Clone, Copy)]
pub(crate) struct Converter {
    step: fn(Isa) -> Step,
    /// The bytes of one item, before and after.
    pub from: usize,
    pub to: usize,
}

impl Converter {
    /// Any bits must be a valid `L::From`, and `L::To` must have no padding.
    #[cfg_attr(not(feature = "files"), allow(dead_code))]
    pub const fn of<L: Lanewise>() -> Self {
        Self {
            step: Isa::step::<L>,
            from: size_of::<L::From>(),
            to: size_of::<L::To>(),
        }
    }

    /// Writes all of `target`, which has room for as many items as `source` holds.
    pub fn run(self, target: &mut [MaybeUninit<u8>], source: &[u8]) -> Result<()> {
        let count = source.len() / self.from;
        assert_eq!(target.len(), count * self.to);
        let (step, _rounding) = ((self.step)(Settings::current()?.isa), Rounding::standard());
        // SAFETY: each side has `count` items, and one of them is borrowed mutably.
        unsafe {
            step(
                target.as_mut_ptr().cast(),
                source.as_ptr(),
                count,
                DType::UINT8,
            )
        };
        Ok(())
    }
}
