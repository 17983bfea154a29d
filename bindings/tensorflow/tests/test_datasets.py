import itertools
import threading
import time

import numpy as np
import pytest
import tensorflow as tf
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
from dlferry.tensorflow import _ops, dataset, queue


@pytest.fixture(autouse=True)
def without_the_custom_ops(monkeypatch):
    monkeypatch.delattr(_ops, "_library")


@pytest.fixture
def counted(store):
    for index in range(3):
        store.put(f"é{index}", np.array(index))
    return store


def values(elements):
    return [element.tolist() for element in elements.as_numpy_iterator()]


def test_the_spec_comes_from_the_first_object_with_any_batch_size(store):
    store.put("a", LARGE)
    store.put("b", LARGE[:3])
    elements = dataset(store.name, ["a", "b", "a"])
    assert elements.element_spec == tf.TensorSpec([None, 256], tf.float32)
    assert len(elements) == 3
    for _ in range(2):
        for element, expected in zip(elements, [LARGE, LARGE[:3], LARGE], strict=True):
            assert_same(element, expected)


def test_a_bundle_of_every_dtype_and_several_ranks_is_a_dict(store):
    arrays = {dtype: sample((2, 3), dtype) for dtype in DTYPES}
    arrays |= {str(shape): sample(shape, "int8") for shape in [(), (0, 2), (2,) * 9]}
    threading.Timer(0.5, store.put, ["b", arrays]).start()
    spec = {name: array.dtype for name, array in arrays.items()}
    for given in (spec, None):
        (element,) = dataset(store, ["b"], given, timeout=None)
        assert element.keys() == arrays.keys()
        for name, array in arrays.items():
            assert_same(element[name], array)


def test_keys_may_be_any_iterable_or_a_dataset(counted):
    class Keys:
        def __iter__(self):
            return iter(["é2", "é0"])

    endless = (f"é{index % 3}" for index in itertools.count())
    assert values(dataset(counted, endless).take(4)) == [0, 1, 2, 0]
    assert values(dataset(counted, Keys()).repeat(2)) == [2, 0, 2, 0]
    assert values(dataset(counted, tf.data.Dataset.from_tensors("é1").repeat(2))) == [1, 1]
    assert values(dataset(counted, [], tf.int64)) == []


def test_a_dataset_is_read_inside_a_function(counted):
    @tf.function
    def total(elements):
        return elements.reduce(np.int64(0), tf.add)

    assert total(dataset(counted, counted.keys())) == 3


@pytest.mark.parametrize("timeout", [0, None])
def test_an_element_is_the_stored_memory_and_pins_it_until_dropped(store, timeout):
    stored = put_changeable(store, "x", 1 << 20)
    iterator = iter(dataset(store, ["x"], take=True, timeout=timeout))
    element = next(iterator)
    stored[:] = 7
    del stored
    assert (element.numpy() == 7).all()
    assert store.stats().removed == 1
    del element
    eventually(lambda: store.stats().removed == 0)


@pytest.mark.parametrize("writer", [*WRITERS, "raw"])
def test_tensorflow_never_writes_into_an_object(store, writer):
    store.put("x", LARGE)
    raw = (lambda fetch: overwrite_first_row(fetch()), FIRST_ROW_REPLACED)
    compute, expected = WRITERS.get(writer, raw)
    iterator = iter(dataset(store, ["x"]))
    np.testing.assert_array_equal(compute(iterator.get_next), expected)
    assert_same(store.get("x"), LARGE)


def test_only_what_is_consumed_is_taken(counted):
    iterator = iter(dataset(counted, counted.keys(), take=True).map(lambda value: value + 1))
    assert next(iterator) == 1
    time.sleep(0.2)
    assert counted.keys() == ["é1", "é2"]


def test_a_queue_flows_through_a_store_with_room_for_one_object():
    with dlferry.Store(capacity=LARGE.nbytes * 3 // 2) as store:

        def produce():
            for index in range(10):
                store.put(f"in/{index}", LARGE + index, timeout=60)

        producer = threading.Thread(target=produce)
        producer.start()
        firsts = queue(store, "in/", tf.float32, timeout=60).map(tf.reduce_min).take(10)
        assert values(firsts) == list(range(10))
        producer.join()


def test_dropping_an_iterator_ends_its_wait(store):
    store.put("in/first", LARGE)
    iterator = iter(queue(store, "in/", tf.float32).prefetch(2))
    assert_same(next(iterator), LARGE)
    time.sleep(0.2)
    del iterator
    store.put("in/late", LARGE)
    time.sleep(0.2)
    assert store.keys() == ["in/late"]


INVALID = tf.errors.InvalidArgumentError


@pytest.mark.parametrize(
    ("key", "spec", "timeout", "error", "message"),
    [
        ("absent", tf.float32, 0, tf.errors.UnknownError, "KeyError.*absent"),
        ("absent", tf.float32, 0.25, tf.errors.UnknownError, "TimeoutError.*absent.*0.25 s"),
        ("x", tf.int32, 0, INVALID, "holds float32, not int32"),
        ("x", tf.TensorSpec([3]), 0, INVALID, r"has shape \(256, 256\)"),
        ("x", {"a": tf.float32}, 0, INVALID, "not a bundle"),
        ("b", tf.float32, 0, INVALID, "not a tensor"),
        ("b", {"z": tf.float32}, 0, INVALID, "no member 'z'"),
    ],
)
def test_a_failure_is_an_error_that_takes_nothing(store, key, spec, timeout, error, message):
    store.put("x", LARGE)
    store.put("b", {"a": LARGE})
    with pytest.raises(error, match=message):
        list(dataset(store, [key], spec, take=True, timeout=timeout))
    assert store.keys() == ["x", "b"]


def test_bad_arguments_are_refused_at_once(store):
    with pytest.raises(TypeError, match="one string"):
        dataset(store, "x")
    with pytest.raises(TypeError, match="one string"):
        dataset(store, tf.data.Dataset.range(3))
    with pytest.raises(ValueError, match="pass spec"):
        dataset(store, [])
    with pytest.raises(KeyError, match="absent"):
        dataset(store, ["absent"])
    with pytest.raises(ValueError, match="timeout is -1"):
        queue(store, "", tf.float32, timeout=-1)
    with pytest.raises(ValueError, match="at least one member"):
        queue(store, "", {})


def test_packed_elements_are_unpacked(store):
    store.put("x", dlferry.from_buffer(b"\x21\x43", "uint8").bitcast("uint4"))
    assert values(dataset(store, ["x"])) == [[1, 2, 3, 4]]
