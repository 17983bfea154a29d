"""Remote locations across processes: separate workers, Ctrl-C, forks and exits."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import dlferry
from servers import PATIENCE, finish, python, until, valkey

if "remote" not in dlferry._native.FEATURES:
    pytest.skip("dlferry was built without the remote feature", allow_module_level=True)

# It imports no framework, so a process starts quickly.
PRELUDE = """
import os, signal, sys, threading
import dlferry
signal.signal(signal.SIGINT, signal.default_int_handler)
url = sys.argv[1] or None
plan = dlferry.plan(inputs=[("float32", (1,))])(lambda x: x + 1)
zero = dlferry.zeros(1)
def press_ctrl_c():
    signal.raise_signal(signal.SIGINT) if os.name == "nt" else os.kill(os.getpid(), signal.SIGINT)
if True:"""


@pytest.fixture
def server(tmp_path):
    with valkey(tmp_path) as started:
        yield started


def test_the_worker_is_in_another_process(server):
    url, _, client = server
    script = """
        with dlferry.Worker(dlferry.Location("alice", url)) as worker:
            sys.stdin.read()
        print(worker.calls)
    """
    one = np.ones(1, "float32")
    plan = dlferry.plan(inputs=[("float32", (1,))], state={"bias": one})(lambda x, s: x + s["bias"])
    alice, bob, charlie = (dlferry.Location(name, url) for name in ("alice", "bob", "charlie"))
    with alice, bob, charlie, python(PRELUDE + script, url) as worker:
        sent = alice.send(plan)
        assert alice.pointer(sent.id)(alice.send(one)).get(PATIENCE).tolist() == [2.0]
        assert bob.search() == charlie.search() == []
        assert finish(worker) == "1\n"
    assert [key for key in client.scan_iter() if b"tensor" in key or b"result" in key] == []


def test_onnx_runtime_is_found_in_this_interpreter_and_not_imported(tmp_path):
    import onnxruntime

    # Only sys.path leads to this copy of the package, so the core's own search cannot.
    name = {"win32": "onnxruntime.dll", "darwin": "libonnxruntime.*.dylib"}.get(sys.platform)
    (library,) = Path(onnxruntime.__file__).parent.glob("capi/" + (name or "libonnxruntime.so*"))
    (tmp_path / "onnxruntime/capi").mkdir(parents=True)
    (tmp_path / "onnxruntime/__init__.py").write_text("raise SystemExit('imported')")
    (tmp_path / "onnxruntime/capi" / library.name).write_bytes(library.read_bytes())
    script = """
        sys.path.insert(0, sys.argv[2])
        assert plan(zero).tolist() == [1]
        assert not {"onnxruntime", "onnx", "numpy"} & set(sys.modules)
        if sys.platform == "linux":
            assert sys.argv[2] in open("/proc/self/maps").read()
        elif sys.platform == "win32":
            import _winapi, ctypes
            assert sys.argv[2] in _winapi.GetModuleFileName(ctypes.CDLL("onnxruntime.dll")._handle)
        print(dlferry.remote.load_runtime())
    """
    environment = {**os.environ, "ORT_DYLIB_PATH": ""}
    with python(PRELUDE + script, "", str(tmp_path.resolve()), env=environment) as process:
        assert finish(process).strip() == onnxruntime.__version__


def test_without_onnx_runtime_tensors_travel_and_a_call_says_how_to_install_it(tmp_path):
    script = """
        alice = dlferry.Location("alice")
        assert alice.send(zero).get().tolist() == [0]
        try:
            alice.send(plan)(alice.send(zero))
        except ConnectionError as error:
            print(error)
    """
    environment = {**os.environ, "ORT_DYLIB_PATH": str(tmp_path / "absent.so")}
    with python(PRELUDE + script, "", env=environment) as process:
        assert "pip install onnxruntime" in finish(process)


@pytest.mark.parametrize(("call", "then"), [("take", ""), ("move, bob", ".get()")])
def test_ctrl_c_as_a_take_or_a_move_ends_leaves_its_result_for_a_repeat(call, then):
    script = f"""
        import _thread, functools, operator
        bob = dlferry.Location("bob")
        call = functools.partial(dlferry.Location("alice").send(zero).{call})
        try:
            # No bytecode runs between the two, so the signal is pending as the call ends.
            list(map(operator.call, [_thread.interrupt_main, call]))
        except KeyboardInterrupt:
            print(call(){then}.tolist())
    """
    with python(PRELUDE + script, "") as process:
        assert finish(process).strip() == "[0.0]"


# The signal comes from a Python thread, which runs only if the wait has released the GIL.
INTERRUPTED = """
        alice = dlferry.Location("alice", url, timeout=1000)
        result = alice.send(plan)(alice.send(zero))
        worker = dlferry.Worker(dlferry.Location("bob", url, timeout=1000))
        print("ready", flush=True)
        sys.stdin.readline()
        try:
            threading.Timer(0.3, press_ctrl_c).start()
            {}
        except KeyboardInterrupt:
            print("interrupted", flush=True)
        sys.stdin.readline()
        dlferry.Worker(alice)
        print(result.get().tolist())
"""


@pytest.mark.parametrize(
    ("wait", "frozen"),
    [
        ("result.get()", False),
        ("result.take()", False),
        ("result.move(dlferry.Location('bob'))", False),
        ("result.get()", True),
        ("result.take()", True),
        ("alice.send(zero)", True),
        ("worker.stop()", True),
        ("dlferry.Location('bob', url, timeout=1000)", True),
    ],
)
def test_a_wait_releases_the_gil_and_answers_ctrl_c(server, wait, frozen):
    url, valkey_process, _ = server
    with ThreadPoolExecutor() as reader, python(PRELUDE + INTERRUPTED.format(wait), url) as process:
        assert process.stdout.readline() == "ready\n"
        if frozen:
            valkey_process.signal("STOP")
        print(file=process.stdin, flush=True)
        assert reader.submit(process.stdout.readline).result(PATIENCE) == "interrupted\n"
        valkey_process.signal("CONT")
        assert finish(process) == "[1.0]\n"


def test_a_timeout_ends_a_take_from_a_frozen_server(server):
    url, valkey_process, _ = server
    with dlferry.Location("alice", url, timeout=PATIENCE) as alice:
        sent = alice.send(np.ones(1))
        valkey_process.signal("STOP")
        with pytest.raises(TimeoutError, match="silent"):
            sent.take(timeout=0.2)
        valkey_process.signal("CONT")
        assert sent.take(PATIENCE).tolist() == [1.0]


def test_finalizers_and_the_exit_do_not_wait_for_a_frozen_server(server):
    url, valkey_process, _ = server
    script = """
        alice, bob = (dlferry.Location(name, url, timeout=1000) for name in ("alice", "bob"))
        freed, live, worker = alice.send(zero), bob.send(zero), dlferry.Worker(bob)
        print("ready", flush=True)
        sys.stdin.read()
        del alice, freed, worker
        print("freed")
    """
    with python(PRELUDE + script, url) as process:
        assert process.stdout.readline() == "ready\n"
        valkey_process.signal("STOP")
        assert finish(process) == "freed\n"


@pytest.mark.parametrize("on_server", [False, True])
def test_an_exit_with_live_workers_and_pointers_is_clean(server, on_server):
    url = server[0]
    script = """
        alice = dlferry.Location("alice", url, lease=1000)
        worker = dlferry.Worker(alice, log=lambda line: sum(range(10_000)))
        alice.send(zero, tags=["published"], garbage_collect=False)
        remote_plan, x = alice.send(plan), alice.send(zero)
        remote_plan(x).wait()
        for _ in range(200):
            x = remote_plan(x)

        def wait():
            try:
                x.get()
            except (ConnectionError, KeyError):
                pass

        threading.Thread(target=wait, daemon=True).start()
        dlferry.Location("alice", url, lease=1000).send(zero)
    """
    with python(PRELUDE + script, url if on_server else "") as process:
        assert finish(process) == ""
    if on_server:
        with dlferry.Location("alice", url) as alice:
            until(lambda: [found.tags for found in alice.search()] == [("published",)])


@pytest.mark.unix("fork")
def test_a_forked_child_opens_its_own_location_and_deletes_nothing(server):
    script = """
        import warnings
        warnings.simplefilter("ignore", DeprecationWarning)
        alice = dlferry.Location("alice", url)
        worker, x = dlferry.Worker(alice), alice.send(zero)
        if os.fork() == 0:
            try:
                x.get()
            except ConnectionError:
                print(dlferry.Location("alice", url).pointer(x.id).get().tolist())
            sys.exit()
        assert os.wait()[1] == 0
        print(alice.send(plan)(x).get().tolist())
    """
    with python(PRELUDE + script, server[0]) as process:
        assert finish(process) == "[0.0]\n[1.0]\n"


@pytest.mark.frameworks
def test_the_federated_example_runs_on_a_server(server):
    example = Path(__file__).resolve().parents[3] / "examples" / "federated" / "main.py"
    command = [sys.executable, example, "--url", server[0]]
    output = subprocess.check_output(command, text=True, timeout=PATIENCE)
    assert output.count("get is refused") == 3
    assert float(output.partition("accuracy on new points:")[2].split()[0]) >= 0.95
