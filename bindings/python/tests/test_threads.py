"""Many threads on the same objects. Only in a free-threaded Python do they all run at once."""

import contextlib
import gc
import pickle
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import dlferry
from handmade import FREE_THREADED, run_python

THREADS, ROUNDS = 8, 2000 if FREE_THREADED else 100


def together(work):
    """What `work(number, barrier)` gives on each thread, while another collects garbage."""
    barrier, done = threading.Barrier(THREADS, timeout=120), threading.Event()

    def collect():
        while not done.wait(0.2):
            gc.collect(0)

    def run(number):
        try:
            barrier.wait()
            return work(number, barrier)
        except BaseException:
            barrier.abort()
            raise

    with ThreadPoolExecutor(THREADS + 1) as pool:
        pool.submit(collect)
        try:
            return list(pool.map(run, range(THREADS)))
        finally:
            done.set()


@pytest.mark.skipif(not FREE_THREADED, reason="this Python has a GIL")
def test_the_gil_stays_off():
    assert run_python("import sys, dlferry; print(sys._is_gil_enabled())") == "False"
    assert not sys._is_gil_enabled()


def test_imports_of_more_types_than_are_remembered():
    arrays = [np.full(3, n).view(type(f"Array{n}", (np.ndarray,), {})) for n in range(40)]

    def work(number, _):
        for turn in range(ROUNDS):
            at = (number + turn) % len(arrays)
            assert dlferry.from_dlpack(arrays[at])[1].item() == at

    together(work)


def test_views_and_exports_of_one_tensor_release_its_memory():
    array = np.arange(12).reshape(3, 4)
    alive, shared = weakref.ref(array), [dlferry.from_dlpack(array)] * THREADS
    del array

    def work(number, _):
        for turn in range(ROUNDS):
            # Each replaces, and so frees, what another made.
            t = shared[number] = dlferry.from_dlpack(np.from_dlpack(shared[turn % THREADS]))
            assert memoryview(t.T)[3, 2] == t[[2]][0, 3].item() == 11
            assert pickle.loads(pickle.dumps(t[1])).tolist() == [4, 5, 6, 7]

    together(work)
    shared.clear()
    gc.collect()
    assert alive() is None


def test_exactly_one_thread_gets_a_capsule():
    capsules = [dlferry.zeros(1).__dlpack__(max_version=(n % 2, 0)) for n in range(20 * ROUNDS)]

    def work(_, barrier):
        won = []
        for at, capsule in enumerate(capsules):
            if at % 100 == 0:
                barrier.wait()
            with contextlib.suppress(ValueError):
                dlferry.from_dlpack(capsule)
                won.append(at)
        return won

    assert sorted(at for won in together(work) for at in won) == list(range(len(capsules)))


def test_each_item_of_a_queue_reaches_one_thread():
    count = ROUNDS // 2
    with dlferry.Store(capacity=1 << 22) as store:

        def work(number, _):
            got = []
            for turn in range(count):
                store.put(store.new_key("q/"), {"n": np.array(number * count + turn)}, timeout=60)
                store["latest"] = np.full(8, turn)
                assert len(set(store["latest"].tolist())) == 1
                got.append(store.take_oldest("q/", timeout=60)[1]["n"].item())
            return got

        assert sorted(n for got in together(work) for n in got) == list(range(THREADS * count))
        assert list(store) == ["latest"]


def test_closing_what_others_are_using():
    stores = [dlferry.Store(capacity=1 << 20) for _ in range(ROUNDS // 40)]
    parts = []
    for store in stores:
        store["b"] = {"x": np.arange(3)}
        parts.append((store, store["b"], store.create("d", {"x": 3}, "int8"), store.subscribe()))

    def work(number, barrier):
        for store, bundle, draft, events in parts:
            barrier.wait()
            try:
                for _ in range(number):
                    assert bundle["x"].tolist() == store["b"]["x"].tolist() == [0, 1, 2]
                    assert draft.bundle["x"].shape == (3,) and events.next(0) is None
            except ValueError as error:
                assert "closed" in str(error)
            (bundle.close, draft.abort, events.close, store.close)[number % 4]()

    together(work)


def test_an_appender_keeps_every_row(tmp_path):
    with dlferry.appender(tmp_path / "rows.npy", (), "int64") as rows:
        together(lambda number, _: [rows.append(number) for _ in range(ROUNDS)])
    assert np.bincount(np.load(tmp_path / "rows.npy")).tolist() == [ROUNDS] * THREADS


def test_pointers_at_one_location():
    with dlferry.Location("threads") as here, dlferry.Worker(here):

        def work(number, _):
            for turn in range(ROUNDS // 50):
                pointer = here.send(np.array([number, turn], "float32"))
                assert (pointer * 2).get(60).tolist() == [2 * number, 2 * turn]

        together(work)
