"""Operators and NumPy's functions on pointers give pointers to what they give on arrays."""

import collections.abc
import uuid

import numpy as np
import pytest

import dlferry
from servers import PATIENCE, finish, python, valkey

if "remote" not in dlferry._native.FEATURES:
    pytest.skip("dlferry was built without the remote feature", allow_module_level=True)

X = np.array([[1, -2, 3], [-4, 5, 0.5]], "float32")
ROWS = np.array([1, 0, 1])
W = np.arange(6, dtype="float32").reshape(3, 2)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with valkey(tmp_path_factory.mktemp("valkey")) as (url, _, _):
        yield url


@pytest.fixture(params=["in-process", "valkey"])
def here(request):
    url = request.getfixturevalue("server") if request.param == "valkey" else None
    with dlferry.Location(str(uuid.uuid4()), url) as location, dlferry.Worker(location):
        yield location


def same(pointer, wanted):
    assert isinstance(pointer, dlferry.Pointer)
    got = np.from_dlpack(pointer.get(PATIENCE))
    np.testing.assert_allclose(got, np.asarray(wanted), rtol=1e-5, strict=True)


def plans(location):
    return [pointer for pointer in location.search() if pointer.kind == "plan"]


def everything(p, q):
    results = [p + q, p * 2, 2 - p, p / 0.3, 0.5**p, q**2, q * 0.5, -p, abs(p), q // 2, 7 % (q + 1)]
    results += [
        p > 0,
        p <= q,
        X.copy() < p,
        ~(p > 0) & (q > 0),
        np.equal(p, 3),
        np.not_equal(q, ROWS),
    ]
    results += [W @ p, p @ W, p.dot(W), X - p, np.float64(2) * p, p + np.float16(1), q + True]
    results += [p[0], p[1:, ::2], p[q], p[q, q], p[..., None, np.int64(1)], p[:, ROWS], p.T, p.mT]
    results += [p.sum(axis=0), p.sum(np.int64(1), keepdims=True), p.std(ddof=0.5), p.argmax(1)]
    results += [p.reshape(3, -1), p.reshape([6]), p.astype("int8"), p.astype(np.float64)]
    results += [p.clip(0.0, max=q), p.cumsum(1), np.exp(p), np.where(p > 0, p, 0), np.mean(p)]
    results += [np.concatenate([p, X, p]), np.stack((q, q), axis=1), np.take(p, q, axis=1)]
    results += [np.linalg.norm(p, np.inf, axis=1), np.take_along_axis(p, q[None], 0)]
    return [*results, np.where(p > 0, 1.5, 0.5), np.zeros_like(p), np.clip(p, -1.0, 1.0)]


def test_pointers_compute_as_arrays_do(here):
    results = everything(here.send(X), here.send(ROWS))
    for got, wanted in zip(results, everything(X, ROWS), strict=True):
        same(got, wanted)
    same(here.send(X).leaky_relu(0.5), np.where(X < 0, X / 2, X))


def test_a_pointer_has_each_method_of_a_placeholder():
    from dlferry._trace.value import Value

    missing = {name for name in vars(Value) if name[0] != "_"} - set(vars(dlferry.Pointer))
    assert missing == {"item", "tolist"}


def test_a_chain_is_queued_without_a_worker(server):
    dynamic = dlferry.plan(inputs=[("float32", ("rows", 3))])(lambda x: x + 1)

    def chain(y):
        y = np.where(y > 0, y, 0.25) @ W
        return np.concatenate([y, y[::-1]]).T.mean(axis=1)[0] * 2.0

    with dlferry.Location("idle", server, timeout=5) as idle:
        result = chain(dynamic(idle.send(X)))
        assert (result.info().state, result.ndim) == ("pending", 0)
        assert result.shape is result.dtype is result.size is np.shape(result) is None
        with dlferry.Worker(idle):
            same(result, chain(X + 1))


def test_a_result_that_its_plan_does_not_declare_is_waited_for(here):
    builder = dlferry.PlanBuilder("vague").input("x", "float32", [2, 3])
    same(builder.op("Neg", ["x"], ["y"]).output("y").build()(here.send(X)).T, -X.T)


def test_a_loop_with_changing_values_traces_and_sends_each_plan_once(here):
    from dlferry._trace.pointers import _plan

    _plan.cache_clear()
    p = here.send(X)
    for step in range(5):
        same(p * (step / 7) + (X + step), X * (step / 7) + (X + step))
    assert len(plans(here)) == _plan.cache_info().misses == 2
    _plan.cache_clear()
    same(p * 0.1, X * 0.1)
    assert len(plans(here)) == 2


def test_equal_settings_of_other_types_have_other_plans(here):
    mask = X > 0
    p = here.send(mask)
    for number in (True, 1, 1.0):
        same(p + number, mask + number)
    same(p[0, 1], mask[0, 1])
    with pytest.raises(TypeError, match="not list"):
        p[[0, 1]]


def test_draws_differ_on_each_call(here):
    p = here.send(X)
    assert p.random_normal(p, 0.5).get().tolist() != p.random_normal(p, 0.5).get().tolist()


def test_a_pointer_is_still_a_handle(here):
    p, q, array = here.send(X), here.send(X), X
    assert (p == p, p == q, p != q, p == 1, bool(p)) == (True, False, True, False, True)
    assert p in [None, 1.5, np.float32(1), np.ones(1), q, p]
    assert {p: 1, q: 2}[q] == 2
    assert (array == p).tolist() == (p == array).tolist() == [[False] * 3] * 2
    assert (array != p).all()
    assert not np.float32(1) == p  # noqa: SIM201
    assert (p.shape, p.dtype.name, p.size, np.ndim(p)) == ((2, 3), "float32", 6, 2)
    assert not isinstance(p, collections.abc.Iterable)
    for iterate in (iter, list, reversed, len, lambda p: 1 in p):
        with pytest.raises(TypeError):
            iterate(p)
    assert len(here.search()) == 2
    same(np.take(p, 1), X.take(1))
    assert p.take().tolist() == X.tolist()
    with pytest.raises(KeyError):
        p.get()


def test_adding_in_place_rebinds(here):
    p = first = here.send(X)
    p += 1
    same(p, X + 1)
    same(first, X)


def test_numpy_gets_the_tensor_only_when_asked_for_an_array(here):
    p = here.send(X)
    np.testing.assert_array_equal(np.asarray(p + 1), X + 1, strict=True)
    assert np.array(p, "float64").dtype == "float64"
    with pytest.raises(ValueError, match="without a copy"):
        np.asarray(p, copy=False)
    double = dlferry.plan(inputs=[("float32", (2, 3))])(lambda x: x * 2)
    same(double(p), X * 2)
    for refused in (dlferry.from_dlpack, here.send, np.sort, np.add.reduce, X.copy().__iadd__):
        with pytest.raises(TypeError):
            refused(p)
    with pytest.raises(TypeError, match="not Pointer"):
        dlferry.plan(inputs=[("float32", ())])(lambda x: x + p)


def test_what_cannot_be_computed_is_refused_at_once(here):
    p = here.send(X)
    plan = here.send(dlferry.plan(inputs=[("float32", ())])(lambda x: x))
    for other, message in ((plan, "is a plan"), (here.send({"x": X}), "is a bundle")):
        for use in (lambda x: x + 1, lambda x: p * x, lambda x: x[0], np.exp, np.asarray):
            with pytest.raises(TypeError, match=message):
                use(other)
    with pytest.raises(ValueError, match="do not broadcast"):
        p + W
    with pytest.raises(IndexError, match="out of bounds"):
        p[2]
    with pytest.raises(TypeError, match="not str"):
        p + "1"
    with pytest.raises(TypeError, match="cannot be an axis"):
        p.sum(here.send(np.array(0)))
    with dlferry.Location("elsewhere") as other, pytest.raises(ValueError, match="elsewhere"):
        p + other.send(X)


def test_computing_needs_no_numpy_and_importing_needs_no_tracer():
    script = """if True:
        import sys, dlferry
        assert "dlferry._trace.value" not in sys.modules
        with dlferry.Location("a") as a:
            assert (a.send(dlferry.zeros((2,))) + 1.5).sum().get().tolist() == 3
        dlferry.plan(inputs=[("float32", ())])(lambda x: x.random_normal())
        assert "numpy" not in sys.modules
    """
    with python(script) as process:
        assert finish(process) == ""
