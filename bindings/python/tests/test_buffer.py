"""The buffer protocol, in both directions."""

import array
import ctypes
import hashlib
import io
import mmap

import numpy as np
import pytest

import dlferry

LETTERS = "?bBhHiIlLqQefdFD"


@pytest.mark.parametrize("letter", LETTERS)
def test_every_type_and_layout_crosses_in_place(letter):
    base = np.arange(24).astype(letter).reshape(4, 6)
    for source in (
        base,
        base.T,
        base[::-1, 1::2],
        base[1, 2, ...],
        np.broadcast_to(base[0], (2, 6)),
    ):
        t = dlferry.from_buffer(memoryview(source))
        assert (t.dtype, t.tolist()) == (source.dtype, source.tolist())
        back = np.asarray(t)
        assert back.__array_interface__ == source.__array_interface__
        assert memoryview(t).tobytes() == source.tobytes()


def test_the_standard_librarys_buffers_are_tensors():
    assert dlferry.from_dlpack(b"ab").tolist() == [97, 98]
    assert dlferry.from_dlpack(b"ab").readonly
    assert dlferry.from_dlpack(bytearray()).shape == (0,)
    assert dlferry.from_dlpack(array.array("h", [1, -2])).tolist() == [1, -2]
    assert dlferry.from_dlpack((ctypes.c_long * 2 * 2)((1, 2), (3, 4))).tolist() == [[1, 2], [3, 4]]
    assert dlferry.from_dlpack(ctypes.c_double(2.5)).item() == 2.5
    assert dlferry.from_dlpack(np.float32(1.5)).item() == 1.5
    with mmap.mmap(-1, 8) as memory:
        dlferry.from_buffer(memory, "uint16", (2, -1))[1] = 0x0102
        assert memory[:] == bytes([0, 0, 0, 0, 2, 1, 2, 1])


def test_a_buffer_cannot_be_resized_until_the_last_view_is_gone():
    memory = bytearray(8)
    view = np.from_dlpack(dlferry.from_buffer(memory)[2:])
    with pytest.raises(BufferError):
        memory.append(0)
    del view
    memory.append(0)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (np.ones(2, ">f4"), "format"),
        (np.ones(2, "i4,f4"), "format"),
        (np.array([None]), "format"),
        (np.ones(2, "i4,u1")["f0"], r"strides\[0\] is 5 bytes"),
    ],
)
def test_buffers_that_are_no_tensor_are_refused(source, message):
    with pytest.raises(BufferError, match=message):
        dlferry.from_buffer(source)


def test_raw_bytes_must_fit_the_type_and_the_shape():
    memory = bytearray(6)
    for dtype, shape in (("int32", None), ("int16", (2, 2))):
        with pytest.raises(ValueError):
            dlferry.from_buffer(memory, dtype, shape)
    memory.append(0)


def test_consumers_of_plain_bytes_get_only_contiguous_tensors():
    t = dlferry.zeros((2, 2), "uint8")
    assert io.BytesIO(b"abcd").readinto(t) == 4
    assert hashlib.sha256(t).digest() == hashlib.sha256(b"abcd").digest()
    assert bytes(t.T) == b"acbd"
    with pytest.raises(BufferError, match="contiguous"):
        hashlib.sha256(t.T)


def test_read_only_tensors_give_read_only_buffers():
    t = dlferry.zeros(4, "uint8").as_readonly()
    assert memoryview(t).readonly
    with pytest.raises(TypeError):
        io.BytesIO(b"abcd").readinto(t)


def test_a_type_with_no_format_is_refused():
    with pytest.raises(BufferError, match="bfloat16"):
        memoryview(dlferry.zeros(2, "bfloat16"))
