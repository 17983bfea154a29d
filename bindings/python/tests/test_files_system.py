"""Files among a system's limits and oddities: mappings, descriptors, pipes, mounts and kills."""

import os
import shutil
import signal
import socket
import subprocess
import sys
import textwrap
import threading
from pathlib import Path

import numpy as np
import pytest

import direct_io
import dlferry

PRELUDE = f"""
import os, resource, signal, threading, time, dlferry, pytest, numpy as np

def mount(words):
    if os.system("mount " + words):
        raise SystemExit({direct_io.NOT_ALLOWED})
"""
OWN_MOUNTS = ["unshare", "--map-root-user", "--mount"]
MAP_LIMIT = int(Path("/proc/sys/vm/max_map_count").read_text()) if sys.platform == "linux" else 0


def run(folder, program, *under, **options):
    """Runs a program in a process of its own."""
    command = [*under, sys.executable, "-c", PRELUDE + textwrap.dedent(program)]
    done = subprocess.run(
        command, cwd=folder, capture_output=True, text=True, timeout=120, **options
    )
    if done.returncode == direct_io.NOT_ALLOWED:
        pytest.skip("this machine does not let a test mount the file system that it needs")
    assert done.returncode == 0, done.stderr


@pytest.fixture
def own_mounts():
    if not shutil.which("unshare") or subprocess.run([*OWN_MOUNTS, "true"]).returncode:
        pytest.skip("this machine does not let a test have mounts of its own")
    return OWN_MOUNTS


@pytest.fixture
def on_fuse(own_mounts, tmp_path):
    for name in ["real", "fuse"]:
        (tmp_path / name).mkdir()
    return [*own_mounts, sys.executable, direct_io.__file__, "real", "fuse"]


@pytest.mark.linux("/proc")
def test_more_files_can_be_open_than_there_are_descriptors(tmp_path):
    np.save(tmp_path / "x.npy", np.arange(5000))
    program = """
        resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))
        before = len(os.listdir("/proc/self/fd"))
        views = [dlferry.load("x.npy") for _ in range(200)]
        assert len(os.listdir("/proc/self/fd")) == before
        bundles = [dlferry.open("x.npy", copy=True) for _ in range(200)]
        assert len(os.listdir("/proc/self/fd")) == before + 8
        assert all(np.array_equal(bundle[""], np.arange(5000)) for bundle in bundles)
        os.truncate("x.npy", 200)
        for bundle in bundles:
            with pytest.raises(ValueError, match="cut short"):
                bundle[""]
    """
    run(tmp_path, program)


@pytest.mark.linux("/proc")
def test_a_file_that_is_opened_for_copies_is_not_mapped(tmp_path):
    path = tmp_path / "x.safetensors"
    dlferry.save(path, {"x": np.arange(3)})
    with dlferry.open(path, copy=True) as bundle:
        assert bundle["x"].tolist() == [0, 1, 2]
        assert str(path) not in Path("/proc/self/maps").read_text()


@pytest.mark.linux("/proc")
@pytest.mark.skipif(MAP_LIMIT > 1 << 20, reason="vm.max_map_count is too high to reach")
def test_views_stop_short_of_the_limit_on_mappings(tmp_path):
    np.save(tmp_path / "x.npy", np.arange(3))
    program = f"""
        import mmap
        store = dlferry.Store(capacity=1 << 20, max_objects=16)
        store.put("x", np.zeros(10_000))
        # The host's own mappings count too.
        own = [mmap.mmap(-1, 1) for _ in range({MAP_LIMIT * 7 // 8})]
        load, get = lambda: dlferry.load("x.npy"), lambda: store.get("x")
        for make, way in [(load, "copy=True"), (get, "readonly=True")]:
            kept, cause = [], "{MAP_LIMIT} mappings, vm.max_map_count.*" + way
            with pytest.raises(MemoryError, match=cause):
                while True:
                    kept.append(make())
            assert len(kept) > {MAP_LIMIT // 32}
            with pytest.raises(MemoryError, match="max_map_count"):
                store.take("x")
            large = [dlferry.empty(1 << 20) for _ in range({MAP_LIMIT // 24})]
            others = [dlferry.load("x.npy", copy=True), store.get("x", readonly=True)]
            thread = threading.Thread(target=__import__, args=["decimal"])
            thread.start()
            thread.join()
            del large
        # The room that the host makes counts at once.
        del own
        kept += [load() for _ in range(1000)]
    """
    run(tmp_path, program)


@pytest.mark.linux("mount namespaces")
def test_files_open_on_fuse_with_direct_io(tmp_path, on_fuse):
    program = """
        dlferry.save("fuse/x.safetensors", {"x": np.arange(5000)})
        for how in [{"readonly": True}, {}, {"copy": True}]:
            assert np.array_equal(dlferry.load("fuse/x.safetensors", **how), np.arange(5000))
        assert dlferry.load("fuse/x.safetensors", readonly=True).origin == "mapped"
        assert dlferry.map("fuse/x.safetensors", readonly=True).tolist()[8] == ord("{")
        with pytest.raises(OSError, match="cannot map"):
            dlferry.load("fuse/x.safetensors", shared=True)
    """
    run(tmp_path, program, *on_fuse)


KILLED_SAVE = """
    def killed_save(path, count, is_time, **options):
        tensors = {f"w{n}": np.zeros(1) for n in range(count)}
        if not (child := os.fork()):
            while True:
                dlferry.save(path, tensors, sync=False, **options)
        while True:
            os.kill(child, signal.SIGSTOP)
            os.waitpid(child, os.WUNTRACED)
            if is_time(os.listdir(os.path.dirname(path))):
                break
            os.kill(child, signal.SIGCONT)
            time.sleep(0.0002)
        os.kill(child, signal.SIGKILL)
        os.waitpid(child, 0)
"""


@pytest.mark.unix("fork")
@pytest.mark.parametrize(
    "is_time",
    ["len(names) > 9", "2 < sum('-of-00300' in name for name in names) % 300 < 60"],
    ids=["early", "while it names its shards"],
)
def test_a_later_save_of_either_form_removes_what_a_killed_one_left(tmp_path, is_time):
    program = f"""
    for shard_bytes, files in [(None, 1), (8, 3)]:
        killed_save("./model.safetensors", 300, lambda names: {is_time}, shard_bytes=8)
        tensors = dict(a=np.ones(1), b=np.ones(1))
        dlferry.save("model.safetensors", tensors, shard_bytes=shard_bytes)
        assert len(os.listdir()) == files, os.listdir()
    """
    run(tmp_path, KILLED_SAVE + program)


@pytest.mark.linux("mount namespaces")
def test_a_temporary_file_goes_after_a_day_where_locks_prove_nothing(tmp_path, on_fuse):
    program = """
    dlferry.save("fuse/x.npz", {})
    killed_save("fuse/x.npz", 300, lambda names: len(names) == 3)
    dlferry.save("fuse/x.npz", {})
    assert len(os.listdir("real")) == 3
    for name in os.listdir("real"):
        os.utime("real/" + name, (0, 0))
    dlferry.save("fuse/y.npz", {})
    assert len(os.listdir("real")) == 4
    dlferry.save("fuse/x.npz", {})
    assert sorted(os.listdir("real")) == ["x.npz", "y.npz"]
    """
    run(tmp_path, KILLED_SAVE + program, *on_fuse)


@pytest.mark.linux("mount namespaces")
def test_a_mounted_file_outlasts_a_full_disk_and_is_refused_while_it_is_half_written(
    tmp_path, own_mounts
):
    program = """
    os.mkdir("small")
    mount("-t tmpfs -o size=40m none small")
    for name in ["small/x.t7", "x.t7"]:
        dlferry.save(name, {"x": np.arange(3)})
    mount("--bind small/x.t7 x.t7")
    with pytest.raises(OSError, match="No space"):
        dlferry.save("x.t7", {"x": np.zeros(41 << 20, "uint8")})
    assert dlferry.load("x.t7").tolist() == [0, 1, 2]

    def is_wiped(_):
        with open("x.t7", "rb") as file:
            return file.read(24) == b"dlferry has not finished"

    killed_save("./x.t7", 3, is_wiped)
    with pytest.raises(ValueError, match="half-written"):
        dlferry.open("x.t7")
    """
    run(tmp_path, KILLED_SAVE + program, *own_mounts)


@pytest.mark.linux("mount namespaces")
def test_a_mounted_file_is_saved_in_place_even_in_a_read_only_folder(tmp_path, own_mounts):
    program = """
        os.mkdir("inside")
        for name in ["outside", "inside/x.safetensors"]:
            open(name, "w").close()
        mount("-o bind,ro inside inside")
        mount("--bind outside inside/x.safetensors")
        for count in [400_000, 3]:
            dlferry.save("inside/x.safetensors", {"x": np.arange(count)})
            assert np.array_equal(dlferry.load("outside"), np.arange(count))
        # A view of the old file is read before that changes.
        dlferry.save("inside/x.safetensors", {"x": dlferry.load("outside")[::-1]})
        with pytest.raises(TypeError, match="complex128"):
            dlferry.save("inside/x.safetensors", {"x": np.zeros(1, "complex128")})
        with pytest.raises(TypeError, match="mount its folder"):
            dlferry.save("inside/x.safetensors", {"x": np.zeros(1)}, shard_bytes=8)
        assert dlferry.load("outside").tolist() == [2, 1, 0]
    """
    run(tmp_path, program, *own_mounts)


@pytest.mark.unix("FIFOs")
@pytest.mark.parametrize("format", ["npy", "npz", "safetensors", "t7"])
def test_a_named_pipe_is_read_to_its_end(tmp_path, format):
    os.mkfifo(path := tmp_path / "pipe")
    array = np.arange(50_000)
    # The writer comes after the reader.
    threading.Timer(0.1, path.write_bytes, [dlferry.save_bytes({"x": array}, format)]).start()
    assert np.array_equal(dlferry.load(path), array)


@pytest.mark.unix("/dev/fd")
def test_the_standard_input_may_be_a_socket(tmp_path):
    ours, theirs = socket.socketpair()
    with ours, theirs:
        ours.sendall(bytes([7, 8, 9]))
        ours.shutdown(socket.SHUT_WR)
        run(tmp_path, "assert dlferry.map('/dev/stdin').tolist() == [7, 8, 9]", stdin=theirs)


@pytest.mark.unix("/dev/fd")
@pytest.mark.parametrize(
    ("content", "options", "error", "cause"),
    [
        (b"", {}, ValueError, "empty"),
        (b'{"weight_map": {}}', {}, ValueError, "through a pipe"),
        (b"", {"shared": True}, TypeError, "pipe"),
    ],
)
def test_what_a_pipe_cannot_give_is_refused(content, options, error, cause):
    reader, writer = os.pipe()
    os.write(writer, content)
    os.close(writer)
    with open(reader), pytest.raises(error, match=cause):
        dlferry.open(f"/dev/fd/{reader}", **options)


@pytest.mark.unix("/dev/fd")
def test_ctrl_c_stops_the_wait_for_a_silent_pipe():
    reader, writer = os.pipe()
    with open(reader), open(writer, "w"), pytest.raises(KeyboardInterrupt):
        threading.Timer(0.2, os.kill, [os.getpid(), signal.SIGINT]).start()
        dlferry.open(f"/dev/fd/{reader}")
