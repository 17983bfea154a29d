//! What a copy may use: the instruction set and threads, and the sizes from which each way pays.

use std::{
    ffi::CStr,
    sync::atomic::{AtomicU8, AtomicU64, Ordering::*},
};

use super::arch::Isa;
use crate::{
    error::{Result, bail},
    sys::process,
};

const UNSET: u64 = u64::MAX;

// Atomics rather than locks, which a fork could leave held. Racing readers find the same values.
static THREADS: AtomicU64 = AtomicU64::new(UNSET);
static ISA: AtomicU8 = AtomicU8::new(u8::MAX);

/// Sets the most threads that a large copy uses, the caller's included. Zero means one for each
/// core. Until this is called, the environment variable `DLFERRY_THREADS` decides.
pub fn set_threads(count: u32) {
    THREADS.store(count.into(), Relaxed);
}

/// Sizes count the bytes read and written together.
#[derive(Debug, Clone, Copy)]
pub struct Settings {
    pub isa: Isa,
    /// The most threads, or zero for one on each core.
    pub threads: usize,
    /// The least work that is worth waking a thread for.
    pub thread_share: usize,
    /// From this size, a source that is spread thinly over much memory is fetched ahead.
    pub prefetch_from: usize,
    /// From this size the result would not stay in any cache, so it is written past them.
    pub stream_from: usize,
}

impl Settings {
    #[inline]
    pub fn current() -> Result<Self> {
        let isa = match Isa::ALL.get(usize::from(ISA.load(Acquire))) {
            Some(&isa) => isa,
            None => read_environment()?,
        };
        Ok(Self {
            isa,
            threads: THREADS.load(Relaxed) as u32 as usize,
            thread_share: 1 << 20,
            prefetch_from: 2 << 20,
            stream_from: 15 << 20,
        })
    }

    /// The settings for one of `parts` equal parts of a larger job, which is what fills the caches.
    pub fn for_part(&self, parts: usize) -> Self {
        // Below this, a part's own setup would cost more than it saves.
        let share = |bytes: usize| (bytes / parts.max(1)).max(bytes.min(64 << 10));
        Self {
            prefetch_from: share(self.prefetch_from),
            stream_from: share(self.stream_from),
            ..*self
        }
    }
}

/// Parses a variable, unless it is unset or empty.
fn variable<T>(
    name: &CStr,
    expected: &str,
    parse: impl Fn(&str) -> Option<T>,
) -> Result<Option<T>> {
    process::with_variable(name, |value| {
        let (name, text) = (name.to_string_lossy(), String::from_utf8_lossy(value));
        match (text.trim(), parse(text.trim())) {
            ("", _) => Ok(None),
            (_, None) => bail!(Invalid, "{name} is {text:?}; expected {expected}"),
            (_, parsed) => Ok(parsed),
        }
    })
}

#[cold]
fn read_environment() -> Result<Isa> {
    if THREADS.load(Relaxed) == UNSET {
        let expected = "a count, or 0 for one on each core";
        let count: Option<u32> = variable(c"DLFERRY_THREADS", expected, |text| text.parse().ok())?;
        // `set_threads` may have been called since, and then it wins.
        let _ = THREADS.compare_exchange(UNSET, count.unwrap_or(0).into(), Relaxed, Relaxed);
    }
    // A name that this processor's family lacks limits nothing, so one setting serves every machine.
    let names = ["portable", "avx2", "avx512", "neon"];
    let cap = variable(c"DLFERRY_ISA", "portable, avx2, avx512 or neon", |text| {
        names
            .into_iter()
            .find(|name| name.eq_ignore_ascii_case(text))
    })?;
    let cap = Isa::ALL.iter().position(|isa| Some(isa.name()) == cap);
    let allowed = Isa::ALL.iter().take(cap.map_or(usize::MAX, |cap| cap + 1));
    let best = allowed.take_while(|isa| isa.is_supported()).count() - 1;
    // Whoever sees this sees the count of threads too.
    ISA.store(best as u8, Release);
    Ok(Isa::ALL[best])
}
