//! Creating, finding and deleting stores.

#[cfg(unix)]
use std::os::unix::fs::{PermissionsExt, symlink};
use std::{
    fs,
    path::PathBuf,
    sync::{Barrier, LazyLock},
    thread,
};

use dlferry::{
    ErrorKind,
    store::{GetOptions, OpenOptions, Store},
};

use crate::{
    other::{self, Other},
    support::*,
    system,
};

fn creating() -> OpenOptions {
    sized(1 << 20).create(true)
}

fn file_of(name: &str) -> PathBuf {
    static ANY: LazyLock<PathBuf> = LazyLock::new(|| store_of(64).path().into());
    ANY.with_file_name(format!("dlferry.{name}"))
}

#[test]
fn a_named_store_lasts_until_it_is_destroyed_and_its_clients_work_on() {
    let name = unique_name();
    fails(
        Store::open(&name, &OpenOptions::new()),
        ErrorKind::NotFound,
        &name,
    );
    put(&Store::open(&name, &creating()).unwrap(), "x", 1, 1);
    let store = Store::open(&name, &creating().capacity(64).temporary(true));
    Store::destroy(&name).unwrap();
    let store = store.unwrap();
    put(&store, "y", 2, 500_000);
    assert_eq!(keys(&store), ["x", "y"]);
    fails(Store::destroy(&name), ErrorKind::NotFound, "does not exist");
}

#[test]
fn of_several_that_must_create_a_store_one_does() {
    for _ in 0..10 {
        let (name, start) = (unique_name(), Barrier::new(4));
        let create = || {
            start.wait();
            Store::open(&name, &sized(64).create_new(true).temporary(true))
        };
        let mut outcomes: Vec<_> = thread::scope(|scope| {
            let creators = [(); 4].map(|()| scope.spawn(create));
            creators.map(|creator| creator.join().unwrap()).into()
        });
        outcomes.retain(Result::is_err);
        assert_eq!(outcomes.len(), 3);
        for outcome in outcomes {
            fails(outcome, ErrorKind::Exists, "already exists");
        }
    }
}

#[cfg(unix)]
#[test]
fn a_store_is_private_unless_it_is_given_permissions() {
    let mode = |store: Store| store.path().metadata().unwrap().permissions().mode() & 0o777;
    assert_eq!(mode(store_of(64)), 0o600);
    assert_eq!(
        mode(Store::temporary(&sized(64).permissions(0o666)).unwrap()),
        0o666
    );
}

#[cfg(unix)]
#[test]
fn a_path_may_be_a_symlink_but_a_plain_name_may_not() {
    let folder = tempfile::tempdir().unwrap();
    let (path, link) = (
        folder.path().join("données d'été"),
        folder.path().join("link"),
    );
    put(
        &Store::open(path.to_str().unwrap(), &creating()).unwrap(),
        "x",
        1,
        1,
    );
    symlink(&path, &link).unwrap();
    assert_eq!(
        keys(&Store::open(link.to_str().unwrap(), &creating()).unwrap()),
        ["x"]
    );

    let name = unique_name();
    symlink(&path, file_of(&name)).unwrap();
    let (opened, destroyed) = (Store::open(&name, &creating()), Store::destroy(&name));
    fs::remove_file(file_of(&name)).unwrap();
    fails(opened, ErrorKind::Denied, "symbolic link");
    fails(destroyed, ErrorKind::Denied, "symbolic link");
}

#[test]
fn a_temporary_store_goes_with_its_last_client_or_tensor() {
    // In the usual folder another test's sweep may be the one to delete it, a moment later.
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("store");
    let store = Store::open(path.to_str().unwrap(), &creating().temporary(true)).unwrap();
    put(&store, "x", 1, 1);
    let held = get(&reopen(&store), "x");
    drop(store);
    assert!(path.exists());
    drop(held);
    assert!(!path.exists());
}

#[test]
fn a_temporary_store_does_not_delete_the_one_that_took_its_name() {
    let (name, options) = (unique_name(), creating().temporary(true));
    let old = Store::open(&name, &options).unwrap();
    Store::destroy(&name).unwrap();
    let new = Store::open(&name, &options).unwrap();
    drop(old);
    assert!(new.path().exists());
}

#[test]
fn clients_that_come_and_go_always_share_one_temporary_store() {
    let (name, options) = (unique_name(), creating().temporary(true));
    thread::scope(|scope| {
        for thread in 0..4 {
            let (name, options, key) = (&name, &options, thread.to_string());
            scope.spawn(move || {
                for _ in 0..100 {
                    let store = Store::open(name, options).unwrap();
                    put(&store, &key, 0, 1);
                    reopen(&store).remove(&key).unwrap();
                }
            });
        }
    });
    // Another program's sweep may be what deletes it, in which case this waits for that.
    fails(
        Store::open(&name, &OpenOptions::new()),
        ErrorKind::NotFound,
        &name,
    );
}

#[test]
fn the_next_open_sweeps_a_temporary_store_whose_clients_were_killed() {
    if let Some(name) = other::argument() {
        let _store = Store::open(&name, &creating().temporary(true)).unwrap();
        return other::pause();
    }
    let name = unique_name();
    let mut owner = Other::start(&name);
    owner.await_pause();
    store_of(64);
    assert!(file_of(&name).exists());
    drop(owner);
    // Another program's sweep may have it locked just now.
    let swept = (0..1000).any(|_| {
        store_of(64);
        thread::sleep(BRIEF);
        !file_of(&name).exists()
    });
    assert!(swept);
}

#[test]
fn an_abandoned_temporary_store_at_a_path_is_not_revived() {
    if let Some(name) = other::argument() {
        let _store = Store::open(&name, &creating().temporary(true)).unwrap();
        system::die();
    }
    let folder = tempfile::tempdir().unwrap();
    let name = format!("{}/store", folder.path().display());
    assert!(system::died(Other::start(&name).wait()));
    fails(
        Store::open(&name, &OpenOptions::new()),
        ErrorKind::NotFound,
        "does not exist",
    );
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 0);
}

#[test]
fn a_temporary_store_goes_when_its_process_exits_with_it_open() {
    if let Some(name) = other::argument() {
        let store = Store::open(&name, &creating().temporary(true)).unwrap();
        return std::mem::forget(store);
    }
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("store");
    Other::start(path.to_str().unwrap()).join();
    assert!(!path.exists());
}

#[test]
fn many_processes_that_create_one_store_at_once_all_get_the_same() {
    const CREATORS: u8 = 12;
    let options = creating().temporary(true);
    let open = |name: &str, round: u8| Store::open(&format!("{name}-{round}"), &options).unwrap();
    if let Some(argument) = other::argument() {
        let (name, number) = argument.split_once(' ').unwrap();
        for round in 0..10 {
            other::pause();
            let store = open(name, round);
            put(&store, number, number.parse().unwrap(), 1);
            other::pause();
        }
        return;
    }
    let name = unique_name();
    let mut creators =
        Vec::from_iter((0..CREATORS).map(|number| Other::start(&format!("{name} {number}"))));
    let mut let_all_go_on = || {
        creators.iter_mut().for_each(Other::await_pause);
        creators.iter().for_each(Other::go_on);
    };
    for round in 0..10 {
        let_all_go_on();
        let store = open(&name, round);
        for number in 0..CREATORS {
            let found = store.get(&number.to_string(), &GetOptions::new().timeout(PATIENCE));
            assert_eq!(bytes(&found.unwrap()), [number]);
        }
        let_all_go_on();
    }
    creators.into_iter().for_each(Other::join);
}

left_out! {
    "Windows has access lists, which windows.rs tests":
        a_store_is_private_unless_it_is_given_permissions;
    "a symbolic link takes a privilege on Windows, and Wine makes none":
        a_path_may_be_a_symlink_but_a_plain_name_may_not;
}
