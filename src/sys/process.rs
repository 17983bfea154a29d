//! This process and this boot: who they are, and hooks on `fork` and `exit`.

use std::{
    fs::{self, File},
    io::{self, Read},
    os::{fd::AsRawFd, unix::fs::MetadataExt},
};

/// Registers handlers that run before `fork`, after it in the parent and in the child, and at
/// `exit`. They cannot be removed.
pub(crate) fn install_hooks(
    before_fork: extern "C" fn(),
    in_parent: extern "C" fn(),
    in_child: extern "C" fn(),
    at_exit: extern "C" fn(),
) -> bool {
    // SAFETY: the handlers are functions of this library, which is never unloaded.
    unsafe {
        libc::pthread_atfork(Some(before_fork), Some(in_parent), Some(in_child)) == 0
            && libc::atexit(at_exit) == 0
    }
}

/// Where this thread's open files have names. `/proc/self` has none once the main thread has ended.
pub(super) const DESCRIPTORS: &str = "/proc/thread-self/fd";

pub(super) fn descriptor_path(file: &File) -> String {
    format!("{DESCRIPTORS}/{}", file.as_raw_fd())
}

/// Makes `target`'s descriptor refer to `source`'s description, and closes the one that it had.
pub(crate) fn redirect(target: &File, source: &File) {
    // SAFETY: both descriptors are open, and both stay so.
    unsafe { libc::dup3(source.as_raw_fd(), target.as_raw_fd(), libc::O_CLOEXEC) };
}

/// The inode number of this process's PID namespace, or 0 if it is unknown.
pub(crate) fn pid_namespace() -> u64 {
    fs::metadata("/proc/thread-self/ns/pid").map_or(0, |found| found.ino())
}

/// The effective user.
pub(crate) fn user() -> u32 {
    // SAFETY: it has no conditions.
    unsafe { libc::geteuid() }
}

/// The text of the UUID that the kernel draws at each boot.
pub(crate) fn boot_id() -> io::Result<[u8; 36]> {
    let mut id = [0; 36];
    File::open("/proc/sys/kernel/random/boot_id")?.read_exact(&mut id)?;
    Ok(id)
}

/// Random bits from the kernel, which a forked child does not repeat.
pub(crate) fn random() -> io::Result<u64> {
    let mut bits = 0u64;
    // The packages link against glibc 2.17, which has no wrapper for this call.
    // SAFETY: it writes at most the eight bytes that it is given.
    match unsafe { libc::syscall(libc::SYS_getrandom, &raw mut bits, 8usize, 0usize) } {
        8 => Ok(bits),
        _ => Err(io::Error::last_os_error()),
    }
}

/// Milliseconds on a clock that the machine's processes share, unless a time namespace shifts it.
pub(crate) fn uptime_ms() -> u64 {
    let mut now = libc::timespec {
        tv_sec: 0,
        tv_nsec: 0,
    };
    // SAFETY: it writes one `timespec`.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC_COARSE, &raw mut now) };
    now.tv_sec.cast_unsigned() * 1000 + now.tv_nsec.cast_unsigned() / 1_000_000
}

/// Sends a signal to the calling thread.
#[cfg(feature = "fault-injection")]
pub(crate) fn raise(signal: i32) {
    // SAFETY: it has no conditions.
    unsafe { libc::raise(signal) };
}
