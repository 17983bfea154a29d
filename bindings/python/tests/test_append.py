"""Adding rows to a .npy file: through kills, beside readers, and on what other programs left."""

import os
import random
import subprocess
import sys
import threading
import time

import numpy as np
import pytest

import dlferry


@pytest.fixture
def path(tmp_path):
    return tmp_path / "run.npy"


def test_rows_are_cast_and_compacted(path):
    frames = np.random.default_rng(0).normal(size=(40, 300, 200))
    with dlferry.appender(path, shape=(200, 300), dtype="float32") as out:
        assert np.load(path).shape == (0, 200, 300)
        out.append(frames[0].T)
        out.extend(frames[1:3].transpose(0, 2, 1)[:0])
        out.extend(frames[1:].transpose(0, 2, 1))
        assert (len(out), out.shape, out.dtype) == (40, (200, 300), dlferry.DType("float32"))
    expected = frames.transpose(0, 2, 1).astype("float32")
    np.testing.assert_array_equal(np.load(path), expected, strict=True)
    assert dlferry.diff(path, expected) == []
    with pytest.raises(ValueError, match="closed"):
        out.append(frames[0].T)


def test_numbers_are_rows_with_no_axes(path):
    with dlferry.appender(path, (), "int32") as out:
        for step in range(100_001):
            out.append(step)
    np.testing.assert_array_equal(np.load(path), np.arange(100_001))


def test_a_row_that_is_refused_changes_nothing(path):
    with dlferry.appender(path, (2,), "float32") as out:
        with pytest.raises(ValueError, match="extend adds a block"):
            out.append(np.zeros((3, 2)))
        with pytest.raises(ValueError, match="append adds one row"):
            out.extend(np.zeros(2))
        with pytest.raises(TypeError, match="complex"):
            out.extend(np.zeros((1 << 16, 2), complex))
        out.append(np.ones(2))
    assert np.load(path).tolist() == [[1, 1]]


@pytest.mark.parametrize("sync", [False, True])
def test_a_reader_sees_what_is_flushed(path, sync):
    with dlferry.appender(path, (2,), "uint8") as out:
        for count in range(1, 13):
            out.append(bytes([count, 0]))
            out.flush(sync=sync)
            assert np.load(path).shape == dlferry.load(path).shape == (count, 2)


def test_once_it_syncs_only_a_flush_counts_rows(path):
    with dlferry.appender(path, (1 << 20,), "uint8", sync=True) as out:
        out.append(bytes(1 << 20))
        assert len(np.load(path)) == 0
        out.flush()
        assert len(np.load(path)) == 1


def test_it_continues_numpys_own_file_over_a_torn_tail(path):
    np.save(path, np.arange(18).reshape(9, 2))
    with open(path, "ab") as file:
        file.write(b"\xff" * 100)
    with dlferry.appender(path) as out:
        assert len(out) == 9
        out.append(np.array([18, 19]))
    np.testing.assert_array_equal(np.load(path), np.arange(20).reshape(10, 2))
    assert not dlferry.open(path).skipped


def test_a_file_that_was_cut_opens_for_its_whole_rows_on_request(path):
    np.save(path, np.arange(30).reshape(10, 3))
    os.truncate(path, path.stat().st_size - 30)
    for opener in (dlferry.load, dlferry.appender):
        with pytest.raises(ValueError, match=r"truncated.*whole_rows"):
            opener(path)
    assert dlferry.load(path, whole_rows=True).shape == (8, 3)
    with dlferry.appender(path, whole_rows=True) as out:
        out.append(np.array([24, 25, 26]))
    np.testing.assert_array_equal(np.load(path), np.arange(27).reshape(9, 3))


def two_arrays(path):
    with open(path, "wb") as file:
        np.save(file, np.zeros((1, 2)))
        np.save(file, np.ones(3))


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (two_arrays, "second array"),
        (lambda path: np.save(path, np.zeros((3, 2), order="F")), "Fortran"),
        (lambda path: np.save(path, np.zeros((3, 2), ">f8")), "big-endian"),
        (lambda path: np.save(path, np.zeros(())), "no axes"),
        (lambda path: np.save(path, np.zeros((1, 3))), r"its rows are float64 \[3\], not"),
        (lambda path: np.save(path, np.zeros((1, 2), "f4")), "its rows are float32"),
        (lambda path: dlferry.save(path, np.zeros(2), format="npz"), "it is npz"),
    ],
)
def test_a_file_that_rows_would_spoil_is_left_alone(path, make, cause):
    make(path)
    before = path.read_bytes()
    with pytest.raises((TypeError, ValueError), match=cause):
        dlferry.appender(path, (2,), "float64")
    assert path.read_bytes() == before


def test_a_new_file_needs_a_dtype_that_numpy_has(path):
    with pytest.raises(FileNotFoundError, match="needs a dtype and the shape"):
        dlferry.appender(path)
    with pytest.raises(TypeError, match="bfloat16"):
        dlferry.appender(path, (2,), "bfloat16")
    assert not path.exists()
    path.touch()
    dlferry.appender(path, (2,), "uint8").close()
    assert np.load(path).shape == (0, 2)


def test_a_second_writer_is_refused(path):
    with dlferry.appender(path, (), "uint8"), pytest.raises(PermissionError, match="another"):
        dlferry.appender(path)
    dlferry.appender(path).close()


@pytest.mark.unix("way to change a file that is open")
@pytest.mark.parametrize(
    ("meddle", "cause"),
    [
        (os.remove, "removed or replaced"),
        (lambda path: dlferry.save(path, b"x"), "removed or replaced"),
        (lambda path: np.save(path, np.zeros(1)), "cut short"),
        (lambda path: np.save(path, np.zeros(1000)), "rewritten"),
    ],
)
def test_rows_are_not_lost_in_silence_to_another_program(path, meddle, cause):
    out = dlferry.appender(path, (1000,), "uint8")
    out.append(bytes(1000))
    out.flush()
    meddle(path)
    theirs = path.exists() and path.read_bytes()
    out.append(bytes(1000))
    with pytest.raises(OSError, match=cause):
        out.close()
    assert theirs == (path.exists() and path.read_bytes())


def test_threads_share_one(path):
    def add(value):
        for _ in range(20):
            out.append(np.full(1 << 18, value, "uint8"))

    with dlferry.appender(path, (1 << 18,), "uint8") as out:
        threads = [threading.Thread(target=add, args=[value]) for value in range(3)]
        for step in (threading.Thread.start, threading.Thread.join):
            list(map(step, threads))
    rows = np.load(path)
    assert (rows == rows[:, :1]).all()
    assert np.bincount(rows[:, 0]).tolist() == [20, 20, 20]


def run(code, *arguments):
    command = [sys.executable, "-S", "-c", f"import dlferry, os, sys\n{code}", *map(str, arguments)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, text=True)


WRITER = """
size = int(sys.argv[2])
out = dlferry.appender(sys.argv[1], (size,), "uint8")
for _ in range(400 if size > 1000 else 1 << 20):
    out.append(bytes([len(out) % 251]) * size)
    if len(out) % 7 == 0:
        out.flush()
        print(len(out), flush=True)
"""


def assert_whole(rows):
    assert (rows == (np.arange(len(rows)) % 251).astype("uint8")[:, None]).all()


@pytest.mark.parametrize("size", [3, 300_000])
def test_after_a_kill_numpy_reads_whole_rows_and_all_that_were_flushed(path, size):
    chance = random.Random(size)
    for _ in range(12):
        with run(WRITER, path, size) as writer:
            first = writer.stdout.readline()
            time.sleep(chance.uniform(0, 0.003))
            writer.kill()
            flushed = int((first + writer.stdout.read()).split()[-1])
        rows = np.load(path)
        assert len(rows) >= flushed
        assert_whole(rows)


def test_a_reader_follows_it_as_it_grows(path):
    with run(WRITER, path, 100) as writer:
        counts = []
        for _ in range(200):
            flushed = int(writer.stdout.readline())
            rows = np.from_dlpack(dlferry.load(path, readonly=True))
            assert len(rows) >= flushed
            assert_whole(rows)
            counts.append(len(rows))
        writer.kill()
    assert counts == sorted(counts)


@pytest.mark.unix("fork")
def test_a_forked_child_neither_writes_nor_unlocks(path):
    code = """
out = dlferry.appender(sys.argv[1], (), "uint8")
out.append(1)
if not os.fork():
    try:
        out.append(2)
    except ValueError as error:
        print(error)
    del out
    sys.exit()
os.wait()
try:
    dlferry.appender(sys.argv[1])
except PermissionError:
    print("locked", len(dlferry.load(sys.argv[1])))
"""
    child, parent = run(code, path).communicate()[0].splitlines()
    assert "only the process that opened" in child
    assert (parent, np.load(path).tolist()) == ("locked 0", [1])


@pytest.mark.unix("limit on a file's size")
def test_a_block_that_does_not_fit_leaves_no_part_of_itself(path):
    code = """
import resource, signal
signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
resource.setrlimit(resource.RLIMIT_FSIZE, (6 << 20, 6 << 20))
with dlferry.appender(sys.argv[1], (1 << 20,), "uint8") as out:
    try:
        out.extend(dlferry.zeros((8, 1 << 20), "uint8"))
    except OSError:
        out.append(bytes(1 << 20))
"""
    with run(code, path) as writer:
        assert writer.wait() == 0
    assert (len(np.load(path)), path.stat().st_size) == (1, 128 + (1 << 20))
