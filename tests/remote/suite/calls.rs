//! Calls and workers.

use std::{thread, time::Duration};

use dlferry::{
    DType,
    ErrorKind::{NotFound, Remote, Timeout, Unavailable},
    Tensor,
    remote::{Dim, Kind, LocationOptions, PlanBuilder, SendOptions, State, Worker},
};

use super::Site;
use crate::support::*;

pub fn a_second_pointer_calls_the_bias_plan(site: &Site) {
    let [alice, bob, charlie] = ["alice", "bob", "charlie"].map(|name| site.open(name));
    let _worker = alice.url().map(|_| serve(&alice));
    let sent = send_plan(&alice, &bias_plan());
    let second = alice.pointer(sent.id(), false).unwrap();
    let result = call(&second, &send(&alice, &floats(&[1.0])));
    assert_eq!((result.kind(), result.shape()), (Kind::Result, None));
    assert_eq!(values(&result), [2.0]);
    assert_eq!(values(&result), [2.0]);
    assert_eq!(
        (result.dtype(), result.shape()),
        (Some(DType::FLOAT32), Some(&[1][..]))
    );
    for other in [bob, charlie] {
        assert_fails(other.pointer(sent.id(), false), NotFound, sent.id());
    }
}

pub fn calls_chain_without_waiting(site: &Site) {
    let alice = site.open("alice");
    let gate = Gate::shut();
    let worker = gate.serve(&alice);
    let plan = send_plan(&alice, &bias_plan());
    let mut x = send(&alice, &floats(&[0.0]));
    for _ in 0..500 {
        x = call(&plan, &x);
    }
    assert!(matches!(x.info().unwrap().state, State::Pending));
    gate.open();
    assert_eq!(values(&x), [500.0]);
    assert_eq!(worker.calls(), 500);
}

pub fn a_call_has_several_inputs_and_outputs(site: &Site) {
    let alice = site.open("alice");
    let gate = Gate::shut();
    let _worker = gate.serve(&alice);
    let plan = send_plan(&alice, &sum_and_product_plan());
    let [a, b] = [[1.0, 2.0], [3.0, 4.0]].map(|values| send(&alice, &floats(&values)));
    let first = plan.call(&[&a, &b]).unwrap();
    let joined = plan.call(&[&first[0], &first[1]]).unwrap();
    let squared = plan.call(&[&first[0], &first[0]]).unwrap().remove(1);
    gate.open();
    assert_eq!(
        [&joined[0], &joined[1], &squared].map(values),
        [[7.0, 14.0], [12.0, 48.0], [16.0, 36.0]]
    );
    let empty = send(&alice, &floats(&[]));
    assert!(values(&plan.call(&[&empty, &empty]).unwrap()[0]).is_empty());
}

pub fn large_inputs_plans_and_results_travel(site: &Site) {
    let alice = site.open("alice");
    let _worker = serve(&alice);
    let ramp = |scale: f32| (0..600_000).map(|at| at as f32 * scale).collect::<Vec<_>>();
    let mut plan = PlanBuilder::new("large").unwrap();
    plan.input("x", DType::FLOAT32, &[Dim::Any]).unwrap();
    plan.state("weights", &floats(&ramp(2.0))).unwrap();
    for (operator, output) in [("Add", "sum"), ("Sub", "difference")] {
        plan.op(operator, &["x", "weights"], &[output], &[])
            .unwrap();
        plan.output(output, None, None).unwrap();
    }
    let plan = send_plan(&alice, &plan.build().unwrap());
    let first = plan.call(&[&send(&alice, &floats(&ramp(1.0)))]).unwrap();
    let second = call(&plan, &first[0]);
    assert!(values(&first[1]) == ramp(-1.0));
    drop(first);
    assert!(values(&second) == ramp(5.0));
    let info = second.info().unwrap();
    assert_eq!(
        (info.owner.as_str(), info.published),
        (alice.owner(), false)
    );
}

pub fn inputs_outlive_the_calls_queued_on_them(site: &Site) {
    let alice = site.open("alice");
    let gate = Gate::shut();
    let _worker = gate.serve(&alice);
    let (plan, x) = (
        send_plan(&alice, &bias_plan()),
        send(&alice, &floats(&[1.0])),
    );
    let results = [call(&plan, &x), call(&plan, &x)];
    assert_eq!(x.take(NOW).unwrap().to_vec::<f32>().unwrap(), [1.0]);
    assert_fails(plan.call(&[&x]), NotFound, "inputs[0]");
    plan.delete().unwrap();
    assert_eq!(
        ids(alice.search(&[])),
        results.each_ref().map(|result| result.id())
    );
    gate.open();
    assert_eq!(results.each_ref().map(values), [[2.0], [2.0]]);
}

pub fn a_failure_travels_down_a_chain(site: &Site) {
    let alice = site.open("alice");
    let gate = Gate::shut();
    let _worker = gate.serve(&alice);
    let (pair, bias) = (
        send_plan(&alice, &sum_and_product_plan()),
        send_plan(&alice, &bias_plan()),
    );
    let [two, three] = [2, 3].map(|len| send(&alice, &noise(DType::FLOAT32, &[len])));
    let failed = pair.call(&[&two, &three]).unwrap();
    let queued = call(&bias, &call(&bias, &failed[0]));

    let mut to_int = PlanBuilder::new("shape").unwrap();
    to_int.input("x", DType::FLOAT32, &[Dim::Any]).unwrap();
    to_int
        .op("Shape", &["x"], &["y"], &[])
        .unwrap()
        .output("y", None, None)
        .unwrap();
    let mistyped = call(
        &bias,
        &call(&send_plan(&alice, &to_int.build().unwrap()), &two),
    );
    gate.open();

    assert_fails(queued.get(LONG), Remote, "broadcast");
    assert_fails(failed[1].take(LONG), Remote, "broadcast");
    assert!(matches!(failed[1].info().unwrap().state, State::Failed(_)));
    assert_fails(call(&bias, &failed[1]).get(LONG), Remote, "broadcast");
    assert_fails(
        mistyped.get(LONG),
        Remote,
        "inputs[0] is int64[1], but the plan takes x: float32[n]",
    );
}

pub fn a_broken_model_fails_its_call(site: &Site) {
    let alice = site.open("alice");
    let _worker = serve(&alice);
    let mut broken = PlanBuilder::new("broken").unwrap();
    broken.input("x", DType::FLOAT32, &[Dim::Any]).unwrap();
    broken
        .op("Frobnicate", &["x"], &["y"], &[])
        .unwrap()
        .output("y", None, None)
        .unwrap();
    let x = send(&alice, &floats(&[1.0]));
    let result = call(&send_plan(&alice, &broken.build().unwrap()), &x);
    assert_fails(result.get(LONG), Remote, "Frobnicate");
    assert_eq!(values(&call(&send_plan(&alice, &bias_plan()), &x)), [2.0]);
}

pub fn a_wait_can_be_made_of_short_ones(site: &Site) {
    let alice = site.open("alice");
    let gate = Gate::shut();
    let _worker = gate.serve(&alice);
    let result = call(
        &send_plan(&alice, &bias_plan()),
        &send(&alice, &floats(&[1.0])),
    );
    for milliseconds in [1, 0, 20] {
        assert_fails(
            result.take(Some(Duration::from_millis(milliseconds))),
            Timeout,
            result.id(),
        );
    }
    let other = site.open("alice").pointer(result.id(), false).unwrap();
    thread::scope(|scope| {
        let waiters = [&result, &other].map(|pointer| scope.spawn(|| pointer.get(None).unwrap()));
        gate.open();
        for waiter in waiters {
            assert_eq!(waiter.join().unwrap().to_vec::<f32>().unwrap(), [2.0]);
        }
    });
}

pub fn an_unwanted_call_never_runs(site: &Site) {
    let alice = site.open("alice");
    let gate = Gate::shut();
    let worker = gate.serve(&alice);
    let (plan, x) = (
        send_plan(&alice, &bias_plan()),
        send(&alice, &floats(&[1.0])),
    );
    let first = call(&plan, &x);
    gate.await_start();
    call(&plan, &call(&plan, &x)).delete().unwrap();
    let last = call(&plan, &first);
    assert_eq!(ids(alice.search(&[])).len(), 4);
    gate.open();
    assert_eq!(values(&last), [3.0]);
    assert_eq!(worker.calls(), 2);
}

pub fn a_published_result_outlives_its_caller(site: &Site) {
    let (caller, reader) = (site.open("alice"), site.open("alice"));
    let gate = Gate::shut();
    let _worker = gate.serve(&reader);
    let plan = send_plan(&caller, &bias_plan());
    let result = call(&plan, &call(&plan, &send(&caller, &floats(&[1.0]))));
    result.set_garbage_collect(false).unwrap();
    caller.close();
    gate.open();
    assert_eq!(values(&reader.pointer(result.id(), true).unwrap()), [3.0]);
}

pub fn a_result_moves_to_another_location(site: &Site) {
    let (alice, bob) = (site.open("alice"), site.open("bob"));
    let _workers = [&alice, &bob].map(serve);
    let result = call(
        &send_plan(&alice, &bias_plan()),
        &send(&alice, &floats(&[1.0])),
    );
    let moved = result.move_to(&bob, LONG).unwrap();
    assert_eq!(values(&call(&send_plan(&bob, &bias_plan()), &moved)), [3.0]);
}

pub fn workers_share_calls_and_cache_plans(site: &Site) {
    let alice = site.open("alice");
    let gate = Gate::shut();
    let workers = [(); 3].map(|()| gate.serve(&alice));
    let plan = alice.send_plan(&bias_plan(), &SendOptions::new()).unwrap();
    let results: Vec<_> = (0..60)
        .map(|at| call(&plan, &send(&alice, &floats(&[at as f32]))))
        .collect();
    eventually("each worker has a call", || gate.count("started") == 3);
    gate.open();
    for (at, result) in results.iter().enumerate() {
        assert_eq!(values(result), [at as f32 + 1.0]);
    }
    drop(workers);
    assert_eq!((gate.count("started"), gate.count("finished")), (60, 60));
    assert_eq!(gate.count("add_bias(x: float32[n]) -> (y: float32[n])"), 3);
}

pub fn a_slow_call_on_a_live_worker_runs_once(site: &Site) {
    let lease = Duration::from_secs(2);
    let alice = site.open_with("alice", &LocationOptions::new().lease(lease));
    let gate = Gate::shut();
    let _workers = [(); 2].map(|()| gate.serve(&alice));
    let plan = send_plan(&alice, &bias_plan());
    let result = call(&plan, &call(&plan, &send(&alice, &floats(&[1.0]))));
    drop(plan);
    assert_fails(result.get(Some(lease * 2)), Timeout, "has not finished");
    gate.open();
    assert_eq!(values(&result), [3.0]);
    assert_eq!(gate.count("started"), 2);
}

pub fn a_stopped_worker_finishes_its_call(site: &Site) {
    let alice = site.open("alice");
    let gate = Gate::shut();
    let worker = gate.serve(&alice);
    let plan = send_plan(&alice, &bias_plan());
    let first = call(&plan, &send(&alice, &floats(&[1.0])));
    let second = call(&plan, &first);
    gate.await_start();
    assert!(!worker.stop(NOW));
    gate.open();
    assert!(worker.stop(LONG));
    assert_eq!(first.get(NOW).unwrap().to_vec::<f32>().unwrap(), [2.0]);
    assert_eq!(worker.calls(), 1);
    let _next = alice.url().map(|_| serve(&alice));
    assert_eq!(values(&second), [3.0]);
}

pub fn a_call_past_the_time_limit_fails(site: &Site) {
    let alice = site.open("alice");
    let gate = Gate::default();
    let options = gate.options().time_limit(Some(Duration::from_millis(500)));
    let worker = Worker::start(&alice, &options).unwrap();
    let side = send(&alice, &Tensor::from_vec(vec![1500i64], &[1]).unwrap());
    let result = call(&send_plan(&alice, &slow_plan()), &side);
    assert_fails(result.get(LONG), Remote, "time limit of 500ms");
    assert!(worker.stop(LONG), "the run goes on");
    assert_eq!(gate.count("time limit"), 1);
}

pub fn closing_ends_a_wait(site: &Site) {
    let alice = site.open("alice");
    let gate = Gate::shut();
    let _worker = gate.serve(&alice);
    let result = call(
        &send_plan(&alice, &bias_plan()),
        &send(&alice, &floats(&[1.0])),
    );
    thread::scope(|scope| {
        let waiter = scope.spawn(|| result.get(None));
        gate.await_start();
        alice.close();
        assert_fails(waiter.join().unwrap(), Unavailable, "is closed");
    });
    gate.open();
}
