//! What belongs to a whole process: threads, forks and the environment. Each test runs again in a
//! process of its own.

use std::{
    env, fs,
    process::Command,
    sync::atomic::{AtomicBool, Ordering},
    thread,
    time::{Duration, Instant},
};

use dlferry::{DType, ErrorKind, Needs, Tensor, copy, set_threads};

use crate::{assert_refused, counting, reversed, values};

/// Runs `body` in a new process for each set of variables.
fn alone(environments: &[&[(&str, &str)]], body: impl FnOnce()) {
    if env::var_os("DLFERRY_TEST_ALONE").is_some() {
        return body();
    }
    for &environment in environments {
        let output = Command::new(env::current_exe().unwrap())
            .args(["--exact", thread::current().name().unwrap(), "--nocapture"])
            .env("DLFERRY_TEST_ALONE", "1")
            .env_remove("DLFERRY_THREADS")
            .envs(environment.iter().copied())
            .output()
            .unwrap();
        let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        assert!(
            output.status.success() && text.contains("1 passed"),
            "{environment:?}: {text}"
        );
    }
}

fn helpers() -> usize {
    let name = |task: fs::DirEntry| fs::read_to_string(task.path().join("comm")).ok();
    let tasks = fs::read_dir("/proc/self/task").unwrap().flatten();
    tasks
        .filter_map(name)
        .filter(|name| name == "dlferry-copy\n")
        .count()
}

fn threads() -> usize {
    fs::read_dir("/proc/self/task").unwrap().count()
}

/// Whether a transpose of this shape comes out right.
fn transposes(rows: i64, columns: i64) -> bool {
    let result = values(&counting(&[rows, columns]).transpose(0, 1).unwrap());
    let (rows, columns) = (rows as i32, columns as i32);
    (0..)
        .zip(result)
        .all(|(at, value)| value == at % rows * columns + at / rows)
}

/// Calls `until` now and then, for a time that only a fault can use up.
fn eventually(mut until: impl FnMut() -> bool) {
    let start = Instant::now();
    while !until() {
        assert!(start.elapsed() < Duration::from_secs(120));
        thread::sleep(Duration::from_millis(10));
    }
}

#[test]
fn a_copy_larger_than_the_caches_is_right_on_each_instruction_set() {
    let named = ["portable", "avx2", "AVX512", "neon"].map(|isa| [("DLFERRY_ISA", isa)]);
    alone(&named.each_ref().map(|one| &one[..]), || {
        assert!(transposes(2003, 1801))
    });
}

#[cfg(unix)]
#[test]
#[cfg_attr(target_os = "macos", ignore = "it counts threads in Linux's /proc")]
fn threads_start_for_the_first_large_copy_and_leave_when_idle() {
    alone(&[&[("DLFERRY_THREADS", "3")]], || {
        let before = threads();
        assert!(transposes(200, 300));
        assert_eq!(threads(), before);
        let (dst, src) = (counting(&[1 << 20]), counting(&[1 << 20]));
        eventually(|| copy(&dst, &src).is_ok() && helpers() == 2);
        assert!(threads() <= before + 2);
        eventually(|| threads() == before);
        assert!(transposes(700, 900));
    });
}

#[cfg(unix)]
#[test]
#[cfg_attr(target_os = "macos", ignore = "it counts threads in Linux's /proc")]
fn set_threads_overrides_the_environment() {
    alone(&[&[("DLFERRY_THREADS", "4")]], || {
        let before = threads();
        set_threads(1);
        copy(&counting(&[1 << 20]), &counting(&[1 << 20])).unwrap();
        assert_eq!(threads(), before);
    });
}

#[test]
fn a_misspelt_variable_is_named() {
    alone(
        &[&[("DLFERRY_ISA", "typo")], &[("DLFERRY_THREADS", "typo")]],
        || {
            let name = if env::var("DLFERRY_THREADS").is_ok() {
                "DLFERRY_THREADS"
            } else {
                "DLFERRY_ISA"
            };
            assert_refused(
                copy(&counting(&[1]), &counting(&[1])),
                ErrorKind::Invalid,
                &format!("{name} is \"typo\""),
            );
        },
    );
}

#[test]
fn many_callers_share_the_pool() {
    alone(&[&[("DLFERRY_THREADS", "3")]], || {
        thread::scope(|scope| {
            for caller in 0..4 {
                scope.spawn(move || {
                    (0..3).for_each(|round| assert!(transposes(600 + caller, 500 + round)))
                });
            }
        });
    });
}

#[cfg(unix)]
#[test]
#[cfg_attr(target_os = "macos", ignore = "it counts threads in Linux's /proc")]
fn a_child_forked_during_copies_has_threads_of_its_own() {
    alone(&[&[("DLFERRY_THREADS", "3")]], || {
        let (done, src) = (AtomicBool::new(false), counting(&[1 << 19]));
        let expected = values(&src);
        let statuses = thread::scope(|scope| {
            scope.spawn(|| {
                while !done.load(Ordering::Relaxed) {
                    src.require(Needs::COPY, None).unwrap();
                }
            });
            let statuses = [(); 20].map(|()| {
                let mut status = -1;
                // SAFETY: the child only copies, and leaves without running the parent's exit code.
                unsafe {
                    let child = libc::fork();
                    if child == 0 {
                        libc::alarm(120);
                        let right = (0..100).any(|_| values(&src) == expected && threads() > 1);
                        libc::_exit((!right).into());
                    }
                    libc::waitpid(child, &raw mut status, 0);
                }
                status
            });
            done.store(true, Ordering::Relaxed);
            statuses
        });
        assert_eq!(statuses, [0; 20]);
    });
}

#[test]
fn a_small_stack_is_enough() {
    let work = || {
        let square = counting(&[300, 300]);
        copy(
            &square.bitcast(DType::FLOAT32).unwrap(),
            &square.transpose(0, 1).unwrap(),
        )
        .unwrap();
        let bytes = Tensor::zeros(DType::FLOAT8_E4M3FN, &[300, 300]).unwrap();
        copy(&square, &bytes.transpose(0, 1).unwrap()).unwrap();
        assert_eq!(values(&square), [0; 90_000]);
        // The deepest way: rows through a buffer, a table of factors, and tiles with two casts.
        let (rows, factors) = (
            Tensor::zeros(DType::FLOAT16, &[9, 20, 20]).unwrap(),
            counting(&[20]),
        );
        let out = Tensor::empty(DType::FLOAT8_E4M3FN, &[20, 20, 9])
            .unwrap()
            .transpose(0, 2)
            .unwrap();
        let scaling = dlferry::Scaling::new().shift(&factors);
        let made = dlferry::gather(
            &rows,
            &counting(&[9]),
            dlferry::Output::Into(&out),
            Some(&scaling),
        )
        .unwrap();
        assert_eq!(made.item(&[8, 19, 3]).unwrap(), dlferry::Scalar::Float(3.0));
    };
    let size = if cfg!(debug_assertions) {
        256 << 10
    } else {
        128 << 10
    };
    thread::Builder::new()
        .stack_size(size)
        .spawn(work)
        .unwrap()
        .join()
        .unwrap();
}

/// Forks, and tells whether the child's large copies are right and have threads to help.
#[cfg(unix)]
fn a_child_copies_with_threads() -> bool {
    let mut status = -1;
    // SAFETY: the child only copies, and leaves without running the parent's exit code.
    unsafe {
        let child = libc::fork();
        if child == 0 {
            libc::alarm(120);
            let right = (0..10).any(|_| transposes(700, 900) && threads() > 1);
            libc::_exit((!right).into());
        }
        libc::waitpid(child, &raw mut status, 0);
    }
    status == 0
}

#[cfg(unix)]
#[test]
#[cfg_attr(target_os = "macos", ignore = "it counts threads in Linux's /proc")]
fn a_fork_that_began_before_the_first_copy_leaves_the_pool_behind_too() {
    static FORKING: AtomicBool = AtomicBool::new(false);
    static COPIED: AtomicBool = AtomicBool::new(false);
    // Another library's handler, which is slow. It gives up where the C library makes the copy wait.
    extern "C" fn before_fork() {
        FORKING.store(true, Ordering::SeqCst);
        let start = Instant::now();
        eventually(|| COPIED.load(Ordering::SeqCst) || start.elapsed() > Duration::from_secs(5));
    }
    alone(&[&[("DLFERRY_THREADS", "3")]], || {
        // SAFETY: the handler is a safe function.
        unsafe { libc::pthread_atfork(Some(before_fork), None, None) };
        thread::scope(|scope| {
            scope.spawn(|| {
                eventually(|| FORKING.load(Ordering::SeqCst));
                assert!(transposes(700, 900));
                COPIED.store(true, Ordering::SeqCst);
            });
            assert!(a_child_copies_with_threads());
        });
    });
}

#[cfg(unix)]
#[test]
#[cfg_attr(target_os = "macos", ignore = "it counts threads in Linux's /proc")]
fn a_copy_finishes_when_no_thread_can_be_started() {
    alone(&[&[("DLFERRY_THREADS", "3")]], || {
        let (dst, src) = (counting(&[1 << 20]), counting(&[1 << 20]));
        let backwards = reversed(&src, 0);
        let mut limit = libc::rlimit {
            rlim_cur: 0,
            rlim_max: 0,
        };
        // With no address space to be had, there is none for a thread's stack.
        // SAFETY: each call is given one limit.
        let outcome = unsafe {
            assert_eq!(libc::getrlimit(libc::RLIMIT_AS, &raw mut limit), 0);
            let none = libc::rlimit {
                rlim_cur: 0,
                ..limit
            };
            assert_eq!(libc::setrlimit(libc::RLIMIT_AS, &raw const none), 0);
            let outcome = copy(&dst, &backwards);
            libc::setrlimit(libc::RLIMIT_AS, &raw const limit);
            outcome
        };
        outcome.unwrap();
        assert_eq!(helpers(), 0);
        assert!(values(&dst).into_iter().eq((0..1 << 20).rev()));
        eventually(|| copy(&dst, &src).is_ok() && helpers() == 2);
    });
}

#[test]
fn the_hosts_default_stack_size_does_not_reach_the_helpers() {
    let environment = [("DLFERRY_THREADS", "3"), ("RUST_MIN_STACK", "32768")];
    alone(&[&environment], || {
        let work = || (0..10).for_each(|_| assert!(transposes(700, 900)));
        let caller = thread::Builder::new().stack_size(1 << 20).spawn(work);
        caller.unwrap().join().unwrap();
    });
}

left_out! {
    "Windows has no fork":
        a_child_forked_during_copies_has_threads_of_its_own,
        a_fork_that_began_before_the_first_copy_leaves_the_pool_behind_too;
    "Windows has no such limit on a process":
        a_copy_finishes_when_no_thread_can_be_started;
    "it counts threads in Linux's /proc":
        threads_start_for_the_first_large_copy_and_leave_when_idle,
        set_threads_overrides_the_environment;
}
