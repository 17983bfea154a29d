"""Locations, pointers, plans and workers, in this process and on a Valkey server."""

import pickle
import re
import uuid
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest

import dlferry
from servers import PATIENCE, until, valkey

if "remote" not in dlferry._native.FEATURES:
    pytest.skip("dlferry was built without the remote feature", allow_module_level=True)

ONE = np.ones(1, "float32")


@dlferry.plan(inputs=[("float32", (1,))], state={"bias": ONE}, tags=["bias"])
def add_bias(x, state):
    return x + state["bias"]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with valkey(tmp_path_factory.mktemp("valkey")) as (url, _, _):
        yield url


@pytest.fixture(params=["in-process", "valkey"])
def url(request):
    return request.getfixturevalue("server") if request.param == "valkey" else None


@pytest.fixture
def here(url):
    with dlferry.Location(f"a {{b}}* {uuid.uuid4()}", url, owner="me") as location:
        yield location


@pytest.fixture
def served(here):
    with dlferry.Worker(here):
        yield here


def test_a_second_pointer_calls_the_plan_at_alice(url):
    alice, bob, charlie = (dlferry.Location(name, url) for name in ("alice", "bob", "charlie"))
    with alice, bob, charlie, dlferry.Worker(alice):
        sent = alice.send(add_bias)
        second = alice.pointer(sent.id)
        result = second(alice.send(ONE))
        assert result.get().tolist() == [2.0]
        assert (second.id, second.location, second.tags) == (sent.id, alice, ("bias",))
        assert bob.search() == charlie.search() == []
        assert result.move(bob).move(charlie).take().tolist() == [2.0]


def test_pointers_describe_their_objects(served):
    x = served.send(ONE, tags={"z", "a *"})
    plan = served.send(add_bias, tags=["v1"])
    result = plan(x=x)
    assert (x.kind, plan.kind, result.kind) == ("tensor", "plan", "result")
    assert (x.owner, x.location, x.tags, x.garbage_collect) == ("me", served, ("a *", "z"), True)
    assert (x.dtype.name, x.shape, x.signature) == ("float32", (1,), None)
    assert (plan.tags, plan.signature, plan.shape) == (("bias", "v1"), add_bias.signature, None)
    assert repr(x) == f"<Pointer {x.id} at {served.name!r}: float32[1]>"
    assert result.shape is None
    result.wait()
    assert (result.dtype, result.shape) == (x.dtype, (1,))
    info = result.info()
    assert (info.state, info.error, info.owner, info.nbytes) == ("ready", None, "me", 4)
    assert not info.published
    fetched = plan.fetch()
    assert (bytes(fetched), fetched.tags) == (bytes(add_bias), ("bias", "v1"))


@pytest.mark.parametrize(
    "array",
    [
        np.array(3.5),
        np.zeros((0, 3), "int16"),
        np.arange(12, dtype="uint8").reshape(3, 4).T[::-1],
        np.array([True, False]),
        np.array([1 + 2j], "complex64"),
        np.arange(1 << 20, dtype="float32"),
    ],
    ids=lambda array: f"{array.dtype}{list(array.shape)}",
)
def test_tensors_round_trip(here, array):
    np.testing.assert_array_equal(np.from_dlpack(here.send(array).get()), array, strict=True)


def test_what_was_sent_or_got_is_a_copy(here):
    array = np.zeros(2)
    pointer = here.send(array)
    array[0] = 1
    np.from_dlpack(pointer.get())[1] = 1
    assert pointer.get().tolist() == [0, 0]


def test_a_search_matches_all_its_tags(here):
    sent = [here.send(ONE, tags=tags) for tags in (["a"], ["a", "b"], ["*"])]
    ids = [pointer.id for pointer in sent]
    for tags, expected in [((), ids), (["a"], ids[:2]), (["b", "a"], ids[1:2]), (["*"], ids[2:])]:
        assert [found.id for found in here.search(*tags)] == expected


def test_only_a_collecting_pointer_deletes_its_object(here):
    watcher = dlferry.Location(here.name, here.url)
    owned, kept = here.send(ONE), here.send(ONE)
    kept.garbage_collect = False
    here.pointer(owned.id)
    assert owned.get().tolist() == [1]
    kept_id = kept.id
    del kept, owned
    until(lambda: [found.id for found in watcher.search()] == [kept_id])
    watcher.pointer(kept_id, garbage_collect=True)
    until(lambda: here.search() == [])


def test_a_pointer_keeps_its_location_open_until_that_is_closed(here):
    pointer = dlferry.Location(here.name, here.url).send(ONE)
    assert pointer.get().tolist() == [1]
    pointer.location.close()
    assert here.search() == []
    with pytest.raises(ConnectionError, match="is closed"):
        pointer.get()


@pytest.mark.parametrize("remove", ["take", "delete"])
def test_a_removed_object_is_a_key_error(here, remove):
    pointer = here.send(ONE)
    getattr(pointer, remove)()
    for attempt in (pointer.get, pointer.delete, pointer.info, lambda: here.pointer(pointer.id)):
        with pytest.raises(KeyError, match=pointer.id):
            attempt()


def test_calls_chain_and_give_several_outputs(served):
    both = dlferry.plan(inputs=[("int64", ("n",))] * 2)(lambda a, b: (b, a + b))
    step = served.send(both)
    pair = served.send(np.array([0, 2])), served.send(np.array([1, 1]))
    for _ in range(10):
        pair = step(*pair)
    assert [pointer.get().tolist() for pointer in pair] == [[55, 123], [89, 199]]


def test_threads_share_a_location(served):
    plan = served.send(add_bias)
    with ThreadPoolExecutor(4) as pool:
        results = pool.map(lambda n: plan(served.send(ONE * n)).get().item(), range(40))
        assert list(results) == list(range(1, 41))


def test_bad_calls_name_the_cause(here):
    plan, x = here.send(add_bias), here.send(ONE)
    elsewhere = dlferry.Location("elsewhere", here.url).send(ONE)
    for attempt, error, message in [
        (lambda: plan(here.send(np.ones(1))), ValueError, r"is float64\[1\], but the plan takes"),
        (lambda: plan(here.send(np.ones(2, "float32"))), ValueError, r"is float32\[2\]"),
        (lambda: plan(elsewhere), ValueError, "move one of them"),
        (lambda: plan("x"), TypeError, r"inputs\[0\]: .*not str"),
        (plan, TypeError, '"x" is missing'),
        (lambda: plan(x, x), TypeError, "2 inputs were given"),
        (lambda: plan(x, x=x), TypeError, "given twice"),
        (lambda: plan(y=x), TypeError, 'no input "y"'),
        (lambda: x(x), ValueError, "not a plan"),
        (plan.get, ValueError, "fetch it"),
        (lambda: x.get(timeout=-1), ValueError, "timeout"),
        (lambda: here.pointer("nonsense"), KeyError, "nonsense"),
        (lambda: here.send(ONE, tags="tag"), TypeError, r"write \['tag'\]"),
        (lambda: here.send(object()), TypeError, "object"),
        (lambda: dlferry.Worker(here, log=True), TypeError, "log is bool"),
    ]:
        with pytest.raises(error, match=message):
            attempt()


def test_a_failed_call_reaches_whoever_gets_a_later_result(served):
    broken = dlferry.PlanBuilder("broken").input("x", "float32", [1])
    broken.op("NoSuchOperator", ["x"], ["y"]).output("y")
    first = served.send(broken.build())(served.send(ONE))
    with pytest.raises(RuntimeError, match="NoSuchOperator"):
        served.send(add_bias)(first).get()
    assert first.info().state == "failed"
    assert "NoSuchOperator" in first.info().error


def test_a_call_waits_for_a_worker_which_logs_it(server):
    with dlferry.Location("unserved", server) as location:
        result = location.send(add_bias)(location.send(ONE))
        with pytest.raises(TimeoutError, match="no worker"):
            result.get(timeout=0.15)
        assert result.info().state == "pending"
        lines = []
        worker = dlferry.Worker(location, log=lines.append)
        assert result.get().tolist() == [2]
        assert worker.stop(timeout=PATIENCE)
        assert worker.calls == 1
        assert any(str(add_bias.signature) in line for line in lines)


def test_no_worker_a_wrong_password_a_full_server_and_no_server(tmp_path):
    with valkey(tmp_path, password="sesame") as (url, process, client):
        with pytest.raises(PermissionError) as refusal:
            dlferry.Location("alice", url.replace("//", "//:mistaken@"))
        assert "mistaken" not in str(refusal.value)
        alice = dlferry.Location("alice", url.replace("//", "//:sesame@"), timeout=2)
        assert repr(alice) == f"Location('alice', url={url!r})"
        with pytest.raises(ConnectionError, match="no worker"):
            alice.send(add_bias)(alice.send(ONE)).get()
        client.config_set("maxmemory", 1)
        with pytest.raises(OSError, match="Errno 28"):
            alice.send(np.zeros(1 << 20))
        process.kill()
        process.wait()
        with pytest.raises(ConnectionError, match=re.escape(url.removeprefix("redis://"))):
            alice.search()
        alice.close()


def test_a_plan_loads_from_a_path_or_bytes_and_pickles(tmp_path):
    path = tmp_path / "add bias.onnx"
    path.write_bytes(bytes(add_bias))
    for source in (path, str(path), bytes(add_bias), bytearray(bytes(add_bias))):
        plan = pickle.loads(pickle.dumps(dlferry.Plan.load(source, tags=["b", "a"])))
        assert (plan(ONE).tolist(), plan.tags) == ([2], ("a", "b"))
    with pytest.raises(FileNotFoundError, match="absent"):
        dlferry.Plan.load(tmp_path / "absent")
    with pytest.raises(ValueError, match="ONNX"):
        dlferry.Plan.load(bytes(add_bias)[:40])


def test_the_builder_writes_each_kind_of_attribute():
    builder = dlferry.PlanBuilder("kinds").input("x", np.float32, ["n", None, 2])
    values = {"i": 1, "f": 0.5, "s": "é", "ints": [1, 2], "floats": (1, 0.5), "texts": ["a"]}
    builder.op("my.domain.Op", ["x"], ["y"], **values, to=dlferry.DType("int64"), tensor=ONE)
    plan = builder.opset(3, "my.domain").output("y").build()
    model = onnx.load_from_string(bytes(plan))
    found = {a.name: onnx.helper.get_attribute_value(a) for a in model.graph.node[0].attribute}
    assert onnx.numpy_helper.to_array(found.pop("tensor")).tolist() == [1]
    expected = {
        "s": "é".encode(),
        "floats": [1, 0.5],
        "texts": [b"a"],
        "to": onnx.TensorProto.INT64,
    }
    assert found == values | expected
    assert {entry.domain: entry.version for entry in model.opset_import} == {"": 20, "my.domain": 3}
    (x,), (y,) = plan.signature.inputs, plan.signature.outputs
    assert (x.name, x.dtype.name, x.shape, y.dtype) == ("x", "float32", ("n", None, 2), None)
    with pytest.raises(TypeError, match='attribute "bad"'):
        builder.op("Relu", ["x"], ["z"], bad=None)
    with pytest.raises(ValueError, match="undefined"):
        builder.op("Relu", ["undefined"], ["z"])


@pytest.mark.frameworks
def test_a_real_model_gives_through_a_worker_what_onnxruntime_gives(download, served):
    import onnxruntime

    minilm = download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    session = onnxruntime.InferenceSession(minilm, providers=["CPUExecutionProvider"])
    model = served.send(dlferry.Plan.load(minilm))
    for shape in [(1, 5), (3, 17)]:
        ids = np.random.default_rng(0).integers(1000, 20000, shape)
        feed = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
        got = model(**{name: served.send(value) for name, value in feed.items()}).get().to_numpy()
        assert got.shape == (*shape, 384)
        np.testing.assert_allclose(got, session.run(None, feed)[0], atol=1e-5)
