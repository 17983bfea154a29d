//! What a timeout ends, and what it must not, on a server that is slow or has gone silent.

use std::{thread, time::Duration};

use dlferry::{
    DType,
    ErrorKind::{Timeout, Unavailable},
    remote::{Location, LocationOptions, SendOptions},
};

use crate::{
    relay::{Fault, Relay},
    server::Server,
    support::*,
};

const BRIEFLY: Option<Duration> = Some(Duration::from_millis(200));

/// A client whose network timeout, if it were waited out, would show as another error.
fn behind_relay(server: &Server) -> (Relay, Location) {
    let relay = Relay::start(server);
    let options = LocationOptions::new().network_timeout(PATIENCE);
    let alice = Location::open(Some(&relay.url()), "alice", &options).unwrap();
    // This loads the scripts, so that they can be counted.
    send(&alice, &floats(&[])).take(LONG).unwrap();
    (relay, alice)
}

#[test]
#[ignore = "needs valkey-server: make test-remote"]
fn silence_at_any_point_ends_a_take_and_loses_nothing() {
    let server = Server::start(&[]);
    let (relay, alice) = behind_relay(&server);
    let large = noise(DType::UINT8, &[4 << 20]);
    let x = send(&alice, &large);
    // Before the reply, in the next connection's handshake, halfway, and at the claim.
    for fault in [
        Fault::Mute(0),
        Fault::Mute(0),
        Fault::Mute(2 << 20),
        Fault::MuteAfter { scripts: 2 },
    ] {
        relay.set(fault);
        assert_fails(x.take(BRIEFLY), Timeout, "silent");
    }
    relay.set(Fault::None);
    // The claim is withdrawn. If it were left to lapse, that would take longer than this.
    let rival = alice.pointer(x.id(), false).unwrap();
    assert_same(&rival.take(Some(PATIENCE / 4)).unwrap(), &large);
    server.await_keys("*", 0);
}

#[test]
#[ignore = "needs valkey-server: make test-remote"]
fn silence_ends_a_wait_for_a_result() {
    let server = Server::start(&[]);
    let (relay, alice) = behind_relay(&server);
    let plan = send_plan(&alice, &bias_plan());
    let result = call(&plan, &send(&alice, &floats(&[1.0])));
    relay.set(Fault::Mute(0));
    assert_fails(result.wait(BRIEFLY), Timeout, "silent");
    assert_fails(result.get(NOW), Timeout, "silent");
    relay.set(Fault::None);
}

#[test]
#[ignore = "needs valkey-server: make test-remote"]
fn a_silent_destination_ends_a_move_and_loses_nothing() {
    let server = Server::start(&[]);
    let (relay, alice) = behind_relay(&server);
    let large = noise(DType::UINT8, &[4 << 20]);
    let here = Location::local("unmoved").unwrap();
    let x = here.send(&large, &SendOptions::new().keep(true)).unwrap();
    relay.set(Fault::Stall(1 << 20));
    assert_fails(x.move_to(&alice, BRIEFLY), Timeout, "silent");
    relay.set(Fault::None);
    assert_same(&x.take(NOW).unwrap(), &large);
    server.await_keys("*", 0);
}

#[test]
#[ignore = "needs valkey-server: make test-remote"]
fn short_waits_on_a_silent_server_add_up() {
    let server = Server::start(&[]);
    let relay = Relay::start(&server);
    let options = LocationOptions::new().network_timeout(Duration::from_secs(4));
    let alice = Location::open(Some(&relay.url()), "alice", &options).unwrap();
    let x = send(&alice, &floats(&[1.0]));
    relay.set(Fault::Mute(0));
    eventually("it is unavailable", || {
        x.get(NOW).unwrap_err().kind() == Unavailable
    });
}

#[test]
#[ignore = "needs valkey-server: make test-remote"]
fn no_timeout_ends_a_transfer_that_is_moving() {
    let server = Server::start(&[]);
    let (relay, alice) = behind_relay(&server);
    let large = noise(DType::UINT8, &[4 << 20]);
    let x = send(&Location::local("moving").unwrap(), &large);
    // Each way takes two seconds.
    relay.set(Fault::Slow(Duration::from_millis(30)));
    let moved = x.move_to(&alice, NOW).unwrap();
    assert_same(&moved.take(NOW).unwrap(), &large);
}

#[test]
#[ignore = "needs valkey-server: make test-remote"]
fn a_transfer_that_outlasts_its_timeout_survives_a_shorter_outage() {
    let server = Server::start(&[]);
    let (relay, alice) = behind_relay(&server);
    let large = noise(DType::UINT8, &[16 << 20]);
    let x = send(&Location::local("outlasting").unwrap(), &large);
    let timeout = Duration::from_secs(2);
    relay.set(Fault::Slow(Duration::from_millis(30)));
    let moved = thread::scope(|scope| {
        let moving = scope.spawn(|| x.move_to(&alice, Some(timeout)));
        thread::sleep(timeout + timeout / 4);
        relay.set(Fault::Down);
        thread::sleep(timeout / 8);
        relay.set(Fault::None);
        moving.join().unwrap()
    });
    assert_same(&moved.unwrap().take(NOW).unwrap(), &large);
}

#[test]
#[ignore = "needs valkey-server: make test-remote"]
fn a_get_that_does_not_wait_survives_a_dropped_connection() {
    let server = Server::start(&[]);
    let (relay, alice) = behind_relay(&server);
    let large = noise(DType::UINT8, &[16 << 20]);
    let x = send(&alice, &large);
    relay.set(Fault::Slow(Duration::from_millis(30)));
    let got = thread::scope(|scope| {
        let getting = scope.spawn(|| x.get(NOW));
        thread::sleep(Duration::from_secs(1));
        assert!(!getting.is_finished());
        relay.set(Fault::Down);
        thread::sleep(Duration::from_millis(100));
        relay.set(Fault::None);
        getting.join().unwrap()
    });
    assert_same(&got.unwrap(), &large);
}

#[test]
#[ignore = "needs valkey-server: make test-remote"]
fn a_distant_server_has_time_to_answer() {
    let server = Server::start(&[]);
    let relay = Relay::start(&server);
    let near = send(&open(&server.url()), &floats(&[1.0]));
    near.get(LONG).unwrap();
    relay.set(Fault::Slow(Duration::from_millis(400)));
    let far = open(&relay.url()).pointer(near.id(), false).unwrap();
    assert_same(&far.get(NOW).unwrap(), &floats(&[1.0]));
}
