import gc
import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tensorflow as tf
from tensorflow.python.eager.cancellation import CancellationManager
from tensorflow_support import (
    DTYPES,
    FIRST_ROW_REPLACED,
    LARGE,
    WRITERS,
    assert_same,
    eventually,
    overwrite_first_row,
    put_changeable,
    sample,
)

import dlferry
from dlferry.tensorflow import Ops, _ops, dataset, queue

errors = tf.errors
either_mapping = pytest.mark.parametrize("readonly", [False, True])


@pytest.fixture(params=["eager", "graph"])
def run(request):
    if request.param == "eager":
        return lambda function: function()
    return lambda function: tf.function(function, autograph=False)()


@pytest.mark.parametrize("dtype", DTYPES)
def test_each_dtype_goes_both_ways(store, ops, run, dtype):
    array = sample((2, 3), dtype)
    store.put("in", array)
    assert_same(run(lambda: ops.get("in", dtype)), array)
    run(lambda: ops.put("out", ops.get("in", dtype, readonly=True)))
    assert_same(store.get("out").to_numpy(), array)


@pytest.mark.parametrize("shape", [(), (0,), (3, 0, 2), (5,), (2,) * 9, (1,) * 63 + (2,)], ids=len)
def test_each_rank_goes_both_ways(store, ops, run, shape):
    store.put("in", sample(shape, "int16"))
    assert tuple(run(lambda: ops.get("in", tf.int16)).shape) == shape
    run(lambda: ops.put("out", ops.get("in", tf.int16)))
    assert_same(store.get("out").to_numpy(), sample(shape, "int16"))


@pytest.mark.parametrize(("count", "readonly"), [(1, True), (1 << 20, True), (16400, False)])
def test_a_get_is_the_stored_memory_itself(store, ops, run, count, readonly):
    stored = put_changeable(store, "x", count)
    tensor = run(lambda: ops.get("x", tf.float32, readonly=readonly))
    stored[:] = 7
    assert (tensor.numpy() == 7).all()


@either_mapping
def test_an_object_is_pinned_until_it_is_dropped(store, ops, run, readonly):
    store.put("x", LARGE)
    tensor = run(lambda: ops.get("x", tf.float32, readonly=readonly))
    store.remove("x")
    store.put("other", -LARGE)
    assert store.stats().removed == 1
    assert_same(tf.identity(tensor) + 0, LARGE)
    del tensor
    eventually(lambda: store.stats().removed == 0)


@either_mapping
def test_a_slice_keeps_the_pin(store, ops, readonly):
    store.put("x", LARGE)
    rows = ops.take("x", tf.float32, readonly=readonly)[16:32]
    store.put("other", -LARGE)
    assert store.stats().removed == 1
    assert_same(rows + 0, LARGE[16:32])
    del rows
    eventually(lambda: store.stats().removed == 0)


def test_a_tensor_outlives_every_client():
    with dlferry.Store() as store:
        name = store.name
        store.put("x", LARGE)
        tensor = Ops(name).get("x", tf.float32, readonly=True)
    assert_same(tensor + 0, LARGE)
    del tensor
    gc.collect()
    with pytest.raises(errors.NotFoundError):
        Ops(name)


@either_mapping
@pytest.mark.parametrize("writer", WRITERS)
def test_tensorflow_never_writes_into_an_object(store, ops, writer, readonly):
    store.put("x", LARGE)
    compute, expected = WRITERS[writer]
    result = compute(lambda: ops.get("x", tf.float32, readonly=readonly))
    np.testing.assert_array_equal(result, expected)
    assert_same(store.get("x"), LARGE)


def test_even_an_op_that_ignores_ownership_leaves_the_object_alone(store, ops, run):
    store.put("x", LARGE)
    assert_same(run(lambda: overwrite_first_row(ops.get("x", tf.float32))), FIRST_ROW_REPLACED)
    assert_same(store.get("x"), LARGE)


def test_a_bundle_is_a_dict(store, ops, run):
    run(lambda: ops.put("b", {"x": LARGE, "é": tf.constant(3, tf.int8), "unused": [1.0]}))
    assert list(store.get("b")) == ["x", "é", "unused"]
    found = run(lambda: ops.take("b", {"é": tf.int8, "x": tf.TensorSpec([None, 256])}))
    assert found.keys() == {"é", "x"} and found["é"] == 3 and "b" not in store
    assert_same(found["x"], LARGE)


def test_the_oldest_under_a_prefix_comes_with_its_key(store, ops, run):
    for key, value in [("other", LARGE), ("q/z", LARGE), ("q/a", {"x": -LARGE})]:
        store.put(key, value)
    key, value = run(lambda: ops.take_oldest("q/", tf.float32))
    assert key == "q/z"
    assert_same(value, LARGE)
    key, value = run(lambda: ops.take_oldest("q/", {"x": tf.float32}, readonly=True))
    assert key == "q/a" and store.keys() == ["other"]
    assert_same(value["x"], -LARGE)


def test_readonly_datasets_view_even_a_small_object_and_take_only_what_is_consumed(store):
    stored = put_changeable(store, "a", 4)
    for key in "bcd":
        store.put(key, np.float32([ord(key)]))
    (element,) = dataset(store, ["a"], readonly=True)
    stored[:] = 7
    assert element.numpy().tolist() == [7] * 4
    assert next(iter(dataset(store, ["c", "d"], take=True, readonly=True))) == ord("c")
    arriving = queue(store, "", tf.float32, readonly=True).take(2)
    assert [float(each[0]) for each in arriving] == [7, ord("b")]
    assert store.keys() == ["d"]


def test_one_graph_runs_its_ops_in_order_on_each_call(store, ops):
    @tf.function(input_signature=[tf.TensorSpec([], tf.string)])
    def double(key):
        before = ops.get(key, tf.TensorSpec([2], tf.int64))
        assert before.shape == [2]
        ops.put(key, 2 * before, replace=True, evictable=True)
        return ops.get(key, tf.int64)

    store.put("a", np.array([1, 2]))
    store.put("ключ", np.array([5, 6]))
    assert [double(key).numpy()[1] for key in ("a", "ключ", "a")] == [4, 12, 8]
    assert all(entry.evictable for entry in store.list())


def test_a_parallel_map_gets_each_key(store, ops):
    for index in range(20):
        store.put(str(index), np.array(index))
    keys = tf.data.Dataset.range(20).map(tf.strings.as_string)
    values = keys.map(lambda key: ops.take(key, tf.int64), num_parallel_calls=4)
    assert list(values.as_numpy_iterator()) == list(range(20))
    assert len(store) == 0


def test_a_gradient_flows_past_a_get(store, ops):
    store.put("x", np.float32([2, 3]))
    weight = tf.Variable([1.0, 1.0])
    with tf.GradientTape() as tape:
        loss = tf.function(lambda: weight * ops.get("x", tf.float32), autograph=False)()
    assert tape.gradient(loss, weight).numpy().tolist() == [2, 3]


INVALID = errors.InvalidArgumentError
FAILURES = [
    (lambda o: o.get("absent", tf.float32), errors.NotFoundError, "absent"),
    (lambda o: o.take("absent", tf.float32, timeout=0.25), errors.DeadlineExceededError, "absent"),
    (lambda o: o.take_oldest("q/", tf.float32), errors.NotFoundError, "q/"),
    (lambda o: o.take("x", tf.int32), INVALID, "holds float32, not int32"),
    (lambda o: o.take("x", tf.TensorSpec([3])), INVALID, r"shape \[256,256\], not \[3\]"),
    (lambda o: o.take("x", {"a": tf.float32}), INVALID, "not a bundle"),
    (lambda o: o.take("b", tf.float32), INVALID, "not a tensor"),
    (lambda o: o.take("b", {"z": tf.float32}), INVALID, 'no member "z"'),
    (lambda o: o.take("packed", "int4"), errors.UnimplementedError, "packed int4"),
    (lambda o: o.get("x", tf.string), INVALID, "tensors of string"),
    (lambda o: o.get("x\0y", tf.float32), INVALID, "NUL at byte 1"),
    (lambda o: o.get(b"\xff", tf.float32), INVALID, "UTF-8"),
    (lambda o: o.get("k" * 256, tf.float32), INVALID, "255"),
    (lambda o: o.get(["x", "x"], tf.float32), INVALID, "one string"),
    (lambda o: o.put("x", 1.0), errors.AlreadyExistsError, '"x"'),
    (lambda o: o.put("new", "text"), INVALID, "tensors of string"),
    (lambda o: o.put("new", tf.reshape(1.0, [1] * 65)), INVALID, "64"),
    (lambda o: o.put("new", tf.zeros(5 << 20), timeout=None), errors.ResourceExhaustedError, ""),
]


@pytest.mark.parametrize(("call", "error", "message"), FAILURES, ids=[f[2] for f in FAILURES])
def test_a_failure_is_an_error_that_changes_nothing(store, ops, run, call, error, message):
    store.put("x", LARGE)
    store.put("b", {"a": LARGE})
    store.put("packed", dlferry.zeros(4, "int4"))
    with pytest.raises(error, match=message or None):
        run(lambda: call(ops))
    assert store.keys() == ["x", "b", "packed"]
    assert store.stats().pinned_bytes == 0


def test_misusing_the_raw_ops_is_an_error(ops):
    get, variable = _ops._library().dlferry_get, tf.Variable(1.0)
    one = {"dtypes": [tf.float32], "shapes": [None]}
    for call in [
        lambda: get(variable.handle, "x", 0, **one),
        lambda: get(ops._handle, "x", [0, 0], **one),
        lambda: get(ops._handle, "x", -2, **one),
        lambda: get(ops._handle, "x", 0, members=["a", "b"], **one),
        lambda: get(ops._handle, "x", 0, dtypes=[tf.float32], shapes=[None, None]),
    ]:
        with pytest.raises(INVALID):
            call()


def test_xla_refuses_the_ops(store, ops):
    store.put("x", LARGE)
    with pytest.raises(errors.OpError, match="DlferryGet"):
        tf.function(lambda: ops.get("x", tf.float32), jit_compile=True, autograph=False)()


def test_missing_ops_say_how_to_build_them(monkeypatch, tmp_path):
    monkeypatch.setenv("DLFERRY_TENSORFLOW_OPS", str(tmp_path))
    with pytest.raises(FileNotFoundError, match="make tensorflow"):
        _ops._library.__wrapped__()


def test_a_get_waits_for_its_key(store, ops, run):
    threading.Timer(0.3, store.put, ["x", LARGE]).start()
    assert_same(run(lambda: ops.get("x", tf.float32, timeout=None)), LARGE)


def test_a_put_waits_for_room(store, ops, run):
    store.put("filler", np.zeros(3 << 20, "float32"))
    threading.Timer(0.3, store.remove, ["filler"]).start()
    run(lambda: ops.put("x", tf.ones(3 << 20), timeout=None))
    assert store.keys() == ["x"]


def test_waits_leave_threads_for_other_graphs_and_each_take_has_one_winner(store, ops):
    take = tf.function(lambda: ops.take("x", tf.int32, timeout=None), autograph=False)
    take = take.get_concrete_function()
    put = tf.function(lambda value: ops.put("x", value + 0), autograph=False)
    count = os.cpu_count() + 2
    with ThreadPoolExecutor(count) as pool:
        takers = [pool.submit(take) for _ in range(count)]
        for value in range(count):
            put(tf.constant(value))
            eventually(lambda: "x" not in store)
        assert sorted(int(taker.result()) for taker in takers) == list(range(count))


@pytest.mark.parametrize("waiter", ["get", "put"])
def test_a_wait_can_be_cancelled(store, ops, waiter):
    store.put("filler", np.zeros(3 << 20, "float32"))
    calls = {
        "get": lambda: ops.get("x", tf.float32, timeout=None),
        "put": lambda: ops.put("x", tf.ones(3 << 20), timeout=None),
    }
    manager = CancellationManager()
    function = tf.function(calls[waiter], autograph=False).get_concrete_function()
    threading.Timer(0.3, manager.start_cancel).start()
    with pytest.raises(errors.CancelledError):
        manager.get_cancelable_function(function)()
    assert store.keys() == ["filler"]


def test_dropping_an_iterator_ends_its_wait(store, ops):
    store.put("first", LARGE)
    keys = tf.data.Dataset.from_tensor_slices(["first", "late"])
    iterator = iter(keys.map(lambda key: ops.take(key, tf.float32, timeout=None)).prefetch(2))
    assert_same(next(iterator), LARGE)
    del iterator
    store.put("late", LARGE)
    assert store.wait(["late"], timeout=0.2) == ["late"]


def test_an_eager_wait_answers_ctrl_c(ops):
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            threading.Timer(0.3, os.kill, [os.getpid(), signal.SIGINT]).start()
            ops.get("x", tf.float32, timeout=None)
    finally:
        signal.signal(signal.SIGINT, previous)
