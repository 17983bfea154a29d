"""Memory is released exactly once, after its last user, wherever and whenever that is."""

import ctypes
import sys
import threading
import weakref

import numpy as np
import pytest

import dlferry
from handmade import FREE_THREADED, Managed, Producer, run_python

VERSIONS = [None, (1, 0)]
IMPORTS = {
    "struct": dlferry.from_dlpack,
    "capsule": lambda array: dlferry.from_dlpack(array.__dlpack__(max_version=(1, 0))),
    "buffer": dlferry.from_buffer,
}


def test_the_deleter_runs_once_after_the_last_user():
    producer = Producer()
    t = dlferry.from_dlpack(producer)
    users = [t[1:], np.from_dlpack(t), memoryview(t), t.__dlpack__(), np.asarray(t.T)]
    del t
    while users:
        assert producer.deleted == 0
        users.pop()
    assert producer.deleted == 1


@pytest.mark.parametrize("version", VERSIONS)
def test_an_unconsumed_capsule_releases_its_tensor(version):
    producer = Producer()
    capsule = dlferry.from_dlpack(producer).__dlpack__(max_version=version)
    assert producer.deleted == 0
    del capsule
    assert producer.deleted == 1


@pytest.mark.parametrize("version", VERSIONS)
def test_a_capsule_cannot_be_used_twice(version):
    producer = Producer()
    capsule = dlferry.from_dlpack(producer).__dlpack__(max_version=version)
    t = dlferry.from_dlpack(capsule)
    with pytest.raises(ValueError, match="already consumed"):
        dlferry.from_dlpack(capsule)
    del capsule
    assert (producer.deleted, t[1, 2].item()) == (0, 5)
    del t
    assert producer.deleted == 1


def call_on_a_native_thread(function, argument):
    """Gives the thread's identity, once it has ended."""
    thread = ctypes.c_ulong()
    if sys.platform == "win32":
        system = ctypes.windll.kernel32
        handle = system.CreateThread(None, None, function, argument, 0, ctypes.byref(thread))
        assert system.WaitForSingleObject(handle, -1) == 0 and system.CloseHandle(handle)
    else:
        system = ctypes.CDLL(None)
        assert system.pthread_create(ctypes.byref(thread), None, function, argument) == 0
        assert system.pthread_join(thread, None) == 0
    return thread.value


@pytest.mark.parametrize("route", IMPORTS)
def test_a_thread_that_python_never_saw_can_release(route):
    array, threads = np.arange(4), []
    weakref.finalize(array, lambda: threads.append(threading.get_ident()))
    address = IMPORTS[route](array).to_address()
    del array
    assert threads == []
    thread = call_on_a_native_thread(
        Managed.from_address(address).deleter, ctypes.c_void_p(address)
    )
    # Without a GIL, Python hands the last reference back to the thread that made the object.
    assert threads == [threading.get_ident() if FREE_THREADED else thread]


@pytest.mark.parametrize(
    "hold",
    [lambda t: t, lambda t: t.__dlpack__(), lambda t: t.__dlpack__(max_version=(1, 0)), memoryview],
    ids=["tensor", "legacy capsule", "capsule", "buffer"],
)
def test_a_release_during_an_exception_keeps_the_exception(hold):
    producer = Producer()
    with pytest.raises(ZeroDivisionError):
        # The first item is on the interpreter's stack, which is cleared with the error pending.
        print(hold(dlferry.from_dlpack(producer)), 1 / 0)
    assert producer.deleted == 1


def test_tensors_can_be_alive_at_exit():
    code = """
        import builtins, ctypes, sys, numpy as np, dlferry

        class Late:
            def __del__(self, dlferry=dlferry, array=np.ones(3), print=print):
                print(dlferry.from_dlpack(array).shape, dlferry.from_buffer(b"ab").shape)

        sources = [np.ones(3), bytearray(3), np.ones(3).__dlpack__(), dlferry.zeros(3)]
        tensors = [dlferry.from_dlpack(source) for source in sources]
        builtins.kept = [(t.__dlpack__(), np.from_dlpack(t), memoryview(t)) for t in tensors]
        tensors.append(tensors)
        late = Late()

        # The C library runs these deleters after the interpreter is gone, but not on Windows.
        for t in tensors[:4] if sys.platform != "win32" else []:
            address = t.to_address()
            deleter = ctypes.c_void_p.from_address(address + 16)
            getattr(ctypes.CDLL(None), "__cxa_atexit")(deleter, ctypes.c_void_p(address), None)
    """
    assert run_python(code) == "(3,) (2,)"


def test_a_daemon_thread_can_be_copying_at_exit():
    code = """
        import threading, dlferry
        started = threading.Event()

        def work():
            while True:
                dlferry.from_buffer(bytearray(1 << 20)).copy()
                started.set()

        for _ in range(3):
            threading.Thread(target=work, daemon=True).start()
        print(started.wait())
    """
    assert run_python(code) == "True"


@pytest.mark.parametrize("give", ["np.from_dlpack", "np.asarray"])
def test_a_long_chain_of_round_trips_is_freed_without_recursion(give):
    code = f"""
        import weakref, numpy as np, dlferry
        array = np.ones(3)
        first = weakref.ref(array)
        for _ in range(200_000):
            array = {give}(dlferry.from_dlpack(array))
        print(first() is None, end=" ")
        del array
        print(first() is None)
    """
    assert run_python(code) == "False True"


@pytest.mark.linux("/proc")
@pytest.mark.large
def test_a_million_round_trips_leak_nothing():
    code = """
        import gc, os, sys, numpy as np, dlferry
        array, memory = np.ones((3, 2), "float32"), bytearray(8)

        def trips(count):
            for _ in range(count):
                np.from_dlpack(dlferry.from_dlpack(array))
            for _ in range(count // 10):
                t = dlferry.from_dlpack(array.__dlpack__())
                np.asarray(dlferry.from_dlpack(memory)), t.T[1:].__dlpack__(copy=True)
                dlferry.from_address(t.to_address()), t.__dlpack__(stream=-1)
                try:
                    t[::-1].__dlpack__(copy=False)
                except BufferError:
                    pass

        def state():
            # A free-threaded Python adds up a class's references only as it collects.
            if not getattr(sys, "_is_gil_enabled", lambda: True)():
                gc.collect()
            with open("/proc/self/statm") as statm:
                resident = int(statm.read().split()[1]) * os.sysconf("SC_PAGESIZE")
            counted = (array, memory, dlferry.Tensor, dlferry.NeedsCopyError)
            return resident, sys.getallocatedblocks(), sum(map(sys.getrefcount, counted))

        trips(10_000)
        before = state()
        trips(1_000_000)
        print(*(after - before for after, before in zip(state(), before)))
    """
    resident, blocks, references = map(int, run_python(code).split())
    # The smallest allocation on the rarest path would add 1.6 MB.
    assert resident < 1 << 20
    assert blocks < 100
    assert references == 0
