//! Link options of the extension, and which kind of Python it is for.

use std::env;

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-check-cfg=cfg(thread_exit_unwinds, links_stable_abi, has_winerror)");
    pyo3_build_config::use_pyo3_cfgs();
    let target_is = |key, value| env::var(key).is_ok_and(|found| found == value);
    // See src/protocol/vectorcall.rs and src/error.rs.
    if target_is("CARGO_CFG_TARGET_OS", "windows") {
        println!("cargo::rustc-cfg=links_stable_abi");
        println!("cargo::rustc-cfg=has_winerror");
    }
    // See src/daemon.rs. Elsewhere a thread ends where it stands, and no frame hears of it.
    if target_is("CARGO_CFG_TARGET_OS", "linux") && target_is("CARGO_CFG_TARGET_ENV", "gnu") {
        println!("cargo::rustc-cfg=thread_exit_unwinds");
        println!("cargo::rustc-link-arg-cdylib=-Wl,--wrap=rust_eh_personality");
    }
}
