"""What a Python user tries first on a tensor, a bundle and a store."""

import asyncio
import collections
import copy
import gc
import pickle
import weakref

import ml_dtypes
import numpy as np
import pytest

import dlferry
from dlferry import Bundle, Tensor
from handmade import Producer
from trees import BATCH, X, outline

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
A = np.arange(24, dtype="int32").reshape(6, 4)


@pytest.fixture
def t():
    return dlferry.from_dlpack(A.copy())


@pytest.fixture
def store():
    with dlferry.Store(capacity=1 << 22) as store:
        store.put("x", X)
        store.put("batch", BATCH, metadata={"step": 7})
        yield store


@pytest.mark.parametrize(
    "call",
    [
        lambda x: np.moveaxis(x, 0, 1),
        lambda x: np.rollaxis(x, 1),
        lambda x: np.unstack(x, axis=1),
        lambda x: np.astype(x, "float32"),
        lambda x: np.transpose(x, (1, 0)) + 1,
        lambda x: np.concatenate([x, A]),
        lambda x: np.concatenate(x),
        lambda x: np.stack(collections.deque([x, x])),
        lambda x: np.block([[x], [x]]),
        lambda x: np.sum(x, axis=0),
    ],
)
def test_numpys_functions_give_what_they_give_for_an_array(t, call):
    assert outline(call(t)) == outline(call(A))


def test_numpy_moves_axes_and_writes_without_a_copy(t):
    assert np.moveaxis(t, 0, 1).ctypes.data == t.data_ptr
    np.copyto(dst=t, src=7)
    assert t.tolist() == [[7] * 4] * 6
    with pytest.raises(dlferry.NeedsCopyError):
        np.copyto(dlferry.zeros(4, "uint4"), 1)


def test_numpy_knows_the_type_without_reading(t):
    assert (np.result_type(t), np.result_type(t, 1.0), np.common_type(t)) == ("i4", "f8", np.double)
    assert np.result_type(dlferry.zeros(1, "bfloat16")) == ml_dtypes.bfloat16
    assert np.shape(dlferry.from_dlpack(Producer(device_type=2, data=8))) == (2, 3)


def test_numpys_functions_that_gave_a_tensor_still_do(t):
    assert type(np.flip(t, 0)) is type(np.squeeze(t[:1])) is Tensor


def test_numpys_own_errors_come_through(t):
    for parts in ([t, t], collections.deque([t, t])):
        with pytest.raises(TypeError, match="integer"):
            np.stack(parts, axis=0.5)


def test_another_librarys_array_is_given_ours_as_numpys(t):
    class Picky:
        def __array_function__(self, function, types, arguments, options):
            return "taken" if {*types} <= {Picky, np.ndarray} else NotImplemented

    assert np.concatenate([t, Picky()]) == np.concatenate([Picky(), t]) == "taken"


def test_a_function_of_numpy_keeps_nothing_alive():
    t = dlferry.zeros((2, 3))
    alive = weakref.ref(t)
    gc.disable()
    try:
        np.moveaxis(t, 0, 1)
        del t
        assert alive() is None
    finally:
        gc.enable()


def test_a_format_applies_to_each_element(t):
    floats = t.require(scale=0.25, dtype="float32")
    assert f"{floats[0, 1]:.2f} {t[2, 2]:03d} {t[0, 1]:>3}" == "0.25 010   1"
    assert f"{floats[:2, :2]:.1e}" == "⎡0.0e+00 2.5e-01⎤\n⎣1.0e+00 1.2e+00⎦"
    assert f"{t[0, 0].broadcast_to(10**12):.1f}" == "[0.0 0.0 0.0 0.0 ... 0.0 0.0 0.0 0.0]"
    assert f"{t}" == str(t)
    with pytest.raises(ValueError, match="format code 'd'"):
        f"{floats:d}"


def test_rounding_and_reversing(t):
    number = dlferry.from_dlpack(np.array(2.567))
    assert (round(number), round(number, 1)) == (3, 2.6)
    assert [row.tolist() for row in reversed(t)] == A[::-1].tolist()
    with pytest.raises(TypeError, match="rank 0"):
        reversed(number)


def test_a_tensor_of_no_axes_indexes_and_still_gives_its_bytes(t):
    assert t[t[0, 2]].data_ptr == t[2].data_ptr
    assert bytes(t[0, 2]) == bytearray(t[0, 2]) == b"\2\0\0\0"


@pytest.mark.parametrize("value", [1, 1.0, True, 1j, [1]])
def test_comparing_with_a_value_warns_and_is_still_by_identity(t, value):
    for compare in (lambda x: x == value, lambda x: value == x, lambda x: not x != value):  # noqa: SIM202
        for x in (t, t[0, 1]):
            with pytest.warns(RuntimeWarning, match="identity") as caught:
                assert compare(x) is False
            assert caught[0].filename == __file__
    with pytest.warns(RuntimeWarning):
        assert [value, t].index(t) == 1


def test_identity_is_quiet(t, store):
    other = t[:]
    assert (t == t, t != t, t == other, t != other) == (True, False, False, True)
    assert (t == None, t == "t") == (False, False)  # noqa: E711
    assert t in [None, other, t] and {t: 1, other: 2}[t] == 1
    assert hash(t) == object.__hash__(t)
    assert (t == np.float64(1)).sum() == (t == A[0, 1]).sum() == 1
    assert store["batch"] and {store: 1}[store] == 1


def test_not_a_tensor_is_an_error_with_a_public_name():
    with pytest.raises(dlferry.NotATensorError) as caught:
        dlferry.from_dlpack(object())
    assert type(pickle.loads(pickle.dumps(caught.value))) is dlferry.NotATensorError


@pytest.mark.parametrize("protocol", range(pickle.HIGHEST_PROTOCOL + 1))
def test_a_pickled_bundle_keeps_its_tree_and_metadata(store, protocol):
    bundle = store["batch"]
    back = pickle.loads(pickle.dumps(bundle, protocol))
    assert (type(back), list(back), back.metadata) == (Bundle, list(bundle), bundle.metadata)
    assert outline(back.unpack()) == outline(BATCH)
    bundle.close()
    with pytest.raises(ValueError, match="closed"):
        pickle.dumps(bundle)


def test_a_bundle_is_copied_only_by_a_deep_copy():
    data = dlferry.save_bytes({"x": X}, "safetensors", metadata={"a": "b"})
    bundle = dlferry.open_bytes(data, readonly=True)
    buffers = []
    lent = pickle.loads(pickle.dumps(bundle, 5, buffer_callback=buffers.append), buffers=buffers)
    assert lent["x"].data_ptr == copy.copy(bundle)["x"].data_ptr == bundle["x"].data_ptr
    deep = copy.deepcopy(bundle)
    assert deep["x"].data_ptr != bundle["x"].data_ptr
    assert (deep.read("x").tolist(), deep.metadata) == (X.tolist(), {"a": "b"})


def test_the_first_format_of_a_pickled_bundle_still_loads():
    tensor = b"cdlferry\n_unpickle\n(I1\nI69632\n(I2\ntI0\nC\x04\x01\x00\xfe\xfftR"
    stored = b"cdlferry\n_unpickle_bundle\n(I1\n(Vw\n" + tensor + b'dV{"a": 1}\ntR.'
    bundle = pickle.loads(stored)
    assert (bundle["w"].tolist(), bundle.metadata) == ([1, -2], {"a": 1})
    with pytest.raises(ValueError, match="bundle was pickled in format 2"):
        pickle.loads(stored.replace(b"(I1\n", b"(I2\n", 1))


def test_a_store_is_indexed_and_iterated_as_a_dict_is(store):
    store["x"] = store["new"] = A
    assert list(store) == list(dict(store)) == ["batch", "x", "new"]
    assert store["x"].tolist() == A.tolist() and not store["x"].readonly
    for key in store:
        del store[key]
    assert store and len(store) == 0
    for miss in (lambda: store["x"], lambda: store.__delitem__("x")):
        with pytest.raises(KeyError, match="no key"):
            miss()


def test_a_stores_items_pass_over_a_key_that_has_gone(store):
    store.put("last", A)
    items = store.items()
    assert next(items)[0] == "x"
    del store["batch"]
    assert [(key, value.shape) for key, value in items] == [("last", A.shape)]
    assert [value.shape for value in store.values("x")] == [X.shape]


def test_another_kind_than_was_asked_for_is_refused_and_not_taken(store):
    for key, right, wrong in (("x", Tensor, Bundle), ("batch", Bundle, Tensor)):
        for get in (store.get, store.take):
            with pytest.raises(ValueError, match=f"is a {right.__name__.lower()}, not a"):
                get(key, kind=wrong)
        with pytest.raises(ValueError, match="not a"):
            asyncio.run(store.take_async(key, kind=wrong))
        assert type(asyncio.run(store.get_async(key, kind=right))) is right
        assert type(store.take(key, kind=right)) is right
    with pytest.raises(TypeError, match=r"dlferry.Bundle, not <class 'dict'>"):
        store.get("x", kind=dict)


def test_a_pointer_refuses_another_kind():
    with dlferry.Location("kinds") as here:
        for value, right, wrong in ((X, Tensor, Bundle), (BATCH, Bundle, Tensor)):
            pointer = here.send(value)
            assert type(pointer.get(kind=right)) is right
            with pytest.raises((TypeError, ValueError), match="bundle"):
                asyncio.run(pointer.get_async(kind=wrong))
