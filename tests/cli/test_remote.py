"""`worker` and `remote`, against a valkey-server of the tests' own."""

import ctypes
import hashlib
import os
import signal
import socket
import subprocess
import uuid
from pathlib import Path

import numpy as np
import onnx.parser
import pytest
import redis
from harness import (
    COMMAND,
    DATA,
    PATIENCE,
    Library,
    eventually,
    output,
    refusal,
    report,
    run,
    save_tree,
)

from servers import valkey

PASSWORD = "hunter2"
PREAMBLE = '<ir_version: 8, opset_import: ["": 17]>'
ADD_BIAS = "add_bias (float[n] x) => (float[n] y) <float[1] bias = {1}> { y = Add(x, bias) }"
COUNT = """count (int64 turns) => (int64 total) <int64 zero = {0}, int64 one = {1}, bool go = {1}> {
    total = Loop(turns, go, zero) <body = turn (int64 i, bool on, int64 a) => (bool more, int64 b) {
        more = Identity(on)
        b = Add(a, one)
    }>
}"""
# ONNX Runtime looks for a halt between operators, and this body has none.
SPIN = """spin (int64 turns) => (int64 y) <bool go = {1}> {
    y = Loop(turns, go, turns) <body = none (int64 i, bool on, int64 a) => (bool on, int64 a) {}>
}"""
FOREVER = np.array(2**62)


def model(graph):
    return onnx.parser.parse_model(PREAMBLE + graph).SerializeToString()


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    with valkey(tmp_path_factory.mktemp("valkey"), PASSWORD) as (url, _, _):
        yield url.replace("//", f"//:{PASSWORD}@")


class SendOptions(ctypes.Structure):
    _fields_ = (
        ("struct_size", ctypes.c_uint32),
        ("flags", ctypes.c_uint32),
        ("tags", ctypes.POINTER(ctypes.c_char_p)),
        ("tag_count", ctypes.c_size_t),
    )


class Client(Library):
    """A program that sends tensors and plans to a location, and calls them."""

    def __init__(self, url, name):
        super().__init__()
        self.c.dlf_pointer_id.restype = ctypes.c_char_p
        self.location = self.make("dlf_location_open", url.encode(), name.encode(), None)

    def send(self, array, *tags):
        capsule = array.__dlpack__(max_version=(1, 0))
        unwrap = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
        address = unwrap(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor_versioned")
        names = (ctypes.c_char_p * len(tags))(*[tag.encode() for tag in tags])
        options = ctypes.byref(SendOptions(ctypes.sizeof(SendOptions), 0, names, len(tags)))
        return self.make("dlf_send", self.location, ctypes.c_void_p(address), options)

    def send_plan(self, graph):
        data = model(graph)
        plan = self.make("dlf_plan_from_bytes", data, ctypes.c_size_t(len(data)))
        pointer = self.make("dlf_send_plan", self.location, plan, None)
        self.c.dlf_plan_free(plan)
        return pointer

    def call(self, graph, array):
        """The id of the result."""
        one, inputs = ctypes.c_size_t(1), ctypes.byref(self.send(array))
        return self.id(self.make("dlf_pointer_call", self.send_plan(graph), one, inputs, one))

    def id(self, pointer):
        return self.c.dlf_pointer_id(pointer).decode()


@pytest.fixture
def client(url, monkeypatch, own_folder):
    name = f"alice {uuid.uuid4().hex}"
    monkeypatch.setenv("DLFERRY_URL", url)
    monkeypatch.setenv("DLFERRY_LOCATION", name)
    client = Client(url, name)
    yield client
    client.c.dlf_location_close(client.location)


class Worker(subprocess.Popen):
    def __init__(self, *options):
        self.path = Path(f"{uuid.uuid4().hex}.log")
        with self.path.open("w") as log:
            super().__init__([COMMAND, "worker", "--threads", "1", *options], stderr=log)

    def log(self):
        return self.path.read_text()

    def awaits(self, words):
        eventually(lambda: self.poll() is not None or words in self.log())
        assert words in self.log()

    def __exit__(self, *_):
        self.kill()
        self.wait()
        assert PASSWORD not in self.log()


def objects(*options):
    return {entry["id"]: entry for entry in report("remote", "ls", *options)["objects"]}


def test_send_publishes_a_tensor_or_a_bundle(client):
    np.savez("pair.npz", x=np.arange(3.0), y=np.ones(2, "u1"))
    bundle = output("remote", "send", "pair.npz", "--tag", "pair").strip()
    tensor = output("remote", "send", "pair.npz", "x").strip()
    listed = objects()
    assert [listed[bundle][key] for key in ("bundle", "published", "dtype")] == [True, True, None]
    assert [listed[tensor][key] for key in ("bundle", "shape")] == [False, [3]]
    assert output("remote", "ls", "--tag", "pair").split()[-2:] == ["pair", "bundle"]
    assert output("remote", "get", bundle) == output("show", "pair.npz")
    run("remote", "get", bundle, "copy.safetensors")
    run("diff", "pair.npz", "copy.safetensors")


def test_a_tree_passes_through_a_location_and_what_does_not_is_noted(client):
    save_tree("in.npz", {"x": np.arange(3.0), "pair": (np.ones(2), "text")})
    sent = run("remote", "send", "in.npz")
    assert sent.stderr == ""
    assert output("remote", "get", sent.stdout.strip()) == output("show", "in.npz")
    run("remote", "get", sent.stdout.strip(), "out.npz")
    run("diff", "in.npz", "out.npz")
    assert "plain values were left out" in run("remote", "send", "in.npz", "--only", "x").stderr
    assert "cannot hold metadata" in run("remote", "send", DATA / "files/checkpoint").stderr


@pytest.mark.unix("signals for one process")
@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT])
def test_a_worker_runs_a_call_logs_it_and_stops_on_a_signal(client, url, stop):
    result = client.call(ADD_BIAS, np.ones(1, "f4"))
    assert objects()[result]["state"] == "pending"
    assert result in refusal("remote", "get", result, "--timeout", "20ms")
    with Worker("--url", url, "--location", os.environ["DLFERRY_LOCATION"]) as worker:
        assert output("remote", "get", result) == "float32 [1]\n[2]\n"
        worker.send_signal(stop)
        assert worker.wait(PATIENCE) == 0
        for words in ("is serving", "started", "add_bias", "finished in", "stopped after 1 call\n"):
            assert words in worker.log()


@pytest.mark.unix("signals for one process")
def test_sigterm_lets_the_current_call_finish_and_takes_no_other(client):
    slow = client.call(COUNT, np.array(300_000))
    with Worker() as worker:
        worker.awaits("started")
        worker.terminate()
        worker.awaits("stopping")
        late = client.call(ADD_BIAS, np.ones(1, "f4"))
        assert worker.wait(PATIENCE) == 0
    assert output("remote", "get", slow, "--timeout", "0") == "int64 []\n300000\n"
    assert objects()[late]["state"] == "pending"


@pytest.mark.unix("signals for one process")
def test_a_second_signal_ends_a_call_that_the_first_waits_for(client):
    result = client.call(COUNT, FOREVER)
    with Worker("--time-limit", "none") as worker:
        worker.awaits("loaded")
        worker.terminate()
        worker.awaits("stopping")
        with pytest.raises(subprocess.TimeoutExpired):
            worker.wait(0.3)
        worker.terminate()
        assert worker.wait(PATIENCE) == 2
        assert "second signal" in worker.log()
    assert objects()[result]["state"] == "pending"


def test_a_call_past_the_time_limit_fails(client):
    result = client.call(COUNT, FOREVER)
    with Worker("--time-limit", "200ms", "--quiet") as worker:
        assert "time limit" in refusal("remote", "get", result)
        worker.awaits("failed in")
        assert "started" not in worker.log()
    assert "time limit" in objects()[result]["error"]


@pytest.mark.linux("/proc")
def test_a_worker_restarts_to_end_a_run_that_ignores_the_time_limit(client):
    stuck, later = client.call(SPIN, FOREVER), client.call(ADD_BIAS, np.ones(1, "f4"))
    with Worker("--time-limit", "1s") as worker:
        assert output("remote", "get", later) == "float32 [1]\n[2]\n"
        assert "time limit" in objects()[stuck]["error"]
        tasks = Path(f"/proc/{worker.pid}/task")
        names = [path.read_text() for path in tasks.glob("*/comm")]
        assert (names.count("dlferry\n"), names.count("dlferry-worker\n")) == (1, 1)
        worker.terminate()
        assert worker.wait(PATIENCE) == 0
        assert [worker.log().count(words) for words in ("stuck in", "started: plan")] == [1, 2]


@pytest.mark.unix("signals for one process")
def test_a_signal_during_a_restart_is_not_lost(client):
    client.call(SPIN, FOREVER)
    with Worker("--time-limit", "1s") as worker:
        worker.awaits("restarting")
        worker.terminate()
        assert worker.wait(PATIENCE) == 0


@pytest.mark.unix("signals for one process")
@pytest.mark.parametrize(
    ("limit", "status", "state"), [("1s", 0, "failed"), ("none", 2, "pending")]
)
def test_signals_stop_a_worker_in_a_run_that_ignores_them(client, limit, status, state):
    result = client.call(SPIN, FOREVER)
    with Worker("--time-limit", limit) as worker:
        worker.awaits("loaded")
        worker.terminate()
        worker.awaits("stopping")
        if status:
            worker.terminate()
        assert worker.wait(PATIENCE) == status
        assert "restarting" not in worker.log()
    assert objects()[result]["state"] == state


def test_a_worker_without_a_runtime_does_not_start(client):
    assert "missing.so" in refusal("worker", "--runtime", "./missing.so")


def test_objects_are_listed_got_and_removed(client):
    array = np.arange(6, dtype="i2").reshape(2, 3)
    tensor = client.id(client.send(array, "train", "{a}*\x1b"))
    other = client.id(client.send(array, "train"))
    plan = client.id(client.send_plan(ADD_BIAS))
    assert list(objects()) == [tensor, other, plan]
    [found] = objects("--tag", "train", "--tag", "{a}*\x1b").values()
    assert (found["id"], found["dtype"], found["shape"]) == (tensor, "int16", [2, 3])
    listing = output("remote", "ls")
    assert all(words in listing for words in ("int16 [2, 3]", r'"{a}*\u{1b}"', "add_bias"))

    for target, path in ((tensor, "x.npy"), (plan, "plan.onnx")):
        Path(path).write_text("old")
        assert "--force" in refusal("remote", "get", target, path)
        assert Path(path).read_text() == "old"
        run("remote", "get", target, path, "--force")
    assert np.array_equal(np.load("x.npy"), array)
    assert Path("plan.onnx").read_bytes() == model(ADD_BIAS)
    assert sorted(os.listdir()) == ["plan.onnx", "x.npy"]
    assert "add_bias" in output("remote", "get", plan)

    run("remote", "rm", tensor)
    assert tensor in refusal("remote", "rm", tensor, plan)
    assert tensor in refusal("remote", "get", tensor)
    assert list(objects()) == [other]


def test_a_server_that_evicts_is_warned_of(url):
    words = ["remote", "ls", "--location", "alice", "--url", url.replace("//:", "//")]
    assert run(*words).stderr == ""
    with redis.from_url(url) as server:
        server.config_set("maxmemory", "1gb", "maxmemory-policy", "volatile-lru")
        try:
            (line,) = run(*words).stderr.splitlines()
        finally:
            server.config_set("maxmemory", 0)
    assert line.startswith("warning: ") and "volatile-lru" in line and PASSWORD not in line


@pytest.mark.parametrize("command", [["worker"], ["remote", "ls"]])
def test_no_message_holds_a_password(url, command):
    at = [*command, "--location", "alice"]
    wrong = url.replace(PASSWORD, PASSWORD * 2)
    # A port that is bound but not listening refuses connections, and stays ours.
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        absent = f"redis://:{PASSWORD}@127.0.0.1:{unused.getsockname()[1]}"
        messages = {
            "password": refusal(*at, "--url", wrong),
            "refused": refusal(*at, "--url", absent, "--network-timeout", "1"),
            "port": refusal(*at, env=os.environ | {"DLFERRY_URL": absent + "x"}),
            "unexpected argument 'redis://***@": refusal(*at, url),
            "argument 'redis://***@127": refusal(*at, url.replace("//:", "//")),
            "?***": refusal(*at, f"unix:///{Path.cwd()}/socket?password={PASSWORD}"),
            "//***'": refusal(*at, f"unix:///{Path.cwd()}/socket?password=a@{PASSWORD}"),
            "DLFERRY_URL": output(*command, "--help", env=os.environ | {"DLFERRY_URL": url}),
        }
    for cause, message in messages.items():
        assert cause in message
        assert PASSWORD not in message


def add_bias_to(client, held):
    one, plan = ctypes.c_size_t(1), client.send_plan(ADD_BIAS)
    pointer = client.make("dlf_pointer_create", client.location, held.encode(), False)
    return client.id(client.make("dlf_pointer_call", plan, one, ctypes.byref(pointer), one))


def test_a_file_that_a_worker_has_read_may_be_saved_over(client):
    np.save("rows.npy", np.arange(3, dtype="float32"))
    Path("bias.onnx").write_bytes(model(ADD_BIAS))
    with Worker("--hold", "rows.npy", "--read", "--allow", "bias.onnx") as worker:
        worker.awaits("held for 1 plan")
        np.save("rows.npy", np.zeros(1, "float32"))
        (rows,) = objects("--tag", "rows")
        assert "[1 2 3]" in output("remote", "get", add_bias_to(client, rows))


def test_a_worker_holds_a_file_for_the_plans_that_it_allows(client):
    np.savez("rows.npz", x=np.arange(3, dtype="float32"), other=np.ones(3, "float32"))
    Path("bias.onnx").write_bytes(model(ADD_BIAS))
    digest = hashlib.sha256(model(ADD_BIAS)).hexdigest()
    assert output("plan", "show", "bias.onnx").splitlines() == [
        "add_bias(x: float32[n]) -> (y: float32[n])",
        f"sha256 {digest}",
        "operators ai.onnx 17",
        "state bias: float32[1] [1]",
        "y = Add(x, bias)",
    ]
    with Worker(
        "--hold",
        "rows.npz",
        "--allow",
        "bias.onnx",
        "--max-calls",
        "1",
        "--tag",
        "study",
        "--quiet",
    ) as worker:
        worker.awaits("held for 0 plans")
        (x,), (other,) = objects("--tag", "x", "--tag", "study"), objects("--tag", "other")
        assert objects()[x]["holder"].startswith("worker-")

        assert "[1 2 3]" in output("remote", "get", add_bias_to(client, x))
        assert "all the calls" in refusal("remote", "get", add_bias_to(client, x))
        assert "not allowed" in refusal("remote", "get", add_bias_to(client, other))
        assert "is held by" in refusal("remote", "get", x)
        worker.awaits(f"runs the plan {digest} on [{x}]")
        worker.awaits(f"refused: the owner of {other}")


def test_a_plan_that_fits_nothing_that_is_held_is_an_error(client):
    np.save("rows.npy", np.arange(3))
    Path("bias.onnx").write_bytes(model(ADD_BIAS))
    assert "no held tensor fits" in refusal("worker", "--hold", "rows.npy", "--allow", "bias.onnx")


def test_a_name_cannot_pass_for_more_of_a_listing(own_folder):
    graph = onnx.parser.parse_model(PREAMBLE + ADD_BIAS)
    graph.graph.node[0].input[1] = "a)\x1b[2K\ny = Mean(x"
    Path("sly.onnx").write_bytes(graph.SerializeToString())
    last = output("plan", "show", "sly.onnx").splitlines()[-1]
    assert last == r'y = Add(x, "a)\u{1b}[2K\ny = Mean(x")'
