"""Making, copying, reading, printing and pickling tensors."""

import copy
import pickle
import sys
import threading
import time

import ml_dtypes
import numpy as np
import pytest

import dlferry
from handmade import run_python


@pytest.fixture
def t():
    return dlferry.from_dlpack(np.arange(6, dtype="int32").reshape(2, 3))


def test_the_package_needs_no_framework():
    code = """
        import sys
        before = set(sys.modules)
        import dlferry, pickle
        t = dlferry.zeros((2, 2), "bfloat16")
        t[0] = 1.5
        assert pickle.loads(pickle.dumps(t.T)).tolist() == [[1.5, 0], [1.5, 0]]
        print({name.split(".")[0] for name in set(sys.modules) - before} - sys.stdlib_module_names)
    """
    assert run_python(code) == "{'dlferry'}"


def test_new_tensors_are_aligned_and_row_major():
    for make in (dlferry.zeros, dlferry.empty):
        t = make((2, 3, 4), "int16")
        assert (t.ndim, t.size, t.nbytes, t.strides) == (3, 24, 48, (12, 4, 1))
        assert (t.data_ptr % 64, t.origin, t.is_contiguous) == (0, "allocated", True)
    assert (dlferry.zeros(2).tolist(), dlferry.zeros(2).dtype) == ([0, 0], "float32")


@pytest.mark.parametrize(
    ("shape", "error"),
    [
        (-1, ValueError),
        ((2**40, 2**40), ValueError),
        (2**70, ValueError),
        ((1,) * 65, ValueError),
        (2**60, MemoryError),
        (2.5, TypeError),
        ("23", TypeError),
        (b"23", TypeError),
        ({2, 3}, TypeError),
        (None, TypeError),
    ],
)
def test_bad_shapes_raise_builtin_errors(shape, error):
    with pytest.raises(error):
        dlferry.empty(shape, "uint8")


@pytest.mark.parametrize(
    ("spelling", "name"),
    [
        ("<f4", "float32"),
        (np.uint8, "uint8"),
        (np.bool_, "bool"),
        (np.longlong, "int64"),
        (np.dtype("complex64"), "complex64"),
        (ml_dtypes.bfloat16, "bfloat16"),
        (np.dtype(ml_dtypes.float8_e5m2), "float8_e5m2"),
        (float, "float64"),
        (int, "int64"),
        (bool, "bool"),
        ((2, 16, 1), "float16"),
    ],
)
def test_dtypes_are_read_in_any_spelling(spelling, name):
    dtype = dlferry.zeros(1, spelling).dtype
    assert (str(dtype), repr(dtype)) == (name, f"dlferry.DType('{name}')")
    assert dtype == spelling
    assert dtype != "int16"
    assert {name: 1}[dtype] == 1
    assert pickle.loads(pickle.dumps(dtype)) == dtype
    assert np.dtype(dtype).name == name


@pytest.mark.parametrize("spelling", ["float33", "float", ">f4", np.dtype(">f4"), str, 4, None])
def test_unknown_dtypes_are_refused(spelling):
    with pytest.raises((TypeError, ValueError)):
        dlferry.DType(spelling)
    assert dlferry.DType("float32") != spelling


def test_require_copies_only_for_an_unmet_need(t):
    aligned = t.copy()
    for view, need in (
        (aligned.T, {"contiguous": True}),
        (aligned.as_readonly(), {"writable": True}),
        (aligned[1], {"aligned": True}),
        (aligned[::-1], {"forward": True}),
        (aligned[:], {"dtype": "bfloat16"}),
    ):
        assert view.require().data_ptr == view.data_ptr
        met = view.require(**need)
        assert met.data_ptr != view.data_ptr
        assert met.tolist() == view.tolist()
        assert met.require(**need, copy=False).data_ptr == met.data_ptr
        assert met.require(**need, copy=True).data_ptr != met.data_ptr
        with pytest.raises(dlferry.NeedsCopyError):
            view.require(**need, copy=False)


def test_copy_takes_any_tensor_and_broadcasts_and_casts():
    array = np.zeros((2, 3), "float16")
    dlferry.copy(array, bytes([1, 2, 3]))
    assert array.tolist() == [[1, 2, 3]] * 2
    with pytest.raises(ValueError, match="broadcast"):
        dlferry.copy(array, np.ones(2))
    with pytest.raises(ValueError, match="read-only"):
        dlferry.copy(b"ab", 0)
    with pytest.raises(TypeError):
        dlferry.copy(array, 1j)
    with pytest.raises(ValueError, match="count is -1"):
        dlferry.set_threads(-1)


@pytest.mark.parametrize(
    ("dtype", "value"),
    [
        ("bool", True),
        ("int8", -128),
        ("uint64", 2**64 - 1),
        ("float64", 0.1),
        ("float64", 2**70),
        ("complex64", 1 - 2j),
    ],
)
def test_numbers_are_written_and_read_exactly(dtype, value):
    t = dlferry.zeros(2, dtype)
    t[1] = value
    assert t.tolist() == [0, value]
    assert t[1].item() == value


@pytest.mark.parametrize(
    ("dtype", "value"), [("uint8", 256), ("uint8", -1), ("int64", 2**63), ("int32", 2**70)]
)
def test_an_integer_that_does_not_fit_is_refused_as_in_numpy(dtype, value):
    with pytest.raises(OverflowError, match=dtype):
        dlferry.zeros(2, dtype)[0] = value


def test_a_tensor_is_a_sequence_of_its_rows(t):
    assert (len(t), [row.tolist() for row in t]) == (2, t.tolist())
    assert (int(t[1, 1]), float(t[1, 2]), complex(t[0, 1])) == (4, 5, 1)
    assert (bool(t[0, 0]), bool(t[0, 1:2])) == (False, True)
    for call in (lambda: len(t[0, 0]), lambda: iter(t[0, 0]), lambda: 1 in t):
        with pytest.raises(TypeError):
            call()
    with pytest.raises(ValueError, match="6 elements"):
        bool(t)
    with pytest.raises(MemoryError):
        t[0, 0].broadcast_to(2**60).tolist()


def test_printing(t):
    assert str(t) == "⎡0 1 2⎤\n⎣3 4 5⎦"
    head = "dlferry.Tensor(shape=(3,), dtype=int32, device=cpu, readonly)"
    assert repr(t[1].as_readonly()) == f"{head}\n[3 4 5]"


@pytest.mark.parametrize("work", ["copy", "require", "assign", "export"])
def test_long_copies_let_other_threads_run(work):
    src, dst = dlferry.zeros((1024, 1024)), dlferry.zeros((1024, 1024))
    call = {
        "copy": lambda: dlferry.copy(dst, src.T),
        "require": lambda: src.T.require(contiguous=True),
        "assign": lambda: dst.__setitem__(..., src.T),
        "export": lambda: src[::-1].__dlpack__(),
    }[work]
    go, ran = threading.Event(), threading.Event()
    thread = threading.Thread(target=lambda: (go.wait(), ran.set()))
    interval = sys.getswitchinterval()
    # With no forced switch, the thread can run only while a call has given up the GIL.
    sys.setswitchinterval(1000)
    try:
        thread.start()
        go.set()
        deadline = time.monotonic() + 60
        while not ran.is_set() and time.monotonic() < deadline:
            call()
        assert ran.is_set()
    finally:
        sys.setswitchinterval(interval)
        thread.join()


@pytest.mark.parametrize("protocol", range(pickle.HIGHEST_PROTOCOL + 1))
def test_pickles_keep_values_dtype_and_read_only(t, protocol):
    packed = dlferry.from_buffer(bytearray([0x42, 0x65]), "float4_e2m1fn")[:3]
    padded = dlferry.from_dlpack(np.array([1, -2, 3], ml_dtypes.int4))[::2]
    views = [t, t.T[::-1], t[0, 1], t[:0], t.as_readonly(), t.broadcast_to(2, 2, 3)]
    for view in (*views, t.require(dtype="bfloat16"), packed, padded):
        back = pickle.loads(pickle.dumps(view, protocol))
        assert (back.dtype, back.shape, back.readonly) == (view.dtype, view.shape, view.readonly)
        assert back.tolist() == view.tolist()


def test_an_out_of_band_pickle_does_not_copy(t):
    buffers = []
    data = pickle.dumps(t, 5, buffer_callback=buffers.append)
    assert pickle.loads(data, buffers=buffers).data_ptr == t.data_ptr


def test_the_copy_module_copies_the_elements(t):
    for copied in (copy.copy(t), copy.deepcopy(t)):
        copied[...] = 7
        assert t[0, 0].item() == 0


def test_the_first_pickle_format_still_loads():
    stored = b"cdlferry\n_unpickle\n(I1\nI69632\n(I2\ntI0\nC\x04\x01\x00\xfe\xfftR."
    t = pickle.loads(stored)
    assert (t.dtype, t.tolist()) == ("int16", [1, -2])
    with pytest.raises(ValueError, match="format 2"):
        pickle.loads(stored.replace(b"(I1\n", b"(I2\n"))
    with pytest.raises(ValueError, match="too small"):
        pickle.loads(stored.replace(b"(I2\n", b"(I3\n"))
