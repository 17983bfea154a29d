"""The dtypes and layouts of the matrix. NumPy builds each, and its bits are the reference."""

import zlib

import ml_dtypes
import numpy as np

INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
NUMBERS = [*INTEGERS, "float16", "float32", "float64"]
STANDARD = ["bool", *NUMBERS, "complex64", "complex128"]
COMMON_FLOAT8 = ["float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz"]
FLOAT8 = [*COMMON_FLOAT8, "float8_e8m0fnu", "float8_e3m4", "float8_e4m3", "float8_e4m3b11fnuz"]
SUB_BYTE = ["float4_e2m1fn", "int4", "uint4", "int2", "uint2"]
FLOAT6 = ["float6_e2m3fn", "float6_e3m2fn"]

# Each takes a row-major 4x6 array, of NumPy's or of a framework's that indexes as NumPy does.
LAYOUTS = {
    "contiguous": lambda base: base,
    "transposed": lambda base: base.T,
    "sliced": lambda base: base[1:, 1::2],
    "reversed": lambda base: base[::-1, ::-1],
    "broadcast": lambda base: np.broadcast_to(base[0], (4, 6)),
    "0-d": lambda base: base[0, 0, ...],
    "empty": lambda base: base[:0],
    "unaligned": lambda base: base,
    "read-only": lambda base: base,
}


def numpy_dtype(name):
    """Pairs of float4 have no NumPy type, and travel as bytes."""
    return np.dtype("uint8" if name == "float4_e2m1fn_x2" else getattr(ml_dtypes, name, name))


def base(dtype, layout):
    """Seeded bits in a 4x6 array that starts on 64 bytes, or one past that if `unaligned`."""
    size = 24 * numpy_dtype(dtype).itemsize
    memory = np.zeros(size + 128, "uint8")
    start = -memory.ctypes.data % 64 + (layout == "unaligned")
    raw = memory[start : start + size]
    bits = 8
    if dtype == "bool":
        bits = 1
    elif dtype in SUB_BYTE + FLOAT6:
        bits = int(next(filter(str.isdigit, dtype)))
    raw[:] = np.random.default_rng(zlib.crc32(dtype.encode())).integers(0, 2**bits, size)
    array = raw.view(numpy_dtype(dtype)).reshape(4, 6)
    array.flags.writeable = layout != "read-only"
    return array


def array(dtype, layout):
    return LAYOUTS[layout](base(dtype, layout))


def same(found, expected):
    """Whether two arrays have one dtype, one shape and the same bits."""
    described = (found.dtype, found.shape) == (expected.dtype, expected.shape)
    return described and found.tobytes() == expected.tobytes()
