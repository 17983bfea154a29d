//! Servers that restart, hang, fail over or migrate, and connections that break.

use std::{thread, time::Duration};

use dlferry::{
    DType,
    ErrorKind::{NotFound, Timeout, Unavailable},
    remote::{Location, LocationOptions, SendOptions},
};

use crate::{
    relay::{Fault, Relay},
    server::{Cluster, Server},
    support::*,
};

fn open_hasty(url: &str) -> Location {
    let options = LocationOptions::new().network_timeout(Duration::from_millis(1500));
    Location::open(Some(url), "alice", &options).unwrap()
}

/// Has `upheaval` happen while a call is running, another waits for it, and a get waits for that.
/// Everything must go on afterwards, and leave no key on the servers that `upheaval` gives.
fn survives<'a>(url: &str, upheaval: impl FnOnce(&str) -> &'a [Server]) {
    let alice = open(url);
    let gate = Gate::shut();
    let worker = gate.serve(&alice);
    let large = noise(DType::UINT8, &[3 << 20]);
    let kept = alice
        .send(&large, &SendOptions::new().tags(["large"]))
        .unwrap();
    let plan = send_plan(&alice, &bias_plan());
    let result = call(&plan, &call(&plan, &send(&alice, &floats(&[1.0]))));
    gate.await_start();
    let servers = thread::scope(|scope| {
        let waiter = scope.spawn(|| values(&result));
        let servers = upheaval(kept.id());
        gate.open();
        assert_eq!(waiter.join().unwrap(), [3.0]);
        servers
    });
    assert_same(&kept.get(NOW).unwrap(), &large);
    assert_eq!(ids(alice.search(&["large"])), [kept.id()]);
    assert_eq!(values(&call(&plan, &result)), [4.0]);
    drop(worker);
    alice.close();
    for server in servers {
        server.await_keys("*", 0);
    }
}

#[test]
#[ignore = "needs valkey-server and ONNX Runtime: make test-remote"]
fn work_goes_on_after_a_restart_with_persistence() {
    let mut server = Server::start(&["--appendonly", "yes", "--appendfsync", "always"]);
    let server = &mut server;
    survives(&server.url(), move |_| {
        server.process.kill();
        server.restart();
        std::slice::from_ref(server)
    });
}

#[test]
#[ignore = "needs valkey-server and ONNX Runtime: make test-remote"]
fn an_outage_is_reported_and_then_forgotten() {
    let server = Server::start(&[]);
    let relay = Relay::start(&server);
    let alice = open_hasty(&relay.url());
    let gate = Gate::default();
    let _worker = gate.serve(&alice);
    let x = send(&alice, &floats(&[1.0]));
    relay.set(Fault::Down);
    assert_fails(x.get(NOW), Timeout, "is unavailable for now");
    eventually("short waits add up", || {
        x.get(Some(Duration::from_millis(20))).unwrap_err().kind() == Unavailable
    });
    assert_fails(
        alice.send(&floats(&[]), &SendOptions::new()),
        Unavailable,
        "unavailable for 1.5s",
    );

    server.order(&["FLUSHALL"]);
    server.order(&["SCRIPT", "FLUSH"]);
    relay.set(Fault::None);
    assert_fails(x.get(LONG), NotFound, "the server lost it");
    let patient = open(&server.url());
    assert_eq!(
        values(&call(
            &send_plan(&patient, &bias_plan()),
            &send(&patient, &floats(&[1.0]))
        )),
        [2.0]
    );
    assert!(gate.count("still trying") >= 1 && gate.count("answers again") >= 1);
}

#[test]
#[ignore = "needs valkey-server: make test-remote"]
fn a_hung_server_fails_a_get_and_never_holds_up_a_free() {
    let server = Server::start(&[]);
    let (hasty, patient) = (open_hasty(&server.url()), open(&server.url()));
    let (x, freed) = (
        send(&hasty, &floats(&[1.0])),
        send(&patient, &floats(&[2.0])),
    );
    server.process.pause();
    patient.release();
    drop(freed);
    assert_fails(x.take(None), Unavailable, "did not answer within 1.5s");
    server.process.resume();
    server.await_keys("*", 1);
    assert_eq!(values(&x), [1.0]);
}

#[test]
#[ignore = "needs valkey-server and ONNX Runtime: make test-remote"]
fn work_goes_on_after_a_failover() {
    let mut cluster = Cluster::start(true, "1500");
    let nodes = &mut cluster.nodes;
    // The client knows only the node that dies, which is the one that has alice.
    survives(&nodes[0].url(), move |id| {
        assert_eq!(nodes[0].keys(&format!("*}}:{id}")).len(), 1);
        nodes[0].order(&["SET", "{alice}marker", ""]);
        eventually("the replica has it all", || {
            nodes[3].keys("{alice}marker").len() == 1
        });
        nodes[0].process.kill();
        eventually("the replica takes over", || {
            nodes[3].ask(&["DEL", "{alice}marker"]) == "1"
        });
        &nodes[1..]
    });
}

#[test]
#[ignore = "needs valkey-server and ONNX Runtime: make test-remote"]
fn work_goes_on_after_slot_migrations() {
    let nodes = &Cluster::start(false, "60000").nodes[..];
    let slot = &nodes[0].ask(&["CLUSTER", "KEYSLOT", "alice"]);
    let names: Vec<_> = nodes
        .iter()
        .map(|node| node.ask(&["CLUSTER", "MYID"]))
        .collect();
    survives(&nodes[2].url(), |id| {
        let hasty = open_hasty(&nodes[0].url());
        let kept = hasty.pointer(id, false).unwrap();
        nodes[1].order(&["CLUSTER", "SETSLOT", slot, "IMPORTING", &names[0]]);
        nodes[0].order(&["CLUSTER", "SETSLOT", slot, "MIGRATING", &names[1]]);
        for (at, key) in nodes[0].keys("*").iter().enumerate() {
            if at == 3 {
                assert_fails(kept.get(NOW), Timeout, "slot is migrating");
                assert_fails(kept.delete(), Unavailable, "slot is migrating");
            }
            nodes[0].ask(&[
                "MIGRATE",
                "127.0.0.1",
                &nodes[1].port.to_string(),
                key,
                "0",
                "30000",
            ]);
        }
        for node in [1, 0, 2] {
            nodes[node].order(&["CLUSTER", "SETSLOT", slot, "NODE", &names[1]]);
        }
        nodes
    });
    survives(&nodes[0].url(), |id| {
        nodes[1].order(&[
            "CLUSTER",
            "MIGRATESLOTS",
            "SLOTSRANGE",
            slot,
            slot,
            "NODE",
            &names[2],
        ]);
        let key = format!("dlferry:{{alice}}:{id}");
        eventually("the slot has moved at once", || {
            nodes[2].ask(&["EXISTS", &key]) == "1"
        });
        nodes
    });
}

#[test]
#[ignore = "needs valkey-server and ONNX Runtime: make test-remote"]
fn a_lost_answer_does_nothing_twice() {
    let server = Server::start(&[]);
    let relay = Relay::start(&server);
    let alice = open(&relay.url());
    let worker = serve(&open(&server.url()));
    let plan = send_plan(&alice, &bias_plan());
    let large = floats(&vec![1.0; 500_000]);
    // The first round loads the scripts. Then the send, the call, the claim and the delete in turn.
    for lost in [None, Some(1), Some(2), Some(4), Some(5)] {
        if let Some(scripts) = lost {
            relay.lose_answer(scripts, Fault::None);
        }
        let x = send(&alice, &large);
        let result = call(&plan, &x);
        assert_same(&x.take(LONG).unwrap(), &large);
        assert!(result.take(LONG).unwrap().to_vec::<f32>().unwrap() == vec![2.0; 500_000]);
        assert!(relay.has_lost_it());
        assert_eq!(ids(alice.search(&[])), [plan.id()]);
    }
    assert_eq!(worker.calls(), 5);
}

#[test]
#[ignore = "needs valkey-server and ONNX Runtime: make test-remote"]
fn a_small_run_is_one_round_trip_and_runs_once() {
    let server = Server::start(&[]);
    let relay = Relay::start(&server);
    let (alice, worker) = (open(&relay.url()), serve(&open(&server.url())));
    let plan = send_plan(&alice, &bias_plan());
    let run = || {
        plan.run(&[1.into()], LONG).unwrap()[0]
            .to_vec::<f32>()
            .unwrap()
    };
    assert_eq!(
        (run(), ids(alice.search(&[]))),
        (vec![2.0], vec![plan.id().into()])
    );
    // The server is asked for the result although none of its answers gets through.
    server.order(&["CONFIG", "RESETSTAT"]);
    relay.set(Fault::Mute(0));
    thread::scope(|scope| {
        let running = scope.spawn(run);
        eventually("the read", || {
            server
                .ask(&["INFO", "commandstats"])
                .contains("cmdstat_xread:")
        });
        relay.set(Fault::None);
        assert_eq!(running.join().unwrap(), [2.0]);
    });
    assert_eq!(worker.calls(), 2);
}

#[test]
#[ignore = "needs valkey-server: make test-remote"]
fn a_delete_whose_answer_is_lost_succeeds() {
    let server = Server::start(&[]);
    let relay = Relay::start(&server);
    let alice = open(&relay.url());
    send(&alice, &floats(&[])).delete().unwrap();
    let x = send(&alice, &floats(&[1.0]));
    relay.lose_answer(1, Fault::None);
    x.delete().unwrap();
    assert!(relay.has_lost_it());
    assert_fails(x.delete(), NotFound, x.id());
    server.await_keys("*", 0);
}

#[test]
#[ignore = "needs valkey-server: make test-remote"]
fn a_take_or_a_move_that_is_cut_off_loses_nothing() {
    let (server, elsewhere) = (Server::start(&[]), Server::start(&[]));
    let relay = Relay::start(&server);
    let (alice, other) = (open_hasty(&relay.url()), open(&elsewhere.url()));
    send(&alice, &floats(&[])).take(NOW).unwrap();
    let x = alice
        .send(&floats(&[1.0]), &SendOptions::new().keep(true))
        .unwrap();

    // Each has read the tensor, and never hears that it won the claim.
    relay.lose_answer(2, Fault::Down);
    assert_fails(x.take(None), Unavailable, "unavailable");
    relay.lose_answer(2, Fault::Down);
    assert_fails(x.move_to(&other, None), Unavailable, "unavailable");
    elsewhere.await_keys("*", 0);
    relay.set(Fault::None);
    assert_eq!(values(&x), [1.0]);

    // Once it has won, it has the tensor whatever becomes of the delete.
    server.ask(&["HDEL", &format!("dlferry:{{alice}}:{}", x.id()), "taker"]);
    relay.lose_answer(3, Fault::Down);
    assert_eq!(x.take(None).unwrap().to_vec::<f32>().unwrap(), [1.0]);
    server.await_keys("*", 0);
}

#[cfg(unix)]
#[test]
fn a_socket_whose_backlog_is_full_is_given_up() {
    use std::os::{
        fd::AsRawFd,
        unix::net::{UnixListener, UnixStream},
    };

    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("socket");
    let listener = UnixListener::bind(&path).unwrap();
    // SAFETY: the descriptor is open.
    unsafe { libc::listen(listener.as_raw_fd(), 0) };
    let _queued = UnixStream::connect(&path).unwrap();
    let options = LocationOptions::new().network_timeout(Duration::from_millis(300));
    let url = format!("unix://{}", path.display());
    assert_fails(
        Location::open(Some(&url), "alice", &options),
        Unavailable,
        "did not answer",
    );
}

left_out! {
    "Wine has no Unix sockets":
        a_socket_whose_backlog_is_full_is_given_up;
}
