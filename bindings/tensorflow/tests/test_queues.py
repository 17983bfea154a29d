"""Queues that end, and trees, through Python and through the custom ops."""

import collections
import itertools
import threading

import numpy as np
import pytest
import tensorflow as tf
from tensorflow_support import LARGE, assert_same

import dlferry
from dlferry.tensorflow import dataset, queue

errors = tf.errors
either_path = pytest.mark.parametrize("readonly", [False, True])


def produce(store, count):
    for index in range(count):
        store.put(f"q/{index}", np.array(index), timeout=60)
    store.end_queue("q/")


def values(elements):
    return [element.tolist() for element in elements.as_numpy_iterator()]


@either_path
@pytest.mark.parametrize("timeout", [0, 60, None])
def test_a_dataset_finishes_when_its_queue_has_ended_and_is_empty(store, readonly, timeout):
    produce(store, 3)
    elements = queue(store, "q/", tf.TensorSpec([], tf.int64), timeout=timeout, readonly=readonly)
    assert not isinstance(elements, tf.compat.v1.data.Dataset)
    assert elements.cardinality() == tf.data.UNKNOWN_CARDINALITY
    doubled = elements.map(lambda x: 2 * x, num_parallel_calls=2)
    assert values(doubled.batch(2).prefetch(2)) == [[0, 2], [4]]
    assert values(elements) == []


@either_path
def test_the_end_reaches_a_function_that_waits(store, readonly):
    @tf.function
    def total(elements):
        return elements.reduce(np.int64(0), tf.add)

    store.start_queue("q/", 1)
    producer = threading.Thread(target=produce, args=[store, 5])
    producer.start()
    spec = tf.TensorSpec([], tf.int64)
    assert total(queue(store, "q/", spec, timeout=60, readonly=readonly)) == 10
    producer.join()


@either_path
@pytest.mark.parametrize("take", [False, True])
def test_the_end_stops_an_iterator_of_keys_but_never_shortens_a_list(store, readonly, take):
    produce(store, 2)
    options = {"take": take, "timeout": 60, "readonly": readonly}
    keys = (f"q/{index}" for index in itertools.count())
    assert values(dataset(store, keys, **options)) == [0, 1]
    with pytest.raises(errors.OpError, match="ended"):
        values(dataset(store, ["q/2"], tf.int64, **options))


@pytest.mark.parametrize("wrap", [lambda function: function, tf.function], ids=["eager", "graph"])
def test_the_ops_tell_an_ended_queue_from_a_put_that_is_lost(store, ops, wrap):
    produce(store, 0)
    with pytest.raises(errors.OutOfRangeError, match="ended"):
        wrap(lambda: ops.take_oldest("q/", tf.int64, timeout=60))()
    for value in (1, {"x": 1}):
        with pytest.raises(errors.FailedPreconditionError, match="ended"):
            wrap(lambda value=value: ops.put("q/late", value, timeout=60))()


@either_path
def test_the_tensors_of_a_tree_go_by_their_paths(store, readonly):
    store.put("q/tree", {"x": LARGE, "ids": ["a"], "pair": (np.arange(3), 7)})
    elements = dataset(store, ["q/tree"], readonly=readonly)
    (first,) = elements
    (second,) = queue(store, "q/", elements.element_spec, readonly=readonly).take(1)
    for element in (first, second):
        assert element.keys() == {"x", "pair.0"}
        assert_same(element["pair.0"], np.arange(3))


@either_path
def test_a_tree_with_no_tensors_lacks_the_member_that_is_asked_for(store, readonly):
    store.put("plain", {"step": 7})
    with pytest.raises(errors.InvalidArgumentError, match=r"has no member .step"):
        list(dataset(store, ["plain"], {"step": tf.int64}, readonly=readonly))


@either_path
def test_a_wait_on_a_destroyed_store_says_so(tmp_path, readonly):
    path = str(tmp_path / "store")
    with dlferry.Store(path, create=True, capacity=1 << 20) as old:
        elements = queue(old, "q/", tf.int64, timeout=60, readonly=readonly)
        dlferry.Store.destroy(path)
        kind = errors.FailedPreconditionError if readonly else errors.UnknownError
        with dlferry.Store(path, create=True), pytest.raises(kind, match="was destroyed"):
            list(elements)


Pair = collections.namedtuple("Pair", ["x", "y"])


@either_path
def test_a_spec_has_the_structure_of_its_tree(store, readonly):
    x, y = np.ones((2, 3), "float32"), np.arange(2)
    store.put("pair", (x, y))
    store.put("q/tree", ({"image": x, "note": "text"}, [y]))
    spec = (tf.TensorSpec([None, 3]), tf.int64)
    for given, kind in ((None, tuple), (spec, tuple), (list(spec), tuple), (Pair(*spec), Pair)):
        (element,) = dataset(store, ["pair"], given, readonly=readonly)
        assert type(element) is kind and len(element) == 2
        assert_same(element[0], x)
        assert_same(element[1], y)
    nested = ({"image": tf.float32}, (tf.int64,))
    ((inputs, (labels,)),) = queue(store, "q/", nested, readonly=readonly).take(1)
    assert_same(inputs["image"], x)
    assert_same(labels, y)
    with pytest.raises(errors.InvalidArgumentError, match=r"has no member .2"):
        list(dataset(store, ["pair"], (*spec, tf.int64), readonly=readonly))


def test_keras_trains_on_tuples_as_they_were_put(store):
    store.put("batch", (np.ones((4, 3), "float32"), np.ones((4, 1), "float32")))
    model = tf.keras.Sequential([tf.keras.layers.Dense(1)])
    model.compile("sgd", "mse")
    first, second = model.fit(dataset(store, ["batch"]), epochs=2, verbose=0).history["loss"]
    assert second < first


@either_path
@pytest.mark.parametrize("endless", [False, True])
def test_a_second_pass_over_a_generator_is_an_error_and_over_its_function_is_whole(
    store, readonly, endless
):
    def keys():
        return (f"q/{index}" for index in (itertools.count() if endless else range(2)))

    produce(store, 2)
    options = {"timeout": 60, "readonly": readonly}
    assert values(dataset(store, keys, **options).repeat(2)) == [0, 1, 0, 1]
    once = dataset(store, keys(), **options)
    assert values(once) == [0, 1]
    for again in (once, dataset(store, keys(), **options).repeat(2)):
        with pytest.raises(errors.InvalidArgumentError, match="earlier pass used up"):
            values(again)


def test_passes_share_a_generator_until_it_is_used_up(store):
    produce(store, 4)
    elements = dataset(store, iter(store.keys()), take=True).take(2)
    assert (values(elements), values(elements)) == ([0, 1], [2, 3])
    with pytest.raises(errors.InvalidArgumentError, match="used up"):
        values(elements)
