//! Long chains and wide fans of calls. What they cost a server is counted in commands.

use std::{
    io::{BufRead, BufReader, Write},
    net::TcpStream,
    thread::{self, JoinHandle},
    time::Duration,
};

use dlferry::{
    DType,
    ErrorKind::Remote,
    remote::{Location, LocationOptions, Pointer, SendOptions, State},
};

use crate::{server::Server, support::*};

const LENGTH: usize = 1500;
/// A script's budget, and the step that goes past it.
const MOST_COMMANDS: usize = 1200;

/// Counts the commands of each script that a server runs.
struct Monitor(JoinHandle<Vec<usize>>);

impl Monitor {
    fn start(server: &Server) -> Self {
        let mut socket = TcpStream::connect(("127.0.0.1", server.port)).unwrap();
        socket.write_all(b"MONITOR\r\n").unwrap();
        let mut lines = BufReader::new(socket).lines().map(Result::unwrap);
        assert_eq!(lines.next().unwrap(), "+OK");
        Self(thread::spawn(move || {
            let mut counts = vec![0];
            for line in lines.take_while(|line| !line.contains("\"ECHO\"")) {
                match line.contains("[0 lua]") {
                    true => *counts.last_mut().unwrap() += 1,
                    false => counts.push(0),
                }
            }
            counts
        }))
    }

    /// Checks that no script ran long, and gives the commands of all.
    #[track_caller]
    fn finish(self, server: &Server) -> usize {
        server.ask(&["ECHO", ""]);
        let counts = self.0.join().unwrap();
        let most = *counts.iter().max().unwrap();
        assert!((1..=MOST_COMMANDS).contains(&most), "{most} commands");
        counts.iter().sum()
    }
}

/// `w, loss = step(w)`, many times. It gives the last `w`, and each loss.
fn train(at: &Location, mut w: Pointer) -> (Pointer, Vec<Pointer>) {
    let (step, one) = (
        send_plan(at, &sum_and_product_plan()),
        send(at, &floats(&[1.0])),
    );
    let mut losses = Vec::new();
    for _ in 0..LENGTH {
        let mut results = step.call(&[&w, &one]).unwrap();
        losses.extend(results.pop());
        w = results.remove(0);
    }
    (w, losses)
}

/// The time at which the first of the server's keys expires, which is -1 if any never does.
fn first_expiry(server: &Server) -> i64 {
    let script = "local first = 2 ^ 52
        for _, key in ipairs(redis.call('KEYS', '*')) do
            first = math.min(first, redis.call('PEXPIRETIME', key))
        end
        return first";
    server.ask(&["EVAL", script, "0"]).parse().unwrap()
}

#[test]
#[ignore = "needs valkey-server and ONNX Runtime: make test-remote"]
fn a_renewal_walks_a_chain_once_in_short_steps() {
    let server = Server::start(&[]);
    let lease = Duration::from_secs(24);
    let alice = Location::open(
        Some(&server.url()),
        "alice",
        &LocationOptions::new().lease(lease),
    );
    let alice = alice.unwrap();
    let (w, losses) = train(&alice, send(&alice, &floats(&[0.0])));
    // The first loss is renewed by its owner, and the start of the chain only by a walk along it.
    let expiry = |id: &str| server.ask(&["PEXPIRETIME", &format!("dlferry:{{alice}}:{id}")]);
    let (monitor, before) = (Monitor::start(&server), expiry(losses[0].id()));
    eventually("a renewal starts", || expiry(losses[0].id()) != before);
    let renewed: i64 = expiry(losses[0].id()).parse().unwrap();
    thread::sleep(lease / 8);
    let commands = monitor.finish(&server);
    assert!(commands < 60 * LENGTH, "{commands} commands");
    eventually("it reaches every key", || {
        first_expiry(&server) > renewed - lease.as_millis() as i64 / 8
    });
    let _worker = serve(&alice);
    assert_eq!(values(&losses[50]), [50.0]);
    assert!(matches!(
        w.info().unwrap().state,
        State::Pending | State::Ready
    ));
}

#[test]
#[ignore = "needs valkey-server: make test-remote"]
fn a_long_chain_is_not_walked_for_every_renewal() {
    let (server, length) = (Server::start(&[]), 9000);
    let options = LocationOptions::new().lease(Duration::from_secs(8));
    let alice = Location::open(Some(&server.url()), "alice", &options).unwrap();
    let plan = send_plan(&alice, &bias_plan());
    let first = call(&plan, &send(&alice, &floats(&[0.0])));
    let key = format!("dlferry:{{alice}}:{}", first.id().replace("result", "call"));
    let _last = (1..length).fold(first, |x, _| call(&plan, &x));
    // A renewal comes every 2 s, and reaches the far end only when it passes a multiple of 16 s.
    eventually("the first call has a coarse time", || {
        server.ask(&["PEXPIRETIME", &key]).parse::<u64>().unwrap() % (1 << 14) == 0
    });
}

#[test]
#[ignore = "needs valkey-server: make test-remote"]
fn a_chain_is_published_reclaimed_and_dropped_in_short_steps() {
    let server = Server::start(&[]);
    let (alice, monitor) = (open(&server.url()), Monitor::start(&server));
    let w = train(&alice, send(&alice, &floats(&[0.0]))).0;
    w.set_garbage_collect(false).unwrap();
    alice.close();
    monitor.finish(&server);
    let leased = server.ask(&["INFO", "keyspace"]);
    assert!(leased.contains(",expires=0,"), "{leased}");

    let (heir, monitor) = (open(&server.url()), Monitor::start(&server));
    let w = heir.pointer(w.id(), true).unwrap();
    monitor.finish(&server);
    // The queue cannot tell which of its calls made it last, and goes when it is empty.
    server.ask(&["PEXPIRE", "dlferry:{alice}:call:queue", "60000"]);
    assert!(first_expiry(&server) > 0);

    let monitor = Monitor::start(&server);
    w.delete().unwrap();
    monitor.finish(&server);
    assert_eq!(server.keys("*"), [""; 0]);
}

#[test]
#[ignore = "needs valkey-server and ONNX Runtime: make test-remote"]
fn a_failure_travels_down_a_chain_in_short_steps() {
    let server = Server::start(&[]);
    let alice = open(&server.url());
    let [two, three] = [2, 3].map(|len| send(&alice, &noise(DType::FLOAT32, &[len])));
    let plan = send_plan(&alice, &sum_and_product_plan());
    let (w, losses) = train(&alice, plan.call(&[&two, &three]).unwrap().remove(0));
    let (monitor, worker) = (Monitor::start(&server), serve(&alice));
    assert_fails(w.get(LONG), Remote, "broadcast");
    assert_fails(losses[LENGTH / 2].get(NOW), Remote, "broadcast");
    drop(worker);
    alice.close();
    monitor.finish(&server);
    assert_eq!(server.keys("*"), [""; 0]);
}

#[test]
#[ignore = "needs valkey-server and ONNX Runtime: make test-remote"]
fn the_calls_on_one_result_are_queued_in_order_and_in_short_steps() {
    let server = Server::start(&[]);
    let options = LocationOptions::new().lease(PATIENCE * 10);
    let alice = Location::open(Some(&server.url()), "alice", &options).unwrap();
    let plan = send_plan(&alice, &bias_plan());
    let shared = call(&plan, &send(&alice, &floats(&[0.0])));
    let results = Vec::from_iter((0..LENGTH / 3).map(|_| call(&plan, &shared)));
    let (monitor, gate) = (Monitor::start(&server), Gate::default());
    let worker = gate.serve(&alice);
    eventually("all have run", || worker.calls() > results.len() as u64);
    drop(worker);
    monitor.finish(&server);
    assert!(results.iter().all(|result| values(result) == [2.0]));
    assert!(gate.lines("started").is_sorted());
}

#[test]
#[ignore = "needs valkey-server: make test-remote"]
fn many_tags_are_searched_and_deleted_in_short_steps() {
    let server = Server::start(&[]);
    let (alice, monitor) = (open(&server.url()), Monitor::start(&server));
    let sent = Vec::from_iter((0..LENGTH * 2).map(|at| {
        let parity = ["even", "odd"][at % 2].to_owned();
        let more = (0..if at < 300 { 20 } else { 0 }).map(|tag| tag.to_string());
        let options = SendOptions::new().tags(more.chain(["all".into(), parity]));
        alice.send(&floats(&[]), &options).unwrap()
    }));
    let odd = Vec::from_iter(sent.iter().skip(1).step_by(2).map(Pointer::id));
    assert_eq!(ids(alice.search(&["all", "odd"])), odd);
    assert_eq!(ids(alice.search(&["odd", "7", "all"])), odd[..150]);
    assert_eq!(ids(alice.search(&["odd", "even"])), [""; 0]);
    alice.close();
    monitor.finish(&server);
    assert_eq!(server.keys("*"), [""; 0]);
}
