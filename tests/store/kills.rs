//! Producers, readers and removers, killed at random.
//!
//! A ledger outside the store says which puts were acknowledged and not yet doomed. Those must be
//! there and whole at every moment; whatever else is visible must be whole too.

use std::{
    collections::VecDeque,
    ptr,
    sync::atomic::{AtomicU32, AtomicU64, Ordering::SeqCst},
    time::Duration,
};

use dlferry::{
    DType, ErrorKind, Result,
    store::{GetOptions, PutOptions, Store},
};
use fastrand::Rng;

use crate::{process::*, support::*};

const KEYS: usize = 48;
const WORKERS: usize = 6;
const EMPTY: u64 = 0;
/// With the worker's number: it is putting or removing the key.
const BUSY: u64 = 1 << 32;
/// With the stamp.
const ACKNOWLEDGED: u64 = 2 << 32;

struct Ledger {
    keys: [AtomicU64; KEYS],
    stamps: AtomicU32,
}

fn shared_ledger() -> &'static Ledger {
    let (access, kind) = (
        libc::PROT_READ | libc::PROT_WRITE,
        libc::MAP_SHARED | libc::MAP_ANONYMOUS,
    );
    // SAFETY: the mapping is new and never unmapped, and zeros are a ledger.
    unsafe {
        let start = libc::mmap(ptr::null_mut(), size_of::<Ledger>(), access, kind, -1, 0);
        assert_ne!(start, libc::MAP_FAILED);
        &*start.cast()
    }
}

/// The value, unless the failure is one that a healthy store can give.
fn unless<T>(result: Result<T>, expected: &[ErrorKind]) -> Option<T> {
    result
        .inspect_err(|error| assert!(expected.contains(&error.kind()), "{error}"))
        .ok()
}

/// Has the kernel signal this process later, at whatever instruction it has then reached.
fn raise_after(signal: i32, delay: Duration) {
    // SAFETY: zeros are valid for both structures, and the calls read and write only these.
    unsafe {
        let (mut event, mut when): (libc::sigevent, libc::itimerspec) = std::mem::zeroed();
        (event.sigev_notify, event.sigev_signo) = (libc::SIGEV_SIGNAL, signal);
        when.it_value.tv_sec = delay.as_secs() as i64;
        when.it_value.tv_nsec = delay.subsec_nanos().into();
        let mut timer = ptr::null_mut();
        assert_eq!(
            libc::timer_create(libc::CLOCK_MONOTONIC, &raw mut event, &raw mut timer),
            0
        );
        assert_eq!(
            libc::timer_settime(timer, 0, &raw const when, ptr::null_mut()),
            0
        );
    }
}

struct Worker {
    store: Store,
    ledger: &'static Ledger,
    number: usize,
    random: Rng,
}

impl Worker {
    fn put(&mut self, key: &str, options: PutOptions<'_>) -> Option<u32> {
        let stamp = self.ledger.stamps.fetch_add(1, SeqCst);
        let len = 2f64.powf(self.random.f64() * 17.0) as usize;
        let (metadata, byte) = stamp_of(stamp);
        let (store, options) = (&self.store, options.metadata(&metadata));
        let result = match self.random.u8(..4) {
            0 => store.put_bundle(
                key,
                &[("a", &filled(byte, len)), ("b", &filled(byte, 9))],
                &options,
            ),
            1 => store
                .create(key, DType::UINT8, &[len as i64], &options)
                .and_then(|draft| {
                    // SAFETY: the draft has that many bytes.
                    unsafe { draft.data().write_bytes(byte, len) };
                    store.seal(&draft)
                }),
            _ => store.put(key, &filled(byte, len), &options),
        };
        unless(result, &[ErrorKind::Full]).map(|()| stamp)
    }

    fn claim(&self, at: usize, from: u64) -> bool {
        (self.ledger.keys[at].compare_exchange(from, BUSY | self.number as u64, SeqCst, SeqCst))
            .is_ok()
    }

    fn produce(&mut self, at: usize) {
        if self.claim(at, EMPTY) {
            let stamp = self.put(&format!("ledger/{at}"), PutOptions::new());
            self.ledger.keys[at].store(
                stamp.map_or(EMPTY, |stamp| ACKNOWLEDGED | u64::from(stamp)),
                SeqCst,
            );
        }
        let (replace, other) = (PutOptions::new().replace(true), self.random.u8(..));
        match self.random.u8(..3) {
            0 => self.put("latest", replace),
            1 => self.put(&format!("cache/{other}"), replace.evictable(true)),
            _ => self.put(&format!("queue/{}", other % 8), replace),
        };
    }

    fn remove(&mut self, at: usize) {
        let (key, entry) = (format!("ledger/{at}"), self.ledger.keys[at].load(SeqCst));
        if entry >= ACKNOWLEDGED && self.claim(at, entry) {
            let take = self.random.bool();
            let found = self
                .store
                .get_any(&key, &GetOptions::new().take(take))
                .unwrap();
            if !take {
                self.store.remove(&key).unwrap();
            }
            assert_eq!(checked_object(found), entry as u32);
            assert!(!self.store.contains(&key).unwrap());
            self.ledger.keys[at].store(EMPTY, SeqCst);
        }
        let queued = self.store.take_oldest("queue/", &GetOptions::new());
        unless(queued, &[ErrorKind::NotFound]).map(checked_object);
    }

    fn run(mut self) {
        let mut held = VecDeque::new();
        for step in 0u64.. {
            // Every worker must get on, after the kills that came before it, until its own.
            match step {
                0 => raise_after(libc::SIGALRM, PATIENCE),
                2 => raise_after(
                    libc::SIGKILL,
                    Duration::from_micros(self.random.u64(20..3000)),
                ),
                _ => {}
            }
            let at = self.random.usize(..KEYS);
            match self.number % 3 {
                0 => self.produce(at),
                1 => self.remove(at),
                _ => {
                    audit(&self.store, self.ledger, at);
                    let options = GetOptions::new().private(self.random.bool());
                    held.push_back(self.store.get_any("latest", &options).unwrap());
                    let cached = self.store.get_any(&format!("cache/{at}"), &options);
                    held.extend(unless(cached, &[ErrorKind::NotFound]));
                    while held.len() > 8 {
                        held.pop_front().map(checked_object);
                    }
                }
            }
        }
    }
}

/// A key that was acknowledged both before and after a get must have been found.
fn audit(store: &Store, ledger: &Ledger, at: usize) {
    let before = ledger.keys[at].load(SeqCst);
    let found = store.get_any(&format!("ledger/{at}"), &GetOptions::new());
    let stamp = unless(found, &[ErrorKind::NotFound]).map(checked_object);
    if before >= ACKNOWLEDGED && ledger.keys[at].load(SeqCst) == before {
        assert_eq!(stamp, Some(before as u32), "an acknowledged put is lost");
    }
}

fn survive(kills: usize) {
    let (store, ledger, mut random) = (store_of(2 << 20), shared_ledger(), Rng::new());
    put_stamped(&store, "latest", 0, 1, PutOptions::new()).unwrap();
    let _events = store.subscribe("").unwrap();
    let start = |number, seed: u64| {
        fork(|| {
            let store = if seed.is_multiple_of(2) {
                reopen(&store)
            } else {
                store.clone()
            };
            Worker {
                store,
                ledger,
                number,
                random: Rng::with_seed(seed),
            }
            .run();
        })
    };
    let mut workers: Vec<_> = (0..WORKERS)
        .map(|number| start(number, random.u64(..)))
        .collect();
    for kill in 0..kills {
        let number = kill % WORKERS;
        assert_eq!(workers[number].wait(), KILLED);
        for at in 0..KEYS {
            audit(&store, ledger, at);
            if ledger.keys[at].load(SeqCst) == BUSY | number as u64 {
                unless(
                    store.remove(&format!("ledger/{at}")),
                    &[ErrorKind::NotFound],
                );
                ledger.keys[at].store(EMPTY, SeqCst);
            }
        }
        if kill + WORKERS < kills {
            workers[number] = start(number, random.u64(..));
        }
    }
    assert!(contents(&store).contains_key("latest"));
    let stats = store.stats().unwrap();
    eprintln!(
        "{kills} kills, {} of them while holding the lock; {} seals, {} evictions",
        stats.recoveries, stats.sequence, stats.evictions
    );
    assert_nothing_leaked(&store);
}

#[test]
fn three_hundred_kills_lose_nothing() {
    alone(|| survive(300));
}

#[test]
#[ignore = "long: `make soak` runs it"]
fn ten_thousand_kills_lose_nothing() {
    alone(|| survive(10_000));
}
