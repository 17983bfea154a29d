//! Network file systems. Mounting one takes root and a server, so this program has its own
//! `fstatfs64`, which reports the type that a test's thread chooses.

use std::{cell::Cell, fs};

use dlferry::{
    ErrorKind,
    store::{OpenOptions, Store},
};

use crate::support::*;

thread_local! {
    static TYPE: Cell<Option<u32>> = const { Cell::new(None) };
}

#[unsafe(no_mangle)]
unsafe extern "C" fn fstatfs64(file: libc::c_int, found: *mut libc::statfs) -> libc::c_int {
    // SAFETY: the caller gives room for one `statfs`, whose layout is the kernel's.
    unsafe {
        let status = libc::syscall(libc::SYS_fstatfs, file, found);
        if let (0, Some(chosen)) = (status, TYPE.get()) {
            (*found).f_type = chosen.into();
        }
        status as libc::c_int
    }
}

#[test]
fn a_store_on_a_network_file_system_is_neither_created_nor_opened() {
    let folder = tempfile::tempdir().unwrap();
    let path = |name| format!("{}/{name}", folder.path().display());
    let create = |name| Store::open(&path(name), &sized(64).create(true));
    TYPE.set(Some(libc::XFS_SUPER_MAGIC as u32));
    create("old").unwrap();
    for (magic, name) in [
        (libc::NFS_SUPER_MAGIC as u32, "NFS"),
        (libc::SMB_SUPER_MAGIC as u32, "SMB"),
        (u32::from_be_bytes(*b"\xffSMB"), "SMB"),
        (libc::FUSE_SUPER_MAGIC as u32, "FUSE"),
        (libc::AFS_SUPER_MAGIC as u32, "AFS"),
        (libc::OCFS2_SUPER_MAGIC as u32, "OCFS2"),
    ] {
        TYPE.set(Some(magic));
        let words = format!("it is on {name}; a store needs a local file system");
        fails(create("new"), ErrorKind::Unsupported, &words);
        let opened = Store::open(&path("old"), &OpenOptions::new());
        fails(opened, ErrorKind::Unsupported, &words);
        assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
    }
    TYPE.set(None);
}
