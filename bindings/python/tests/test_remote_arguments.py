"""Plain arguments, filling the caller's tensors, a plan's state, and pickles."""

import pickle
import uuid

import numpy as np
import onnx
import pytest

import dlferry
from servers import PATIENCE, until, valkey

if "remote" not in dlferry._native.FEATURES:
    pytest.skip("dlferry was built without the remote feature", allow_module_level=True)

PASSWORD = "p&ss w%rd"
X = np.arange(4, dtype="float32")
double = dlferry.plan(inputs=[("float32", (None,))])(lambda x: x * 2)
affine = (
    dlferry.PlanBuilder("affine")
    .input("x", "float32", [None])
    .input("weights.w", "float32", [1])
    .input("weights.more.0", "int8", [])
    .op("Cast", ["weights.more.0"], ["b"], to=dlferry.DType("float32"))
    .op("Mul", ["x", "weights.w"], ["scaled"])
    .op("Add", ["scaled", "b"], ["y"])
    .output("y", "float32", [None])
    .output("scaled")
    .build()
)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with valkey(tmp_path_factory.mktemp("valkey"), PASSWORD) as (url, _, client):
        yield url.replace("//", "//default:p%26ss%20w%25rd@") + "?client_name=me", client


@pytest.fixture(params=["in-process", "valkey"])
def here(request):
    url = request.getfixturevalue("server")[0] if request.param == "valkey" else None
    with dlferry.Location(uuid.uuid4().hex, url) as location, dlferry.Worker(location):
        yield location


def test_arrays_numbers_and_trees_are_arguments(here):
    plan, two, expected = here.send(affine), np.full(1, 2, "float32"), [3, 5, 7, 9]
    for arguments, named in [
        ((X, two, 3), {}),
        ((here.send(X), 2, 3.0), {}),
        ((X[::-1].copy()[::-1], {"more": [3], "w": here.send(two)}), {}),
        ((X,), {"weights": {"w": 2.0, "more": (3,)}}),
        (({"x": X, "weights": {"w": two, "more.0": 3}},), {}),
    ]:
        assert plan(*arguments, **named)[0].get(PATIENCE).tolist() == expected
        assert plan.run(*arguments, **named)[0].tolist() == expected
        assert here.call(affine, *arguments, **named)[0].get(PATIENCE).tolist() == expected
    assert affine(X, {"w": 2, "more": [3]})[0].tolist() == expected
    assert sorted(found.kind for found in here.search() if found.kind != "tensor") == ["plan"] * 2


@pytest.mark.parametrize(
    ("arguments", "error", "words"),
    [
        ((X, 2, 128), ValueError, "128 does not fit the input weights.more.0: int8"),
        ((X, 2, 0.5), ValueError, "0.5 does not fit"),
        ((X.astype("f8"), 2, 3), ValueError, r"inputs\[0\] is float64"),
        ((X, {"w": 2}), TypeError, '"weights.more.0" is missing'),
        ((X, {"w": 2, "b": 3}), TypeError, 'no input "weights.b"'),
        ((X, "2", 3), TypeError, r"inputs\[1\]: .*not str"),
    ],
)
def test_a_wrong_argument_is_named(here, arguments, error, words):
    for plan in affine, here.send(affine):
        with pytest.raises(error, match=words):
            plan(*arguments)


@pytest.mark.parametrize("count", [4, 5000, 100_000])
def test_an_argument_is_copied_and_goes_with_its_call(here, server, count):
    array, plan = np.ones(count, "float32"), here.send(double)
    result = plan(array)
    array[:] = 0
    assert np.array_equal(result.take(PATIENCE), np.full(count, 2))
    assert [found.id for found in here.search()] == [plan.id]
    until(lambda: not server[1].keys(f"*{here.name}*:[rt]e[sn]*"))


def test_a_plan_that_was_lost_is_sent_again(here):
    assert here.call(double, X).take(PATIENCE).tolist() == [0, 2, 4, 6]
    here.search()[0].delete()
    assert here.call(double, X).take(PATIENCE).tolist() == [0, 2, 4, 6]


@pytest.mark.parametrize("count", [4, 300_000])
def test_get_fills_a_tensor(here, count):
    array = np.arange(count, dtype="float32")
    sent = here.send(array)
    for out in np.empty(count, "float32"), np.empty(count, "int64"), np.empty(2 * count, "f4")[::2]:
        assert sent.get(out=out) is out
        assert np.array_equal(out, array)
    with pytest.raises(ValueError, match=r"out has the shape \[1, "):
        sent.get(out=array[None])
    with pytest.raises(ValueError, match="read-only"):
        sent.get(out=np.broadcast_to(array, count))


def test_a_local_run_fills_tensors():
    for out in np.empty(4, "float32"), np.empty(4, "float64"), np.empty(8, "f4")[::2], X.copy():
        source = out if np.array_equal(out, X) else X
        assert double.run(source, out=out, threads=1) is out
        assert out.tolist() == [0, 2, 4, 6]
    second = np.empty(4, "float32")
    first, same = affine.run(X, 2, 1, out=(None, second))
    assert (first.tolist(), same is second, second.tolist()) == ([1, 3, 5, 7], True, [0, 2, 4, 6])
    for wrong in np.full(3, 7, "float32"), np.full(3, 7.0):
        with pytest.raises(ValueError, match="shape"):
            double.run(X, out=wrong)
        assert (wrong == 7).all()


def test_a_local_run_ends_at_its_timeout():
    graph = """<ir_version: 8, opset_import: ["": 17]>
    count (int64 turns) => (int64 total) <int64 one = {1}, bool go = {1}> {
        total = Loop(turns, go, one) <body = f (int64 i, bool on, int64 a) => (bool more, int64 b) {
            more = Identity(on)
            b = Add(a, one)
        }>
    }"""
    count = dlferry.Plan.load(onnx.parser.parse_model(graph).SerializeToString())
    with pytest.raises(TimeoutError):
        count.run(2**62, timeout=0.05)
    assert count.run(3, timeout=PATIENCE).item() == 4
    assert "\n    b = Add(a, one)\n" in count.listing()
    assert (
        f"sha256 {count.sha256}\noperators ai.onnx 17\nstate one: int64[] [1]\n" in count.listing()
    )


def test_state_is_read_and_replaced():
    plan = dlferry.plan(inputs=[("float32", (4,))], state={"w": X}, tags=["t"])(
        lambda x, state: x * state["w"] + 1
    )
    assert {name: (value.tolist(), value.readonly) for name, value in plan.state.items()} == {
        "w": (X.tolist(), True)
    }
    changed = plan.with_state(w=np.ones(4))
    assert (changed(X).tolist(), changed.tags, plan(X).tolist()) == (
        [1, 2, 3, 4],
        ("t",),
        [1, 2, 5, 10],
    )
    assert changed.with_state(plan.state).sha256 == plan.sha256
    with pytest.raises(KeyError, match='no state "v"'):
        plan.with_state(v=X)
    with pytest.raises(ValueError, match=r"shape \[4\], not \[3\]"):
        plan.with_state(w=X[:3])


@pytest.mark.parametrize(
    "dtype",
    [
        "bool",
        "int8",
        "uint16",
        "int32",
        "uint32",
        "int64",
        "float16",
        "float32",
        "float64",
        "complex64",
    ],
)
def test_state_that_onnx_lists_by_type(dtype):
    array = (np.arange(6).reshape(2, 3) - 2).astype(dtype)
    code = onnx.helper.np_dtype_to_tensor_dtype(array.dtype)
    state, out = (
        onnx.helper.make_tensor("w", code, array.shape, array),
        onnx.helper.make_tensor_value_info("w", code, None),
    )
    model = onnx.helper.make_model(onnx.helper.make_graph([], "g", [], [out], [state]))
    assert dlferry.Plan.load(model.SerializeToString()).state["w"].tolist() == array.tolist()


def test_a_plan_that_is_loaded_again_draws_anew():
    builder = dlferry.PlanBuilder("draw").op("RandomUniform", [], ["y"], shape=[8]).output("y")
    assert builder.build()().tolist() != builder.build()().tolist()


def test_a_pickle_of_format_1_opens_and_a_later_one_is_refused():
    data = b"cdlferry.remote\n_open_pickled\n(I1\nVpickled\nNF5.0\nF7.0\ntR."
    assert pickle.loads(data).name == "pickled"
    with pytest.raises(ValueError, match="pickled in format 2"):
        pickle.loads(data.replace(b"I1", b"I2"))


def test_pickles_have_no_password_and_own_nothing(here, monkeypatch):
    sent = here.send(X, tags=["x"])
    data = pickle.dumps([sent, here])
    assert b"%20w" not in data and b"p&ss" not in data
    if here.url:
        with pytest.raises(PermissionError):
            pickle.loads(data)
    monkeypatch.setenv("DLFERRY_PASSWORD", PASSWORD)
    pointer, location = pickle.loads(data)
    assert (pointer.get().tolist(), pointer.tags, pointer.garbage_collect) == (
        X.tolist(),
        ("x",),
        False,
    )
    assert pointer.location is location and location.owner != here.owner
    location.close()
    assert sent.get().tolist() == X.tolist()
